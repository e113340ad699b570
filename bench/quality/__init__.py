"""Each module prints a table of the manual. Run them from bench/."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))
