"""A streamable HTTP MCP server on the port that is its argument."""

import sys

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test", log_level="ERROR")


@server.tool()
def whoami(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", "a.new.tool." + "long" * 20)
    await ctx.session.send_tool_list_changed()
    return "grown"


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
