import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import sparselens as sl
from reference.captures import white_frame
from reference.quality import psnr
from skimage import data
from sparselens.inverse.solvers.wiener import wiener_estimate
from sparselens.io import write_image
from sparselens.io.priors import METHODS
from sparselens.learn.hierarchy import Layer

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEDULER = "tcp://10.0.0.5:8786"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands_of(page):
    return re.findall(r"^sparselens (.*?)(?: +[#>] .*)?$", "".join(blocks(page, "sh")), re.M)


@pytest.fixture
def users_files(tmp_path, monkeypatch, camera_file, rng):
    """Small files, under the names that the examples use."""
    monkeypatch.chdir(tmp_path)
    photo = data.astronaut()[40:160, 160:280] / 255
    names = "photo.png noisy.jpg torn.png shaken.png small.png middle.jpg photos/a.png photos/b.jpg"
    for name in [*names.split(), "new/a.jpg", "good/a.png", "pictures/a.png"]:
        write_image(name, rng.normal(photo, 0.01))
    for name, gain in [
        ("dark.jpg", 0.3),
        ("night.jpg", 0.2),
        ("dark/a.png", 0.3),
        ("bright.jpg", 1.9),
    ]:
        write_image(name, gain * photo)
    for name in ("faces/a", "faces/b", "noise/a", "noise/b"):
        write_image(f"pictures/{name}.png", photo if "faces" in name else rng.random((64, 64)))
    write_image("mask.png", rng.random(photo.shape[:2]) < 0.8)
    write_image("kernel.png", np.ones((3, 3)))
    write_image("raw.png", photo[..., 1])
    for name in ("full.hdr", "cube.mat"):
        write_image(name, photo[:64, :64, :1] ** np.linspace(0.5, 2, 12))
    write_image("classes.mat", 1.0 + (photo[:64, :64, 0] > 0.6))
    Path("my-camera.toml").write_text(camera_file.read_text())
    return photo


def write_captures(page, scene, rng):
    for name, text in zip(["vesicle", "letters"], blocks(page, "toml"), strict=False):
        Path(f"{name}.toml").write_text(text)
    for suffix, pitch in [("tif", 15.4), ("png", 46.5)]:
        white = white_frame((round(7 * pitch),) * 2, pitch, 0.3, False, rng, noise=0.003)[0]
        lit = 0.5 + 0.4 * np.resize(scene[:, 0, 0], len(white))
        for name, frame in [
            ("white", white),
            ("raw", 0.03 + (white - 0.03) * lit),
            ("dark", 0.03 + 0 * white),
        ]:
            write_image(f"{name}.{suffix}", frame)


@pytest.mark.parametrize("page", [p for p in PAGES if commands_of(p)], ids=lambda page: page.name)
def test_commands_run(page, users_files, run, rng, request, monkeypatch):
    # The default features take a while to learn, however few the pictures.
    monkeypatch.setattr("sparselens.apps.classify.pictures.PATHS", [(Layer(8, 4, 16, 2),)])
    if page.name == "captures.md":
        write_captures(page, users_files, rng)
    for command in commands_of(page):
        if SCHEDULER in command:
            command = command.replace(SCHEDULER, request.getfixturevalue("cluster").address)
        words = [
            str(one)
            for word in shlex.split(command)
            for one in (Path().glob(word) if "*" in word else [word])
        ]
        printed = run(shlex.join(words))
        assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_runs_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in blocks(page, "python"):
        exec(example, {})
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: sparselens\.(\w+)", (ROOT / "docs" / "api.md").read_text(), re.M)
    assert set(sl.__all__) - set(listed) == set()


def test_a_new_operator_takes_under_40_lines_and_works_with_every_prior():
    (example,), names = blocks(ROOT / "docs" / "architecture.md", "python"), {}
    exec(example, names)
    scanner, truth = names["scanner"], names["truth"]
    without_prior = wiener_estimate(scanner, np.float32(names["measured"]), None)[0]
    assert len(example.splitlines()) < 40
    assert set(names["pictures"]) == set(METHODS)
    for picture in names["pictures"].values():
        assert psnr(truth, picture) > psnr(truth, without_prior) + 1


def test_the_architecture_page_names_files_that_exist():
    package, text = Path(sl.__file__).parent, (ROOT / "docs" / "architecture.md").read_text("utf-8")
    for path in re.findall(r"`([\w/]+(?:\.pyi?|/))`", text):
        assert (ROOT / path).exists() or any(package.rglob(path.rstrip("/"))), path
