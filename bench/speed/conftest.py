"""Each benchmark is a race: our call and its peers, in one group, at one number of threads."""

import time
from collections import defaultdict

import pytest
from threadpoolctl import threadpool_limits

RACES = defaultdict(dict)


def pytest_addoption(parser):
    parser.addoption("--data", required=True, help="the folder that holds images/")
    parser.addoption("--threads", type=int, default=1)


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("data")


@pytest.fixture
def threads(request):
    count = request.config.getoption("threads")
    with threadpool_limits(count):
        yield count


@pytest.fixture
def race(benchmark, threads):
    """race(group, runner, call, items=1, rounds=3) times a call and returns its result."""

    def run(group, runner, call, items=1, rounds=3):
        time.sleep(0.2)  # Let the idle threads of BLAS and OpenMP stop spinning.
        benchmark.group = group
        result = benchmark.pedantic(call, rounds=rounds)
        RACES[group][runner] = benchmark.stats["min"] / items
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("our best time an item, and each peer's as a multiple of it")
    for group, times in RACES.items():
        if ours := times.get("sparselens"):
            peers = [f"{name} {t / ours:.1f}x" for name, t in times.items() if name != "sparselens"]
            shown = f"{ours * 1e6:.3g} us" if ours < 1e-3 else f"{ours * 1e3:.4g} ms"
            terminalreporter.line(f"{group}: {shown}; {', '.join(peers)}")
