"""The CPU time, elapsed time and peak memory of a command and all that it starts. Linux only."""

import ctypes
import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_SAMPLE_SECONDS = 0.5
_USUAL_OPEN_FILES = 1024


class Cost(NamedTuple):
    cpu: float
    elapsed: float
    megabytes: float


def measure(command: Sequence[object], folder: Path, env: Mapping[str, str]) -> tuple[Cost, str]:
    """Its cost and its standard output. It starts as under `ulimit -Sn 1024`."""
    done = subprocess.run(
        [sys.executable, __file__, *map(str, command)],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-4000:]}")
    output, _, cost = done.stdout.rstrip().rpartition("\n")
    return Cost(*json.loads(cost)), output


def allow_open_files(soft: int | None) -> None:
    """None is as many as may be had."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft or hard, hard), hard))


def _processes() -> Iterator[tuple[int, int, int]]:
    """Each one's id, its parent's, and its resident bytes."""
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (processes come and go)
        with suppress(OSError, IndexError):
            fields = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            yield int(name), int(fields[1]), int(fields[21]) * resource.getpagesize()


def _resident_below(root: int, processes: Sequence[tuple[int, int, int]]) -> int:
    return sum(
        size + _resident_below(pid, processes) for pid, parent, size in processes if parent == root
    )


def _watch(command: Sequence[str]) -> int:
    # Orphans then become children of this process, so their CPU time is counted too.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    allow_open_files(_USUAL_OPEN_FILES)
    samples = [0]

    def sample() -> None:
        while True:
            time.sleep(_SAMPLE_SECONDS)
            samples.append(_resident_below(os.getpid(), list(_processes())))

    threading.Thread(target=sample, daemon=True).start()
    started = time.monotonic()
    status = subprocess.call(command)
    elapsed = time.monotonic() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = max(*samples, used.ru_maxrss * 1024)
    print(f"\n{json.dumps(Cost(used.ru_utime + used.ru_stime, elapsed, peak / 1e6))}")
    return status


if __name__ == "__main__":
    sys.exit(_watch(sys.argv[1:]))
