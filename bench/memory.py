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


if __name__ == "__main__":
    main()
