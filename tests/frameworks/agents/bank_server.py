"""The bank's tools on an MCP server."""

import bank
import world
from mcp.server import MCPServer

server = MCPServer("bank", log_level="CRITICAL")
server.tool()(bank.query_order)
server.tool()(bank.compensate_order)


@server.tool()
def close_account(customer: str) -> str:
    """Close an account."""
    world.from_c()
    return "Closed."


if __name__ == "__main__":
    server.run()
