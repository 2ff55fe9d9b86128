"""The endpoint's socket, and the two ways in which the agent's model client is led to it."""

import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steptrace.patching import after_import
from steptrace.recording.scope import Scope, enclosing
from steptrace_replay.wire.routes import route_of
from steptrace_replay.worker.endpoint.clients import SCOPE_HEADER, URL_HEADER, Clients
from steptrace_replay.worker.session import Session

_PROVIDERS = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}
_FRAMEWORKS = ("Agents/", "pydantic-ai/", "langchain")
"""These put their own name in place of the client's."""


class Endpoint:
    """Made before the agent is imported, since clients read their address when they are made."""

    def __init__(self, *, live: bool) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.address: tuple[str, int] = self._listener.getsockname()
        self.secret = os.urandom(16).hex()
        """The start of every path, so that other users of the machine cannot read a recording."""
        self.providers: dict[str, str] = {}
        """The real base URLs, by the second part of the path."""
        self.scopes: dict[str, Scope] = {}
        self._url = f"http://127.0.0.1:{self.address[1]}/{self.secret}"
        for name, default in _PROVIDERS.items():
            stated = os.environ.get(f"{name}_BASE_URL")
            self.providers[name] = (stated or default).rstrip("/")
            # In a live run, a value set here would hide the real one in the agent's .env file.
            if stated or not live:
                os.environ[f"{name}_BASE_URL"] = f"{self._url}/{name}"
            if not live:
                os.environ.setdefault(f"{name}_API_KEY", "replay")
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        if direct != "*":
            os.environ["no_proxy"] = ",".join(filter(None, [direct, "127.0.0.1"]))
        after_import(Clients(self._lead, live=live).patches())

    def _lead(self, httpx: Any, request: Any) -> str | None:
        """For clients whose address is in the code, and to learn which step sends a request."""
        url = str(request.url)
        ours = url.startswith(self._url)
        if not ours and not _is_for_a_model(request):
            return None
        if (scope := enclosing()) is not None and scope.identity:
            self.scopes[scope.identity["step_id"]] = scope
            request.headers[SCOPE_HEADER] = scope.identity["step_id"]
        if ours:
            provider, _, rest = url.removeprefix(f"{self._url}/").partition("/")
            return request.headers.get(URL_HEADER) or f"{self.providers.get(provider)}/{rest}"
        request.headers[URL_HEADER] = url
        request.url = httpx.URL(self._url)
        return url

    @contextmanager
    def serving(self, session: Session) -> Iterator[None]:
        """No thread is left afterwards, so that the process may fork."""
        with suppress(OSError):  # What an earlier run sent just before it was ended.
            while True:
                self._listener.accept()[0].close()
        wake, woken = socket.socketpair()
        thread = threading.Thread(target=self._accept, args=(session, woken), daemon=True)
        thread.start()
        try:
            yield
        finally:
            with wake, woken:
                wake.send(b".")
                thread.join()

    def _accept(self, session: Session, woken: socket.socket) -> None:
        exchanges = None
        while woken not in select.select([self._listener, woken], [], [])[0]:
            # Most replays make no request, and these imports would slow them.
            from steptrace_replay.worker.endpoint.exchange import Exchanges
            from steptrace_replay.worker.endpoint.handler import handle

            exchanges = exchanges or Exchanges(session)
            with suppress(OSError):
                connection, _ = self._listener.accept()
                connection.setblocking(True)
                arguments = connection, self, exchanges
                threading.Thread(target=handle, args=arguments, daemon=True).start()


def _is_for_a_model(request: Any) -> bool:
    """Mail and chat services have a ``/messages`` too, and nothing may be relayed to those."""
    route = route_of(request.url.path) if request.method == "POST" else None
    if route is None:
        return False
    agent = request.headers.get("user-agent", "")
    if route.kind == "chat" or "anthropic-version" in request.headers or "Anthropic" in agent:
        return True
    telling = route.model or route.kind in ("responses", "embeddings", "count_tokens")
    if telling and "x-stainless-lang" in request.headers:
        return True
    return route.kind != "messages" and ("OpenAI" in agent or agent.startswith(_FRAMEWORKS))
