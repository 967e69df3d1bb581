"""A real Dask scheduler and workers, as processes, with every port on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder, protocol="tcp", env=None):
        self.folder, self._protocol, self._env = folder, protocol, env or {}
        self._processes = []

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # A nanny's worker goes with it.
            process.wait()

    def add_workers(self, *environments, nanny=False):
        """One for each environment. Returns when they have joined."""
        options = ["--nthreads", "1", "--local-directory", self.folder]
        options += [] if nanny else ["--no-nanny"]
        workers = [self._start("worker", self.address, *options, **env) for env in environments]
        for worker in workers:
            wait_for(lambda worker=worker: "Registered to" in worker.log.read_text())
        return workers

    def _start(self, kind, *arguments, **env):
        log = self.folder / f"{kind}-{len(self._processes)}.log"
        module = f"distributed.cli.dask_{kind}"
        argv = [sys.executable, "-m", module, *arguments, *_LOOPBACK, "--protocol", self._protocol]
        env = os.environ | self._env | {"TMPDIR": str(self.folder)} | env
        with log.open("w") as output:
            process = subprocess.Popen(
                argv, cwd=self.folder, env=env, stdout=output, stderr=output, process_group=0
            )
        process.log = log
        self._processes.append(process)
        return process
