"""The least that is an MCP server, so that a test's server starts in milliseconds."""

import json
import sys


class Reply(dict):
    """What a tool returns to give the whole JSON-RPC reply."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve(*functions, newest_only=False):
    """Lists one tool a page."""
    tools = {function.__name__: function for function in functions}
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request["method"], request.get("params", {})
        if "id" not in request:
            continue
        if newest_only and "io.modelcontextprotocol/protocolVersion" not in params.get("_meta", {}):
            reply = {"error": {"code": -32022, "message": "Unsupported protocol version"}}
        elif method == "tools/list":
            page = int(params.get("cursor", 0))
            tool = {"name": functions[page].__name__, "inputSchema": {"type": "object"}}
            more = {"nextCursor": str(page + 1)} if page + 1 < len(functions) else {}
            reply = {"result": {"tools": [tool], **more}}
        elif method == "tools/call":
            reply = tools[params["name"]](**params["arguments"])
            if not isinstance(reply, Reply):
                reply = {"result": {"content": [{"type": "text", "text": str(reply)}]}}
        else:
            reply = {"result": {"protocolVersion": "2024-11-05", "capabilities": {}}}
        send(id=request["id"], **reply)
