"""Each benchmark is a race: our interfaces and their peers, in one group, at equal threads."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from measures import best_time, longest_deafness, peak_growth, run_python
from report import Entry, Result, peer_table, tables
from sparselens import _native
from threadpoolctl import threadpool_limits

RESULTS, ENTRIES = [], []
HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--data", required=True, help="the folder that holds images/")
    parser.addoption("--threads", type=int, default=1)


@pytest.fixture(scope="session")
def data(request):
    return Path(request.config.getoption("data")).resolve()


@pytest.fixture
def threads(request, monkeypatch):
    count = request.config.getoption("threads")
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, str(count))
    with threadpool_limits(count):
        yield count


@pytest.fixture(scope="session")
def native_timer(tmp_path_factory):
    """A C++ program, linked to the very library that the package has."""
    program, library = tmp_path_factory.mktemp("cpp") / "timer", Path(_native.__file__).parent
    sources = [HERE / "timer.cpp", f"-I{HERE.parents[1] / 'cpp' / 'include'}"]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lsparselens", "-o", program]
    subprocess.run(
        [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", *sources, *linking], check=True
    )
    return program


class Race:
    """A runner is "Python", "command" or "C++" for ours; any other name is a peer's."""

    def __init__(self, benchmark, threads, request, folder):
        self.benchmark, self.threads, self.request, self.folder = (
            benchmark,
            threads,
            request,
            folder,
        )

    def __call__(self, group, runner, call, items=1, rounds=3):
        """Time a call, and return its result."""
        time.sleep(0.2)  # Let the idle threads of BLAS and OpenMP stop spinning.
        self.benchmark.group = group
        with peak_growth() as growth, longest_deafness() as deafness:
            result = self.benchmark.pedantic(call, rounds=rounds)
        RESULTS.append(
            Result(group, runner, self.benchmark.stats["min"] / items, growth(), deafness)
        )
        return result

    def once(self, group, call):
        """Time a call that fills a cache, beside the test's one benchmark."""
        RESULTS.append(Result(group, "Python", best_time(call, rounds=1)[0]))

    def process(self, group, runner, arguments, folder, rounds=1):
        """Time a whole Python process."""
        peaks = []
        self(group, runner, lambda: peaks.append(run_python(arguments, folder)), rounds=rounds)
        RESULTS[-1].megabytes, RESULTS[-1].deafness = peaks[-1]

    def native(self, group, job, arrays, numbers, items=1, rounds=3):
        """Time one of the jobs of timer.cpp. The first array gives the precision."""
        for number, array in enumerate(arrays):
            rows = np.reshape(array, (-1, array.shape[-1])).astype(float)
            np.r_[rows.shape, rows.ravel()].tofile(self.folder / str(number))
        settings = [job, arrays[0].dtype, self.threads, rounds, *numbers]
        command = [self.request.getfixturevalue("native_timer"), *map(str, settings)]
        seconds = float(subprocess.check_output(command, cwd=self.folder))
        RESULTS.append(Result(group, "C++", seconds / items))


@pytest.fixture
def race(benchmark, threads, request, tmp_path):
    return Race(benchmark, threads, request, tmp_path)


@pytest.fixture
def record(threads):
    """Takes the fields of an `Entry`, for the table of peers. Its user runs at equal threads."""
    return lambda *fields: ENTRIES.append(Entry(*fields))


def pytest_terminal_summary(terminalreporter):
    for title, table, rows in [("speed", tables, RESULTS), ("peers'", peer_table, ENTRIES)]:
        if rows:
            terminalreporter.section(f"the {title} table")
            terminalreporter.line(table(rows))
