"""The endpoint's socket, and the two ways in which the agent's model client is led to it."""

import functools
import os
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steptrace.scope import Scope, enclosing
from steptrace_replay.patching import after_import
from steptrace_replay.session import Session

URL_HEADER, SCOPE_HEADER = "x-steptrace-url", "x-steptrace-scope"
_PROVIDERS = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}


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
        after_import(dict.fromkeys(("httpx", "httpx2"), self._redirect))

    def _redirect(self, httpx: Any) -> None:
        """For clients whose address is in the code, and to learn which step sends a request."""

        def lead(request: Any) -> None:
            ours = str(request.url).startswith(self._url)
            if not ours and not _is_for_a_model(request):
                return
            if (scope := enclosing()) is not None and scope.identity:
                self.scopes[scope.identity["step_id"]] = scope
                request.headers[SCOPE_HEADER] = scope.identity["step_id"]
            if not ours:
                request.headers[URL_HEADER] = str(request.url)
                request.url = httpx.URL(self._url)

        for client in (httpx.Client, httpx.AsyncClient):
            client.send = _leading(client.send, lead)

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
        while woken not in select.select([self._listener, woken], [], [])[0]:
            # Most replays make no request, and these imports would slow them.
            from steptrace_replay.endpoint.handler import handle

            with suppress(OSError):
                connection, _ = self._listener.accept()
                connection.setblocking(True)
                arguments = connection, self, session
                threading.Thread(target=handle, args=arguments, daemon=True).start()


def _leading(send: Any, lead: Any) -> Any:
    @functools.wraps(send)
    def send_led(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        lead(request)
        return send(client, request, *args, **kwargs)

    return send_led


def _is_for_a_model(request: Any) -> bool:
    """Mail and chat services have a ``/messages`` too, and nothing may be relayed to those."""
    path, agent = request.url.path, request.headers.get("user-agent", "")
    return request.method == "POST" and (
        path.endswith("/chat/completions")
        or (path.endswith("/messages") and "anthropic-version" in request.headers)
        or (
            path.endswith("/responses")
            and ("x-stainless-lang" in request.headers or "OpenAI" in agent)
        )
    )
