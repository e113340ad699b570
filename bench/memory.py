"""Peak memory and time of whole processes, on large inputs. Usage: python bench/memory.py"""

import os
import subprocess
import sys
import tempfile
import time

MAKE_SENSOR = """
import numpy as np, sparselens as sl
from skimage import data
scene = np.tile(data.camera() / np.float32(255), (8, 8))[:{side}, :{side}]
sl.io.write_image("sensor.png", sl.simulate(scene, snr=60))
"""

CODE_A_MILLION = """
import resource, numpy as np, scipy.sparse, sparselens as sl
signals = np.empty((1_000_000, 64), "{dtype}", order="{order}")
for part in np.split(signals, 1000):
    part[:] = np.random.default_rng(0).standard_normal(part.shape)
dictionary = sl.dct_dictionary(8, 256)
sl.omp(signals[:9], dictionary, 1)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result = sl.{call}
after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
kept = result.codes.data.nbytes + result.codes.indices.nbytes + result.codes.indptr.nbytes + 8e6
print(f"{call}, {dtype}, order {order}: {{(after - before) / 1024 - kept / 2**20:.0f}} MB more")
"""

MAKE_OTHERS = """
import numpy as np, sparselens as sl
from skimage import data
photo = np.tile(data.coffee(), (10, 10, 1))
for name, rows, columns in [("photo2", 1265, 1897), ("photo24", 4000, 6000)]:
    noisy = photo[:rows, :columns] + np.random.default_rng(0).normal(0, 10, (rows, columns, 1))
    pixels = noisy.clip(0, 255).astype(np.uint8)
    sl.io.write_image(f"{name}.png", pixels, like=sl.io.Picture(pixels))
cube = (photo[:1500, :1500, :1] * np.linspace(20, 40, 67, dtype="f4")).astype(np.uint16)
np.save("few.npy", cube[..., ::4])
np.save("frame.npy", np.random.default_rng(0).random((2040, 2040), "f4"))
open("scope.toml", "w").write('''wavelength_nm = 593
samples_per_lenslet = 8
lenslets = {pitch_um = 100, focal_length_mm = 2.5}
sensor = {pixel_um = 6.5}
[objective]
magnification = 60
numerical_aperture = 1.2
immersion_index = 1.35
tube_lens_mm = 200''')
sl.save(sl.train_spectral(cube[:200, :200], every=4), "bands.npz")
"""
COMMANDS = [
    "denoise photo2.png -o out.png",
    "denoise photo24.png -o out.png",
    "compress photo2.png -o out.splz --bpp 0.5",
    "compress photo24.png -o out.splz --bpp 0.5",
    "decompress out.splz -o out.png",
    "spectral few.npy --model bands.npz -o out.npy",
    "reconstruct frame.npy --camera scope.toml --depths=-5:5:0.25 --iterations 2 -o out.tif",
]
CONVOLUTION = """
import numpy as np, sparselens as sl
from skimage import data
image = sl.split_frequencies(data.camera() / 255)[1]
filters = sl.io.models.load_shipped("filters").filters.astype(float)
"""
CODERS = {
    "conv_lasso, 512x512": "sl.conv_lasso(image, filters, 0.05).maps",
    "SPORCO, 512x512": """
from sporco.admm.cbpdn import ConvBPDN
ConvBPDN(filters.transpose(1, 2, 0), image, 0.05, ConvBPDN.Options({"MaxMainIter": 3})).solve()""",
}


def measure(folder, *arguments):
    """Seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("A million signals, beyond the input and the result:", flush=True)
        for call in ("omp(signals, dictionary, 8)", "lasso(signals, dictionary, 1.0)"):
            for dtype, order in [("float64", "C"), ("float32", "F")]:
                measure(folder, "-c", CODE_A_MILLION.format(call=call, dtype=dtype, order=order))
        for lenslets in (11, 32, 100):
            measure(folder, "-c", MAKE_SENSOR.format(side=40 * lenslets))
            command = ["-m", "sparselens", "reconstruct", "sensor.png", "-o", "out.png"]
            seconds, megabytes = min(measure(folder, *command) for _ in range(3))
            print(
                f"reconstruct, {lenslets}x{lenslets} lenslets: {seconds:.2f} s, {megabytes:.0f} MB"
            )
        for name, code in CODERS.items():
            print(f"{name}: {measure(folder, '-c', CONVOLUTION + code)[1]:.0f} MB", flush=True)
        measure(folder, "-c", MAKE_OTHERS)
        for line in COMMANDS:
            seconds, megabytes = measure(folder, "-m", "sparselens", *line.split())
            print(f"{line}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
