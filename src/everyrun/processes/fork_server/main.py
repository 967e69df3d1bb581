"""The fork server of a Python program: imports its libraries once, and forks it for each trial.

It runs as a script in the program's own interpreter, so it imports nothing of everyrun. Its first
argument is its settings, as JSON. Its call is `fork(args, env)`. Besides the notifications of
`server.py`, it sends `restarted(reason)`.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]  # Our neighbours must not shadow the standard library.

import atexit
import json
import os
import runpy
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn


def _load(path: str) -> Any:
    """Another of everyrun's files, by its path from this folder."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / path)))


class ProgramServer:
    """The process that the trials' processes are forked from."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._own_command = [*settings["interpreter"], *sys.argv]
        self._environment, self._folder = dict(os.environ), Path.cwd()
        self._preload = settings["preload"]
        protocol = _load("../protocol.py")
        self._channel = protocol.BlockingChannel(protocol.parent_socket())
        # Python has noted that its input and output cannot seek, as a trial's cannot.
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._forking = _load("server.py")
        self._server = self._forking.ForkServer(self._channel)
        self._program = _load("program.py").Program(settings["target"], settings["args"])
        self._imports = _load("imports.py").SharedImports(settings, self._program, self._restart)

    def serve(self) -> NoReturn:
        if self._preload:
            self._imports.preload()
        (args, env), _ = self._server.serve(self._imports.catch_up)
        status = 1
        try:
            atexit._clear()  # What was made before the fork is shared, and not ours to remove.
            os.environ.update(env)
            if numpy_random := sys.modules.get("numpy.random"):  # `random` reseeds itself.
                numpy_random.seed()
            self._imports.start_recording()
            status = self._program.run(args)
            self._forking.run_exit_hooks()
        except BaseException:
            traceback.print_exc()
        finally:
            self._forking.flush_streams()
            os._exit(status)

    def _restart(self, reason: str) -> NoReturn:
        """Forget all that was imported. The process id, the children and the socket stay."""
        self._channel.notify("restarted", reason)
        self._channel.socket.set_inheritable(True)
        for number in (0, 1):  # Again streams that cannot seek.
            os.dup2(self._channel.socket.fileno(), number)
        os.chdir(self._folder)
        os.execve(self._own_command[0], self._own_command, self._environment)


if __name__ == "__main__":
    ProgramServer(json.loads(sys.argv[1])).serve()
