"""The frames of files, each as a picture of its own: to learn from, or to label."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sparselens._arrays import Floats
from sparselens.io.images import joined, may_be_stack, open_series, values_of
from sparselens.io.picture import Picture, as_picture
from sparselens.io.stacks import as_bands, frames_of, plane_by_plane, repeats_of

_Key = tuple[int, ...]


def read_frames(
    path: Path, variable: str | None, whole_cubes: bool = False
) -> Iterator[tuple[str, Picture]]:
    """Each frame, after the text that tells it from the file's others, such as " [T=3]".

    With `whole_cubes`, a frame has all its channels, and pages of no stated meaning are those.
    """
    with open_series(path, variable) as series:
        for place, (picture, key) in _places(path, series, whole_cubes).items():
            yield place, picture.frame(key)


def cubes_in(path: Path, variable: str | None) -> Iterator[tuple[str, Picture]]:
    """Each cube and its name. In a file without channels, the pages are the bands."""
    with open_series(path, variable) as series:
        found = [as_bands(picture) for picture in joined(series)]
        for place, (picture, key) in _places(path, found, True).items():
            yield f"{path}{place}", picture.frame(key)


def read_first(path: Path, variable: str | None) -> Floats:
    with open_series(path, variable) as series:
        return values_of(next(frames_of(series[0])), path)


def read_mean(path: Path, variable: str | None) -> Floats:
    """The mean of a file's frames, as for repeated shots of a white field."""
    with open_series(path, variable) as series:
        return _mean((values_of(frame, path) for one in series for frame in frames_of(one)), path)


def _mean(frames: Iterator[Floats], path: Path) -> Floats:
    total, count = next(frames), 1
    for frame in frames:
        if frame.shape != total.shape:
            raise ValueError(f"{path}: its frames differ in size")
        total, count = np.add(total, frame, dtype=float), count + 1
    return total if count == 1 else (total / count).astype(np.float32)


class Frames(Mapping[str, Floats]):
    """The values of every frame of some files, by name. Each is read when it is asked for."""

    def __init__(self, files: list[Path], variable: str | None, whole_cubes: bool = False) -> None:
        self.files, self.variable, self.whole_cubes = files, variable, whole_cubes
        self.places: dict[str, tuple[Path, str]] = {}
        for file in files:
            places = [""]
            if may_be_stack(file):
                with open_series(file, variable) as series:
                    places = list(_places(file, series, whole_cubes))
            self.places |= {f"{file}{place}": (file, place) for place in places}

    def __getitem__(self, name: str) -> Floats:
        file, place = self.places[name]
        with open_series(file, self.variable) as series:
            picture, key = _places(file, series, self.whole_cubes)[place]
            return values_of(picture.frame(key), file)

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


def _places(
    path: Path, series: list[Picture], whole_cubes: bool
) -> dict[str, tuple[Picture, _Key]]:
    found = {}
    for number, one in enumerate(series):
        picture = as_picture(one, str(path))
        picture = as_bands(picture, "I") if whole_cubes else picture
        is_split = may_be_stack(path) and not whole_cubes
        for key in np.ndindex(plane_by_plane(picture) if is_split else repeats_of(picture)):
            parts = [f"series={number}"] * (len(series) > 1)
            parts += [f"{axis}={n}" for axis, n in zip(picture.axes[2:], key, strict=False)]
            found[f" [{' '.join(parts)}]" if parts else ""] = picture, key
    return found
