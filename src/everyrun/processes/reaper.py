"""The script that kills everyrun's child processes once its own standard input closes.

Its input is the notifications `watch(target)` and `forget(target)`, where a target is as kill(2)
takes it: a process id, or the negated id of a group's leader. Its argument is a variable, as
NAME=VALUE. Where there is /proc it also kills every process that has this in its environment: a
child that it had yet to hear of, or a daemon.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def main(variable: bytes) -> None:
    targets: set[int] = set()
    with suppress(ValueError):  # The last line is cut short if everyrun died as it wrote it.
        for message in map(json.loads, sys.stdin):
            (targets.add if message["method"] == "watch" else targets.discard)(*message["params"])
    for target in targets:
        with suppress(OSError):
            os.kill(target, signal.SIGKILL)
    killed: set[str] = set()
    before = None
    while len(killed) != before:  # One may have started another before it was killed.
        before = len(killed)
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if variable in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)
                    killed.add(process.name)


if __name__ == "__main__":
    main(sys.argv[1].encode())
