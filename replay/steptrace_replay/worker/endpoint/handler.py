"""HTTP for the endpoint: one request on each connection."""

import socket
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol

from steptrace.recording.scope import Scope
from steptrace_replay.worker.endpoint.clients import SCOPE_HEADER, URL_HEADER
from steptrace_replay.worker.endpoint.exchange import Exchanges, Reply

_NOT_RELAYED = frozenset(
    {"host", "connection", "content-length", "accept-encoding", URL_HEADER, SCOPE_HEADER}
)


class Endpoint(Protocol):
    address: tuple[str, int]
    secret: str
    providers: dict[str, str]
    scopes: dict[str, Scope]


def handle(connection: socket.socket, endpoint: Endpoint, exchanges: Exchanges) -> None:
    with connection, suppress(ConnectionError):
        _Handler(connection, endpoint, exchanges)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, endpoint: Endpoint, exchanges: Exchanges) -> None:
        self._endpoint, self._exchanges = endpoint, exchanges
        super().__init__(connection, endpoint.address, None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length") or 0))
        try:
            reply = self._reply(body)
        except Exception as error:  # As an HTTP error, it would pass for the agent's own failure.
            traceback.print_exc()
            self._exchanges.session.report(error=f"The model endpoint failed: {error!r}.")
            reply = Reply(500, b"{}")
        self.send_response(reply.status)
        self.send_header("content-type", reply.content_type)
        self.send_header("content-length", str(len(reply.body)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_PUT = do_DELETE = do_PATCH = do_POST

    def _reply(self, body: bytes) -> Reply:
        _, secret, provider, rest = [*self.path.split("/", 3), "", "", ""][:4]
        if secret != self._endpoint.secret:
            return Reply(404, b"{}")
        url = self.headers.get(URL_HEADER) or f"{self._endpoint.providers[provider]}/{rest}"
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _NOT_RELAYED}
        if "accept-encoding" in self.headers.get("authorization", ""):  # Amazon's signature has it.
            headers["accept-encoding"] = self.headers["accept-encoding"]
        parent = self._endpoint.scopes.get(self.headers.get(SCOPE_HEADER, ""))
        return self._exchanges.answer(parent, url, headers, body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
