"""A real Dask scheduler and workers, as processes, with every port on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from support.tiers import require_slow_tier

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_ADAPTIVE = """
import json, pathlib, sys, threading
from distributed import LocalCluster
cluster = LocalCluster(
    n_workers=0, threads_per_worker=1, host="127.0.0.1", scheduler_port=0,
    dashboard_address="127.0.0.1:0", worker_dashboard_address="127.0.0.1:0",
)
cluster.adapt(minimum=0, maximum=int(sys.argv[2]), interval="100ms")
pathlib.Path(sys.argv[1]).write_text(json.dumps({"address": cluster.scheduler_address}))
threading.Event().wait()
"""


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Cluster:
    """It starts with no worker. With `adapt_up_to`, Dask adds them as it sees fit."""

    def __init__(self, folder, adapt_up_to=None):
        self.folder, self._adapt_up_to = folder, adapt_up_to
        self._processes = []

    def __enter__(self):
        require_slow_tier("a Dask cluster")
        file = self.folder / "scheduler.json"
        if self._adapt_up_to:
            self.scheduler = self._start("-c", _ADAPTIVE, file, str(self._adapt_up_to))
        else:
            options = "--port", "0", "--scheduler-file", file, *_LOOPBACK
            self.scheduler = self._start("-m", "distributed.cli.dask_scheduler", *options)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # An adaptive cluster's workers go with it.
            process.wait()

    def add_workers(self, *environments):
        """One for each environment. Returns when they have joined."""
        command = ["-m", "distributed.cli.dask_worker", self.address, *_LOOPBACK]
        command += ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        workers = [self._start(*command, **env) for env in environments]
        for worker in workers:
            wait_for(lambda worker=worker: "Registered to" in worker.log.read_text())
        return workers

    def _start(self, *arguments, **env):
        log = self.folder / f"process-{len(self._processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.folder,
                env=os.environ | {"TMPDIR": str(self.folder)} | env,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        process.log = log
        self._processes.append(process)
        return process
