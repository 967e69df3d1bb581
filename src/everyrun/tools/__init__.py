"""What an agent can call: users' MCP servers and stand-in HTTP services."""

from everyrun.tools.loopback import TrialRouter
from everyrun.tools.mcp_endpoint import require_mcp, serving_mcp
from everyrun.tools.results import Apply, Interceptor, ToolResult, in_time, settled
from everyrun.tools.services import Service, TrialService
from everyrun.tools.tool_server import ToolConnection, ToolServer
from everyrun.tools.urls import is_http, is_listening

__all__ = [
    "Apply",
    "Interceptor",
    "Service",
    "ToolConnection",
    "ToolResult",
    "ToolServer",
    "TrialRouter",
    "TrialService",
    "in_time",
    "is_http",
    "is_listening",
    "require_mcp",
    "serving_mcp",
    "settled",
]
