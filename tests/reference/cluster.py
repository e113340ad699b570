"""A scheduler and workers as the manual starts them, but on the loopback address alone."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LoopbackCluster:
    """Its processes run in a folder of their own, where no relative path of ours leads anywhere."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        record = Path(folder, "scheduler.json")
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", record)
        while not (record.exists() and record.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(record.read_text())["address"]

    def add_workers(self, count, threads=1, nanny=False):
        """A nanny, which is Dask's default, limits BLAS's threads and restarts a killed worker."""
        with Client(self.address, set_as_default=False) as client:
            wanted = len(client.nthreads()) + count
            options = self.address, "--nanny" if nanny else "--no-nanny", "--nthreads", str(threads)
            workers = [self._start("worker", *options) for _ in range(count)]
            client.wait_for_workers(wanted, timeout=120)
        return workers

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *_PRIVATE]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]


@contextmanager
def loopback_cluster(workers, threads=1, nanny=False):
    with TemporaryDirectory() as folder:
        cluster = LoopbackCluster(folder)
        try:
            cluster.add_workers(workers, threads, nanny)
            yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()
