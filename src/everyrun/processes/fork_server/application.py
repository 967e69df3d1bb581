"""The fork server of isolated trials: it imports the user's whole application, and forks that."""

import ctypes
import os
import socket
import sys
from collections.abc import Callable, Mapping
from typing import Any

from everyrun.processes.fork_server.import_watch import ImportWatch
from everyrun.processes.fork_server.imports import SharedImports
from everyrun.processes.fork_server.server import ForkServer, flush_streams, run_exit_hooks
from everyrun.processes.protocol import BlockingChannel

_PR_SET_CHILD_SUBREAPER = 36


class ApplicationServer:
    """Call `preload`, and then `serve` if that found no problem.

    Its call is `fork(changes)`, where `changes` are how the trial's variables differ from its own.
    It also imports the libraries that trials turn out to import, and exits if that proves unsafe.
    """

    def __init__(self, channel: BlockingChannel, setup: Mapping[str, Any]) -> None:
        self._server = ForkServer(channel)
        shared = {"own_packages": None, "args_vary": False, "preload": False, **setup["warm"]}
        self._libraries = SharedImports(shared, lambda _: os._exit(1))
        url, path = setup["trial"]["db_url"], setup["trial"]["db_path"]
        self._watch = ImportWatch(path, is_postgres=str(url).startswith("postgres"))

    def preload(self, load: Callable[[], None]) -> dict[str, Any]:
        """Returns the `problem` with forking what `load` imports, and the variables it `read`."""
        with self._watch.watching():
            load()
        problem = self._watch.problem
        # Whatever a trial leaves running becomes our child, so we know when all of it has ended.
        if not problem and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            problem = "finds that this system cannot track a trial's processes"
        return {"problem": problem, "read": self._watch.variables}

    def serve(self, run_trial: Callable[[socket.socket], None]) -> None:
        """Call `run_trial` in each child, with its socket. Returns only for a child to exit."""
        (changes,), (number,) = self._server.serve(self._catch_up)
        end = socket.socket(fileno=number)
        end.set_inheritable(False)
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._watch.reseed()
        self._libraries.start_recording()
        run_trial(end)
        if not self._watch.has_finalizers:
            run_exit_hooks()
            flush_streams()
            self._watch.flush_files()
            os._exit(0)

    def _catch_up(self) -> None:
        if not self._libraries.is_behind():
            return
        before = set(sys.modules)
        with self._watch.watching():
            self._libraries.catch_up()
        if self._watch.problem:
            self._libraries.avoid(sys.modules.keys() - before)
            os._exit(1)
