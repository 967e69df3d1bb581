"""The fork server: imports what a Python program needs once, and forks the program for each trial.

It runs as a script in the program's own interpreter, so it imports nothing of everyrun. Its first
argument is its settings, as JSON. It answers one call, and sends two notifications:

    fork(args, env) -> pid    with the trial's standard input, output and error attached
    exited(pid, status)
    restarted(reason)
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]  # Our neighbours must not shadow the standard library.

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn


def _load(path: str) -> Any:
    """Another of everyrun's files, by its path from this folder."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / path)))


class ForkServer:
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
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)
        self._program = _load("program.py").Program(settings["target"], settings["args"])
        self._imports = _load("imports.py").SharedImports(settings, self._program, self._restart)

    def serve(self) -> NoReturn:
        if self._preload:
            self._imports.preload()
        # Set after the program's own code has run, which may set a handler of its own.
        self._their_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake.fileno(), warn_on_full_buffer=False)
        while True:
            self._reap()
            ready = select.select([self._channel.socket, self._woken], [], [])[0]
            if self._woken in ready:
                self._woken.recv(4096)
            if self._channel.socket in ready:
                # Before the request is read, so that it is still there after a restart.
                self._imports.catch_up()
                self._fork()

    def _fork(self) -> None:
        try:
            call, streams = self._channel.receive()
        except ConnectionError:
            os._exit(0)
        _flush()
        gc.freeze()  # Or each child's collector would touch, and so copy, every shared page.
        if (pid := os.fork()) == 0:
            self._run_trial(call["params"][0], call["params"][1], streams)
        with suppress(OSError):
            os.setpgid(pid, pid)
        for stream in streams:
            os.close(stream)
        self._channel.reply(call, pid)

    def _run_trial(self, args: list[str], env: dict[str, str], streams: list[int]) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, self._their_handler)
            for ours in (self._channel.socket, self._woken, self._wake):
                ours.close()
            atexit._clear()  # What was made before the fork is shared, and not ours to remove.
            os.environ.update(env)
            if numpy_random := sys.modules.get("numpy.random"):  # `random` reseeds itself.
                numpy_random.seed()
            self._imports.start_recording()
            status = self._program.run(args)
            # The interpreter's own exit, without its slow teardown of every module.
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
        except BaseException:
            traceback.print_exc()
        finally:
            _flush()
            os._exit(status)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._channel.notify("exited", ended[0], os.waitstatus_to_exitcode(ended[1]))

    def _restart(self, reason: str) -> NoReturn:
        """Forget all that was imported. The process id, the children and the socket stay."""
        self._channel.notify("restarted", reason)
        self._channel.socket.set_inheritable(True)
        for number in (0, 1):  # Again streams that cannot seek.
            os.dup2(self._channel.socket.fileno(), number)
        os.chdir(self._folder)
        os.execve(self._own_command[0], self._own_command, self._environment)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


if __name__ == "__main__":
    ForkServer(json.loads(sys.argv[1])).serve()
