"""Commands on the largest inputs that users bring, and the memory of convolutional coding."""

import numpy as np
import pytest
import sparselens as sl
import tifffile
from common import pictures
from inputs import SCOPE, collage, models, save_png
from measures import peak_growth
from sparselens.io.models import shipped_file
from sporco.admm.cbpdn import ConvBPDN

COMMANDS = {
    "reconstruct 100x100 lenslets": "reconstruct sensor.png -o out.png",
    "reconstruct 2040x2040 to 41 depths, 4 passes": "reconstruct frame.npy --camera scope.toml "
    "--depths=-5:5:0.25 --iterations 4 -o out.tif",
    "denoise 24 megapixels": "denoise photo.png -o out.png",
    "compress 24 megapixels": "compress photo.png -o out.splz --bpp 0.5",
    "decompress 24 megapixels": "decompress out.splz -o out.png",
    "spectral to 1500x1500x67": "spectral few.npy --model bands.npz -o out.npy",
}


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    photo = collage(data, 6000)[:4000]
    save_png(folder / "photo.png", photo + rng.normal(0, 0.04, (4000, 6000, 1)))
    sl.io.write_image(folder / "sensor.png", sl.simulate(photo[:, :4000, 1], snr=60))
    np.save(folder / "frame.npy", rng.random((2040, 2040), np.float32))
    (folder / "scope.toml").write_text(SCOPE)
    depths = np.linspace(-5, 5, 41)
    sl.reconstruct(np.ones((30, 30)), camera=folder / "scope.toml", depths=depths, iterations=1)
    cube, bands, _ = models(data)
    np.save(folder / "few.npy", np.tile(cube[..., ::4], (16, 16, 1))[:1500, :1500])
    sl.save(bands, folder / "bands.npz")
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def bench_command(race, folder, threads, name):
    race.process(
        name, "command", f"sparselens {COMMANDS[name]} --threads {threads}".split(), folder
    )


@pytest.mark.parametrize(
    ("runner", "module"), [("command", "sparselens"), ("import numpy as a command", "importing")]
)
def bench_help(race, tmp_path, runner, module):
    (tmp_path / "importing.py").write_text("import numpy")
    race.process("--help", runner, [module, "--help"], tmp_path, rounds=20)


@pytest.mark.parametrize("frames", [10, 1000])
@pytest.mark.parametrize("name", ["stack.tif", "stack.ome.tif"])
def bench_stack(race, data, tmp_path, threads, name, frames):
    scene = 100 + 400 * pictures(data, "set12")[0]
    stack = np.random.default_rng(0).poisson(scene, (frames, *scene.shape)).astype(np.uint16)
    tifffile.imwrite(tmp_path / name, stack, imagej="ome" not in name, metadata={"axes": "TYX"})
    command = f"sparselens denoise {name} -o clean-{name} --threads {threads}"
    race.process(f"denoise {frames} frames in {name}", "command", command.split(), tmp_path)


def bench_convolution_memory(data, capsys):
    image = sl.split_frequencies(pictures(data, "set12")[9])[1]
    filters = sl.load(shipped_file("filters")).filters.astype(float)
    peer = filters.transpose(1, 2, 0), image, 0.05, ConvBPDN.Options({"MaxMainIter": 3})
    for name, call in [
        ("conv_lasso", lambda: sl.conv_lasso(image, filters, 0.05).maps),
        ("SPORCO", lambda: ConvBPDN(*peer).solve()),
    ]:
        with peak_growth() as growth, capsys.disabled():
            call()
            print(f"\n{name}, 64 dense maps of 512x512 in float64: {growth():.0f} MB")
