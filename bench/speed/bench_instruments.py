"""An instrument's first frame, with an empty cache and the fit; and a later one, with neither."""

from functools import partial

import pytest
import sparselens as sl
from real_captures import MICROSCOPES, built_camera, built_microscope, real_capture


def capture(data, name):
    if name == "built camera":
        frames, white, dark = built_camera(data, "one_shot")
        return frames[0], {"calibration": sl.calibrate(white, dark)}
    if name == "built microscope":
        return built_microscope(data, "nuclei")[:2]
    return real_capture(data, name)


@pytest.mark.filterwarnings("ignore:the dark frame is brighter")  # The vesicle's is.
@pytest.mark.parametrize("name", ["built camera", "letters", "built microscope", *MICROSCOPES])
def bench_first_and_later(race, data, threads, monkeypatch, tmp_path, name):
    monkeypatch.setenv("SPARSELENS_CACHE", str(tmp_path))
    frame, options = capture(data, name)
    race.once(f"{name}, first frame", partial(sl.reconstruct, frame, n_threads=threads, **options))
    grid = options.get("calibration")
    white = grid and {"white": grid.white + grid.dark, "dark": grid.dark}
    options["calibration"] = sl.calibrate(camera=options.get("camera"), sample=frame, **white or {})
    later = partial(sl.reconstruct, frame, n_threads=threads, **options)
    race(f"{name}, later frame", "Python", later, rounds=2)


@pytest.mark.filterwarnings("ignore::sparselens.CaptureWarning")  # It says where the light is.
@pytest.mark.parametrize("name", MICROSCOPES)
def bench_without_depths(race, data, threads, monkeypatch, tmp_path, name):
    monkeypatch.setenv("SPARSELENS_CACHE", str(tmp_path))
    frame, options = real_capture(data, name)
    picture = partial(sl.reconstruct, frame, n_threads=threads, **options | {"depths": None})
    race.once(f"{name} without depths, first frame", picture)
    race(f"{name} without depths, again", "Python", picture, rounds=2)
