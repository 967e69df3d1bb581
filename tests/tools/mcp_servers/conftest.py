import asyncio
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from everyrun.processes import Command
from everyrun.tools.mcp_servers import StdioServer


@pytest.fixture
def folder(tmp_path):
    """A folder with a copy of the test servers."""
    return shutil.copytree(Path(__file__).with_name("programs"), tmp_path / "suite")


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def running(tmp_path, warnings):
    async with AsyncExitStack() as stack:

        async def enter(server):
            await stack.enter_async_context(server.running(tmp_path, warnings))
            return server

        yield enter


@pytest.fixture
def stdio(folder, running):
    def start(*argv, env=None, **options):
        return running(StdioServer(Command(argv, folder, env or {}), **options))

    return start


@pytest.fixture
def ended():
    """Waits for a process to end, and fails if it does not."""

    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    async def wait(pid):
        async with asyncio.timeout(20):
            while is_alive(pid):
                await asyncio.sleep(0.01)
        return True

    if not Path("/proc/self/stat").exists():
        pytest.skip("needs /proc")
    return wait
