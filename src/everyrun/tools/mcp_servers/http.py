"""A server that is reached over HTTP: already running, or started for each trial."""

import re
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from everyrun.processes import Command, as_headers, expand, header_text, placeholders
from everyrun.records import InputError, is_http, is_loopback
from everyrun.tools.interfaces import ToolServer
from everyrun.tools.mcp_endpoint import require_mcp
from everyrun.tools.mcp_servers.connection import Connection
from everyrun.tools.mcp_servers.launcher import Launcher

Transport = Literal["streamable-http", "sse"]

_SENT_AS_HEADERS = ("db_url", "now", "context")
_PASSWORD = re.compile(r":[^:/@]*(?=@)|(?<=[?&])\w*password=[^&]*&?")
_ports_in_use: set[int] = set()


class HttpServer(ToolServer):
    """A suite's `url` of an MCP server."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        transport: Transport = "streamable-http",
        command: Command | None = None,
        warm: bool = False,
        where: str | None = None,
    ) -> None:
        """With `command`, each trial starts that, and it is to listen on the URL's `{port}`."""
        self._url = url
        self._headers = headers
        self._transport = transport
        self._launcher = Launcher(command, warm, preload=False) if command else None
        self._where = where

    @asynccontextmanager
    async def running(self, scratch: Path, warnings: list[str]) -> AsyncIterator[None]:
        require_mcp("Reaching an MCP server over HTTP")
        self._address(dict.fromkeys(placeholders(self._url, *self._headers.values()), "1"))
        async with self._launcher.running(scratch, warnings) if self._launcher else nullcontext():
            yield

    @asynccontextmanager
    async def connect(
        self, values: Mapping[str, str], tool_seconds: float
    ) -> AsyncIterator[Connection]:
        from everyrun.tools.mcp_servers.sdk_client import SdkClient

        # As it is written, so that no key from a `${NAME}` is shown.
        label, process = f"at {self._url}", None
        async with AsyncExitStack() as stack:
            async with AsyncExitStack() as starting:
                if self._launcher:
                    await starting.enter_async_context(self._launcher.start_slot())
                    values = {**values, "port": str(stack.enter_context(_free_port()))}
                    process = await stack.enter_async_context(self._launcher.launch(values))
                    stack.push_async_callback(process.terminate)
                    label = f"`{self._launcher.command}`"
                url, headers = self._address(values)
                client = SdkClient(url, headers, self._transport == "sse", process is not None)
                stack.push_async_callback(client.close)
                connection = Connection(label, client, tool_seconds, process)
                await connection.start()
            yield connection

    def _address(self, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        url = expand(
            self._url, {name: quote(v, safe="") for name, v in values.items()}, self._where
        )
        if not is_http(url):
            raise InputError(f'"{self._url}" is not an http:// or https:// URL.', self._where)
        sent = {name: values[name] for name in _SENT_AS_HEADERS if name in values}
        if "db_url" in sent and not is_loopback(url):  # It may be somebody else's server.
            sent["db_url"] = _PASSWORD.sub("", sent["db_url"])
        headers = {name.lower(): text for name, text in as_headers(sent).items()}
        values = {name: header_text(value) for name, value in values.items()}
        for name, template in self._headers.items():
            headers[name.lower()] = text = expand(template, values, self._where).strip()
            if not (name + text).isascii() or not (name + text).isprintable():
                raise InputError(f'the header "{name}" must be one line of ASCII.', self._where)
        return url, headers


@contextmanager
def _free_port() -> Iterator[int]:
    """One that no other trial is given, even before this trial's server has begun to listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        # Linux lets a server share a port that is bound and not listening, and gives it to no
        # other process meanwhile. Elsewhere it has to be let go.
        if sys.platform != "linux":
            holder.close()
        if port in _ports_in_use:
            with _free_port() as another:
                yield another
            return
        _ports_in_use.add(port)
        try:
            yield port
        finally:
            _ports_in_use.remove(port)
