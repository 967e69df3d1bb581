"""Serves each trial's tools over MCP (streamable HTTP), to old and new clients alike."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol

from everyrun.records import VERSION, InputError, Step, ToolCall, ToolSpec, describe
from everyrun.tools.loopback import AsgiApp, HttpRequest, HttpResponse, TrialRouter


class ToolProvider(Protocol):
    """The trial whose tools are served."""

    def list_tools(self) -> Sequence[ToolSpec]: ...

    async def call_tool(self, call: ToolCall) -> Step: ...

    def cannot_serve(self, error: InputError) -> object: ...


def require_mcp(purpose: str) -> None:
    """Raises InputError, naming the purpose, unless version 2 of the MCP SDK is installed."""
    installed = _installed_version()
    if installed.startswith("2."):
        return
    message = f"{purpose} needs the mcp extra: run pip install '.[mcp]' in everyrun's folder."
    if installed:
        message += f" If your agent needs mcp {installed}, run it apart, with --python."
    raise InputError(message)


@cache
def _installed_version() -> str:
    try:
        return version("mcp")
    except PackageNotFoundError:
        return ""


@asynccontextmanager
async def serving_mcp(provider: ToolProvider) -> AsyncIterator[str]:
    """A URL that reaches these tools and no others, and is dead on leaving.

    Without the extra there is still a URL, as an agent that never uses it should not need one.
    """
    loop = asyncio.get_running_loop()
    if loop not in _hosts:
        _hosts[loop] = _McpHost()
    router, app = await asyncio.shield(_hosts[loop].ready)

    async def handle(request: HttpRequest) -> AsgiApp:
        if request.path.rstrip("/") != "/mcp":
            return HttpResponse(404)
        if isinstance(app, InputError):
            provider.cannot_serve(app)
            return HttpResponse(501, str(app).encode())
        request.scope["state"] = {"provider": provider}
        return app

    with router.serving(handle) as url:
        yield f"{url}/mcp"


class _McpHost:
    """One stateless server for all the trials on an event loop. It ends when that loop does."""

    def __init__(self) -> None:
        self.ready: asyncio.Future[tuple[TrialRouter, AsgiApp | InputError]] = asyncio.Future()
        self._task = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        router = TrialRouter()
        try:
            async with AsyncExitStack() as stack:
                await stack.enter_async_context(router.listening())
                try:
                    require_mcp("Serving tools over MCP")
                    manager = await asyncio.to_thread(_session_manager)
                    await stack.enter_async_context(manager.run())
                    self.ready.set_result((router, manager.handle_request))
                except InputError as error:
                    self.ready.set_result((router, error))
                await asyncio.Event().wait()
        except Exception as error:
            self.ready.set_exception(error)
        finally:
            del _hosts[asyncio.get_running_loop()]


_hosts: dict[asyncio.AbstractEventLoop, _McpHost] = {}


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
