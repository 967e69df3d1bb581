"""Turns an MCP entry of a suite's `tools` into a `ToolServer`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from everyrun.files import SCRIPT_SUFFIXES, modules_run_by
from everyrun.processes import Command, Variables
from everyrun.suites.paths import files_named_by
from everyrun.suites.suite_forms import ServerForm
from everyrun.tools import ToolServer
from everyrun.tools.mcp_servers import HttpServer, StdioServer


def read_server(form: ServerForm, folder: Path, variables: Variables, where: str) -> ToolServer:
    argv = tuple(form.command)
    command = Command(argv, folder.absolute(), form.env, variables.python, where, variables)
    if form.url is None:
        return StdioServer(command, warm=form.warm)
    return HttpServer(
        form.url,
        form.headers,
        transport=form.transport,
        command=command if form.command else None,
        warm=form.warm,
        where=where,
    )


def server_files(argv: Sequence[str], folder: Path) -> Iterator[Path]:
    """The server's own code, as far as its command shows it. Some may not exist."""
    yield from files_named_by(argv, folder)
    scripts = (part for part in argv if part.endswith(SCRIPT_SUFFIXES) and os.path.isfile(part))  # noqa: PTH113
    yield from (path for path in map(Path, scripts) if path.is_absolute())
    yield from modules_run_by(argv, folder)
