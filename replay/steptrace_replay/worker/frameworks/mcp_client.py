"""The official MCP client: each of its transports leads to a stand-in for the server.

A framework's hook answers a call before it gets here, with the result in the framework's own form.
"""

import functools
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from steptrace_replay.worker.frameworks import mcp_server
from steptrace_replay.worker.session import active

_TRANSPORTS = (
    *("stdio_client", "sse_client", "websocket_client"),
    *("streamable_http_client", "streamablehttp_client"),
)
MODULES = [f"mcp.client.{name}" for name in ("stdio", "sse", "websocket", "streamable_http")]


def patch(module: Any) -> None:
    for name in vars(module).keys() & _TRANSPORTS:
        setattr(module, name, _answered(getattr(module, name), name.startswith("streamable")))


def _answered(connect: Any, has_session_id: bool) -> Any:
    @functools.wraps(connect)
    def connect_answered(*args: Any, **kwargs: Any) -> Any:
        if active().in_real_tool():
            return connect(*args, **kwargs)
        server = args[0] if args else kwargs.get("server", kwargs.get("url"))
        command = [getattr(server, "command", server), *getattr(server, "args", ())]
        return _streams(" ".join(map(str, command)), has_session_id)

    return connect_answered


@asynccontextmanager
async def _streams(server: str, has_session_id: bool) -> AsyncIterator[tuple[Any, ...]]:
    import anyio
    from mcp import types
    from mcp.shared.message import SessionMessage

    replies, read = anyio.create_memory_object_stream[Any](math.inf)
    # Before version 2, a message was a class, and HTTP also gave a way to ask for the session's id.
    parse_old: Any = getattr(types.JSONRPCMessage, "model_validate", None)
    parse = parse_old or types.jsonrpc_message_adapter.validate_python
    extra = [lambda: None] if has_session_id and parse_old else []

    class Requests(anyio.abc.ObjectSendStream[Any]):
        """A request is answered in its sender's task, whose step is the call's parent."""

        async def send(self, item: Any) -> None:
            request = item.message.model_dump(by_alias=True, mode="json", exclude_none=True)
            if request.keys() >= {"id", "method"}:
                reply = await mcp_server.reply(server, request["method"], request.get("params", {}))
                reply |= {"jsonrpc": "2.0", "id": request["id"]}
                await replies.send(SessionMessage(parse(reply)))

        async def aclose(self) -> None:
            replies.close()

    with replies, read:
        yield read, Requests(), *extra
