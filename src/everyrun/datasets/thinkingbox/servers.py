"""Reads servers.yaml, and starts nothing."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from everyrun.datasets.thinkingbox.forms import ServerForm
from everyrun.processes import Command
from everyrun.records import InputError
from everyrun.suites import remember_settings
from everyrun.tools.mcp_servers import HttpServer, McpServer, StdioServer

COLD = "EVERYRUN_COLD_SERVERS"


def tool_server(form: ServerForm, root: Path, python: str, where: str) -> McpServer:
    remember_settings(form.model_dump(), root)
    if form.type == "mcp-remote":
        return _remote(form, where)
    if not form.command:
        raise InputError("`command` is missing. Add it.", where)
    # Filled in only as the server starts, so that no message about it shows a variable's value.
    variables = {name: f"${{{name}}}" for name in os.environ}
    try:
        argv = tuple(part.format(python=python, env=variables) for part in form.command)
    except (LookupError, ValueError, AttributeError) as error:
        raise InputError(
            f"`command` can use {{python}}, and {{env[NAME]}} for a variable that is set, but not "
            f"{error}.",
            where,
        ) from None
    command = Command(argv, root / (form.cwd or ""), environment(root) | form.env, python, where)
    warm = os.environ.get(COLD, "") in ("", "0")
    return StdioServer(command, warm=warm, preload=warm)


def environment(root: Path) -> dict[str, str]:
    """What the dataset's processes are given, besides our own environment."""
    return {
        "THINKINGBOX_DATA": str(root),
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_ENABLE_RICH_LOGGING": "false",  # Colouring its first line is a tenth of a trial.
    }


def packages(servers: Mapping[str, ServerForm]) -> list[str]:
    """Those that must be installed in the dataset's interpreter."""
    plain = (s.command for s in servers.values() if not s.cwd and "PYTHONPATH" not in s.env)
    modules = (re.match(r"\{python\} -m (\w+)", " ".join(command)) for command in plain)
    return sorted({module[1] for module in modules if module})


def _remote(form: ServerForm, where: str) -> McpServer:
    if form.credential is not None:
        raise InputError("`credential` is not supported. Give a token in `headers`.", where)
    if not form.endpoint:
        raise InputError("`endpoint` is missing. Add it.", where)
    return HttpServer(form.endpoint, form.headers, transport=form.transport)
