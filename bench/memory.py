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


def measure(folder, *arguments):
    """Seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        for lenslets in (11, 32, 100):
            measure(folder, "-c", MAKE_SENSOR.format(side=40 * lenslets))
            command = ["-m", "sparselens", "reconstruct", "sensor.png", "-o", "out.png"]
            seconds, megabytes = min(measure(folder, *command) for _ in range(3))
            print(
                f"reconstruct, {lenslets}x{lenslets} lenslets: {seconds:.2f} s, {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
