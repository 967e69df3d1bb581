"""What an agent can call.

- `python_tools.py`: Python functions. `tool_host.py` runs them in an isolated trial's process.
- `mcp_servers/`: users' MCP servers. `interfaces.py` has what any such source must provide.
- `services.py`: users' stand-ins for HTTP APIs.
- `mcp_endpoint.py` offers a trial's tools to an agent over MCP, on the server in `loopback.py`.
"""

from everyrun.tools.interfaces import (
    Apply,
    Interceptor,
    ToolConnection,
    ToolResult,
    ToolServer,
    in_time,
    settled,
)
from everyrun.tools.loopback import TrialRouter, is_listening
from everyrun.tools.mcp_endpoint import require_mcp, serving_mcp
from everyrun.tools.python_tools import PythonTool, ToolInfo, load_tools
from everyrun.tools.services import Service, TrialService
