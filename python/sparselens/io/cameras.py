"""Camera files."""

import tomllib
from pathlib import Path

from sparselens.io.files import FilePath
from sparselens.optics import Camera


def read_camera(path: FilePath) -> Camera:
    """Read a camera from a TOML file. A ValueError names the key or the line at fault."""
    try:
        return Camera.from_dict(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise ValueError(f"{path}: a camera file must be TOML text, saved as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
