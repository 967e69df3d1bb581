"""The loop of a fork server, which forks a child on request and reports when children end.

It imports nothing of everyrun and runs on Python 3.9. It answers one call, and sends two
notifications:

    fork(*params) -> pid    with the child's standard input, output and error attached, and any more
    exited(pid, status)
    idle()                  when its last child has ended
"""

from __future__ import annotations

import atexit
import gc
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class ForkServer:
    """Make it before importing what the children share, and `serve` afterwards."""

    def __init__(self, channel: Any) -> None:
        """`channel` is a `protocol.BlockingChannel`."""
        self._channel = channel
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)

    def serve(self, before_fork: Callable[[], None]) -> tuple[list[Any], list[int]]:
        """Returns only in a child: the call's parameters, and the files after the first three.

        The child leads a process group of its own, and has the first three as its streams.
        """
        their_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake.fileno(), warn_on_full_buffer=False)
        while not (forked := self._answer_next(before_fork)):
            self._reap()
        params, files = forked
        for number, stream in enumerate(files[:3]):
            os.dup2(stream, number)
            os.close(stream)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, their_handler)
        for ours in (self._channel.socket, self._woken, self._wake):
            ours.close()
        return params, files[3:]

    def _answer_next(self, before_fork: Callable[[], None]) -> tuple[list[Any], list[int]] | None:
        ready = select.select([self._channel.socket, self._woken], [], [])[0]
        if self._woken in ready:
            self._woken.recv(4096)
        if self._channel.socket not in ready:
            return None
        before_fork()  # Before the request is read, so that it is still there after a restart.
        try:
            call, files = self._channel.receive()
        except ConnectionError:
            os._exit(0)
        flush_streams()
        gc.freeze()  # Or each child's collector would touch, and so copy, every shared page.
        pid = os.fork()
        with suppress(OSError):
            os.setpgid(pid, pid)  # In both, since either may run first.
        if pid == 0:
            return call["params"], files
        for file in files:
            os.close(file)
        self._channel.reply(call, pid)
        return None

    def _reap(self) -> None:
        reaped = False
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                reaped = True
                self._channel.notify("exited", ended[0], os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            if reaped:
                self._channel.notify("idle")


def run_exit_hooks() -> None:
    """The interpreter's own exit, without its slow teardown of every module."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
