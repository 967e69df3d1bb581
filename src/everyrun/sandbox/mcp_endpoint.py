"""Serves each trial's tools over MCP (streamable HTTP), to old and new clients alike."""

import asyncio
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol

from everyrun.records import VERSION, InputError, Step, ToolCall, ToolSpec, describe
from everyrun.sandbox.loopback import AsgiApp, Handler, Request, Response, call_app


class ToolProvider(Protocol):
    def list_tools(self) -> Sequence[ToolSpec]: ...

    async def call_tool(self, call: ToolCall) -> Step: ...


def require_mcp(purpose: str) -> None:
    try:
        installed = version("mcp")
    except PackageNotFoundError:
        installed = ""
    if installed.startswith("2."):
        return
    message = f"{purpose} needs the mcp extra: run pip install '.[mcp]' in everyrun's folder."
    if installed:
        message += f" If your agent needs mcp {installed}, run it apart, with --python."
    raise InputError(message)


class McpEndpoint:
    """One stateless server for all trials. A request's URL says whose tools it reaches."""

    def __init__(self) -> None:
        self._app: asyncio.Future[AsgiApp] | None = None
        self._serving: asyncio.Task[None] | None = None

    async def handler(self, provider: ToolProvider) -> Handler:
        if self._app is None:
            require_mcp("Serving tools over MCP")
            self._app = asyncio.get_running_loop().create_future()
            self._serving = asyncio.create_task(self._serve(self._app))
        app = await asyncio.shield(self._app)

        async def handle(request: Request) -> Response:
            if request.path.rstrip("/") != "/mcp":
                return Response(404)
            return await call_app(app, request, {"provider": provider})

        return handle

    async def stop(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])

    async def _serve(self, ready: "asyncio.Future[AsgiApp]") -> None:
        try:
            manager = await asyncio.to_thread(_session_manager)
        except Exception as error:
            ready.set_exception(InputError(f"The mcp package does not load: {describe(error)}"))
            return
        async with manager.run():
            ready.set_result(manager.handle_request)
            await asyncio.Event().wait()


def _session_manager() -> Any:
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    async def list_tools(context: Any, _: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters)
            for tool in context.request.scope["state"]["provider"].list_tools()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        provider: ToolProvider = context.request.scope["state"]["provider"]
        try:
            step = await provider.call_tool(ToolCall(call.name, call.arguments or {}))
        except Exception as error:  # The trial is over, and has already noted why.
            step = Step("tool", f"Error: {describe(error)}", failed=True)
        content = types.TextContent(type="text", text=step.text)
        return types.CallToolResult(content=[content], is_error=step.failed)

    server = Server("everyrun", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)
