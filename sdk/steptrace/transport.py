"""How encoded events reach a collector, and what its answers mean."""

import importlib
import json
import os
from types import ModuleType
from typing import Protocol

from steptrace.guard import warn_once

DEFAULT_URL = "http://127.0.0.1:4318"
_TRY_AGAIN = frozenset({408, 429, 500, 502, 503, 504})


class UnreachableError(Exception):
    """The batch was not acknowledged, and sending it again may work."""

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Transport(Protocol):
    def send(self, events: list[bytes]) -> int:
        """Deliver JSON events, and return how many were refused for good.

        Raises ``UnreachableError``. Sending an event twice is harmless.
        """


class HttpTransport:
    """Talks to ``url``, or else to whatever ``STEPTRACE_URL`` says at the time."""

    def __init__(self, url: str | None = None) -> None:
        self._url = url

    @property
    def url(self) -> str:
        url = (self._url or os.environ.get("STEPTRACE_URL") or DEFAULT_URL).strip().rstrip("/")
        return url if "://" in url else f"http://{url}"

    def send(self, events: list[bytes]) -> int:
        status, body = self.request("/v1/steps", b"[" + b",".join(events) + b"]")
        if status == 413 and len(events) > 1:
            half = len(events) // 2
            return self.send(events[:half]) + self.send(events[half:])
        try:
            rejected = json.loads(body)["rejected"] if status == 200 else None
        except (ValueError, LookupError, TypeError):
            rejected = None
        if rejected is None:
            fix = "STEPTRACE_TOKEN" if status in (401, 403) else "STEPTRACE_URL"
            text = body[:300].decode(errors="replace")
            warn_once(f"http {status}", f"{self.url} answered {status} {text!r}; check {fix}")
            return len(events)
        if rejected:
            warn_once("rejected", f"the collector rejected an event: {rejected[0]}")
        return len(rejected)

    def request(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        """POST the body, or GET without one. Raises ``UnreachableError``."""
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get("STEPTRACE_TOKEN", "").strip():
            headers["Authorization"] = f"Bearer {token}"
        try:
            status, answer, wait = _web().exchange(self.url + path, body, headers)
        except OSError as error:
            raise UnreachableError(f"cannot reach {self.url} ({error})") from error
        if status in _TRY_AGAIN:
            wait_s = float(wait) if wait.isdecimal() else 0.0
            raise UnreachableError(f"{self.url} answered {status}", wait_s)
        return status, answer


def _web() -> ModuleType:
    """Loaded on first use: the HTTP client would be a third of the SDK's import time."""
    return importlib.import_module("steptrace.web")


if hasattr(os, "register_at_fork"):
    # A child must not inherit an import that the sender thread is halfway through.
    os.register_at_fork(before=_web)
