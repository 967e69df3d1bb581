"""Users' own MCP servers as a trial's tools: over standard streams or HTTP, cold or warm."""

from everyrun.tools.mcp_servers.connection import Connection
from everyrun.tools.mcp_servers.http import HttpServer
from everyrun.tools.mcp_servers.stdio import StdioServer

McpServer = HttpServer | StdioServer
