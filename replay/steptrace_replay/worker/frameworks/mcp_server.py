"""What an MCP server would say, from the recording or a case's mocks."""

import functools
import threading
from typing import Any, NoReturn

from steptrace_analysis.jsontext import as_text
from steptrace_replay.recorded.served_tools import Tool, called_on_servers, served_tools
from steptrace_replay.worker.frameworks import registry
from steptrace_replay.worker.frameworks.substitute import substitute
from steptrace_replay.worker.session import Session, active

_METHOD_NOT_FOUND = -32601
_LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_COMPLETE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
"""What a client that skips the handshake requires of a result."""
_FAILED = "Error executing tool"
"""How the official server words a tool's failure. The client's span does not record the flag."""
_listing = threading.Lock()


async def reply(server: str, method: str, params: dict[str, Any]) -> dict[str, Any]:
    """The ``result`` or ``error`` of a JSON-RPC response."""
    result: dict[str, Any]
    match method:
        case "server/discover":  # The client then falls back to the handshake.
            return {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
        case "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": "steptrace replay", "version": "1"}
        case "ping" | "logging/setLevel":
            result = {}
        case "tools/list":
            result = {"tools": _tools_of(server)}
        case "tools/call":
            result = await _call(params["name"], params.get("arguments", {}))
        case _ if method in _LISTS:
            result = {_LISTS[method]: []}
        case _:
            active().blocked(
                f"The agent sent {method} to an MCP server, and no recording holds the answer. "
                "Put @steptrace.observe on the function that asks."
            )
    skips_handshake = "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {})
    return {"result": _COMPLETE | result if skips_handshake else result}


@functools.cache
def _lists(session: Session) -> tuple[list[list[Tool]], dict[str, list[Tool]]]:
    """The lists that no server has yet, and those that one has."""
    session.asked = True  # An import that lists tools is of no use to another job.
    steps, mocked = session.job["steps"], session.job.get("mocked_tools", [])
    lists = served_tools(steps, mocked, session.has_own_tool)
    # A listed tool that was never seen to reach a server may be one of the agent's after all.
    listed = {tool["name"] for tools in lists for tool in tools}
    registry.names.update(listed & {*called_on_servers(steps), *mocked})
    return lists, {}


def _tools_of(server: str) -> list[Tool]:
    with _listing:
        waiting, given = _lists(active())
        if server not in given:
            given[server] = waiting.pop(0) if waiting else []
        return given[server]


async def _call(name: str, arguments: Any) -> dict[str, Any]:
    def real() -> NoReturn:
        active().blocked(f"{name} cannot run for real, since a replay reaches no MCP server.")

    if active().in_real_tool():
        real()
    try:
        value = await substitute(name, arguments, None, real, "awaitable")
    except Exception as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    match value:
        case {"content": [{"type": str()}, *_]}:
            return dict(value)
        case [{"type": "text", "text": str()}, *_]:
            return {"content": value}
    text = as_text(value)
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": value if isinstance(value, dict) else {"result": value},
        "isError": text.startswith(_FAILED),
    }
