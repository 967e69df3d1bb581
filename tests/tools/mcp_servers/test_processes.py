import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

from everyrun.processes import child_process

PIPE = asyncio.subprocess.PIPE

PARENT = """
import asyncio, os, sys, time
from pathlib import Path
from everyrun.processes import Command
from everyrun.tools.mcp_servers import StdioServer

STARTS = '''print(
    os.getpid(), os.getppid(),
    subprocess.Popen(["sleep", "600"], env={"PATH": os.defpath}).pid,
    subprocess.Popen(["sleep", "600"], start_new_session=True).pid,
    file=open("pids", "w"), flush=True,
) or __import__("threading").Thread(target=time.sleep, args=[600]).start()'''

async def main():
    server = StdioServer(Command(("python", "puppet.py"), Path.cwd()), warm=sys.argv[1] == "warm")
    async with server.running(Path.cwd(), []), server.connect({}, 30) as connection:
        await connection.call("evaluate", {"code": STARTS})
        if os.fork() == 0:  # As multiprocessing would. It lasts until the test closes its input.
            sys.stdin.read()
            os._exit(0)
        print(Path("pids").read_text(), end="", flush=True)
        time.sleep(600)

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("start", ["cold", "warm"])
async def test_nothing_outlives_a_kill_9(folder, ended, start):
    """Not a server that ignores the end of its input, nor its child, nor its daemon."""
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PARENT, start, cwd=folder, stdin=PIPE, stdout=PIPE
    )
    pids = list(map(int, (await parent.stdout.readline()).split()))
    assert len(pids) == 4
    for pid in pids:
        os.kill(pid, 0)
    os.kill(parent.pid, signal.SIGKILL)
    try:
        for pid in pids:
            assert await ended(pid)
    finally:
        await parent.communicate(b"\n")


async def test_leaving_kills_a_child_that_ignores_signals_and_floods_its_output(ended):
    argv = ["sh", "-c", "trap '' TERM INT PIPE; sleep 600 & echo $!; yes; wait"]
    async with child_process(argv, os.environ, Path.cwd(), stdin=PIPE, stdout=PIPE) as child:
        grandchild = int(await child.process.stdout.readline())
    assert child.process.returncode == -signal.SIGKILL
    assert await ended(grandchild)


async def test_only_the_end_of_a_long_standard_error_is_kept():
    async with child_process(["sh", "-c", "seq 50000 >&2"], os.environ, Path.cwd()) as child:
        assert await child.process.wait() == 0
        assert child.stderr.endswith("49999\n50000")
        assert len(child.stderr) <= 4000


async def test_a_missing_program_raises_os_error():
    with pytest.raises(FileNotFoundError):
        async with child_process(["no-such-program"], os.environ, Path.cwd()):
            pass
