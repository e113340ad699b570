"""Peak memory, as Linux counts it."""

import ctypes
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_REPORTING = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read()))
sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__")
"""


def megabytes(field, status=None):
    status = status or Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


@contextmanager
def peak_growth():
    """Gives a function for how far the memory has been above what it is now."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    yield lambda: megabytes("VmHWM") - before


def run_python(arguments, folder):
    """Run a module, and return its peak. That which `wait4` gives would include this process's."""
    command = [sys.executable, "-c", _REPORTING, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return megabytes("VmHWM", done.stdout)
