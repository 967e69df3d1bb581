"""A server on the official SDK: `sdk_server.py stdio`, or `sdk_server.py TRANSPORT PORT`."""

import os
import sys

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def database() -> str:
    return os.environ["EVERYRUN_DB_URL"]


@server.tool()
def refuse() -> str:
    raise MCPError(-32600, "not today")


@server.tool()
def die() -> str:
    print("the vault is on fire", file=sys.stderr, flush=True)
    os._exit(3)


if sys.argv[1] == "stdio":
    server.run()
else:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
