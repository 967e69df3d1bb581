"""Sees to it that search answers where the dataset's servers look for Typesense."""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from everyrun.datasets.thinkingbox.scripts import search_server as stand_in
from everyrun.records import InputError

PORT = 8108
STAND_IN_WARNING = (
    "Stand-in search: no Typesense was running, so policy search used everyrun's full-text index. "
    "It ranks documents differently, which can move a model's score."
)

_ATTEMPTS = 5
_PATIENCE_SECONDS = 20


@asynccontextmanager
async def search_available(warnings: list[str]) -> AsyncIterator[None]:
    """Uses Typesense if it answers. Otherwise keeps the stand-in alive, starting it if need be."""
    problem = ""
    for _ in range(_ATTEMPTS):
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
        except OSError:
            # If another run wins the race for the port, the next attempt finds its stand-in.
            problem = await asyncio.to_thread(_start_stand_in)
            continue
        with closing(writer):
            if head := await _ask_health(reader, writer):
                if f"Server: {stand_in.NAME}" in head:
                    warnings.append(STAND_IN_WARNING)
                elif head.split()[1:2] != ["200"]:
                    raise _taken(f'answers /health with "{head.splitlines()[0][:80]}"')
                yield
                return
    raise InputError(f"search could not be started on 127.0.0.1:{PORT}. {problem}".strip())


async def _ask_health(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
    """The head of the reply; empty if a stand-in was just ending."""
    request = f"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n{stand_in.LEASE}: 1\r\n\r\n"
    writer.write(request.encode())
    try:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    except (TimeoutError, asyncio.LimitOverrunError):
        raise _taken("does not answer /health") from None
    return ""


def _taken(how: str) -> InputError:
    return InputError(
        f"the dataset's servers look for Typesense on 127.0.0.1:{PORT}, and what listens there "
        f"{how}. Wait until Typesense is ready, or free the port for everyrun's stand-in."
    )


def _start_stand_in() -> str:
    """The last line of its error, if it could not start."""
    started = subprocess.run(
        [sys.executable, "-I", "-S", stand_in.__file__, str(PORT)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        cwd="/",
        start_new_session=True,
    )
    return started.stderr.strip().rpartition("\n")[2]
