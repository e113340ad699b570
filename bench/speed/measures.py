"""Time, peak memory as Linux counts it, and how long Ctrl-C waits. As a script, of a module."""

import ctypes
import re
import runpy
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def best_time(call, rounds=5, patience=3):
    """The least of some rounds, and the result. None starts after `patience` seconds."""
    times = []
    while len(times) < rounds and sum(times) < patience:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


@contextmanager
def peak_growth():
    """Gives a function for how far the memory has been above what it is now."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    yield lambda: megabytes("VmHWM") - before


@contextmanager
def longest_deafness():
    """Gives [seconds, function]: the longest that a signal has waited, and where it was heard."""
    worst, last = [0.0, ""], time.perf_counter()

    def heard(number, frame):
        nonlocal last
        worst[:] = max(worst, [time.perf_counter() - last, frame.f_code.co_qualname])
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, heard)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        yield worst
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run_python(arguments, folder):
    """Run a module. Returns its peak, which from `wait4` would include ours, and its deafness."""
    command = [sys.executable, __file__, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    peak, seconds, place = done.stdout.split()[-3:]
    return float(peak), (float(seconds), place)


if __name__ == "__main__":
    sys.argv.pop(0)
    sys.path.append("")
    with longest_deafness() as deafness:
        try:
            runpy.run_module(sys.argv[0], run_name="__main__")
        finally:
            print(megabytes("VmHWM"), deafness[0], deafness[1] or "-")
