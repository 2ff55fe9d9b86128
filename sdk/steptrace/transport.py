"""Requests to a collector, over the standard library's HTTP client."""

import http.client
import ipaddress
import json
import os
import urllib.parse
import urllib.request
from typing import Protocol

from steptrace.guard import warn_once

DEFAULT_URL = "http://127.0.0.1:4318"
_TIMEOUT_S = 30.0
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
            request = urllib.request.Request(self.url + path, body, headers)
            with _opener(self.url).open(request, timeout=_TIMEOUT_S) as response:
                status, answer = response.status, response.read()
                wait = response.headers.get("Retry-After", "")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UnreachableError(f"cannot reach {self.url} ({error})") from error
        if status in _TRY_AGAIN:
            wait_s = float(wait) if wait.isdecimal() else 0.0
            raise UnreachableError(f"{self.url} answered {status}", wait_s)
        return status, answer


def _opener(url: str) -> urllib.request.OpenerDirector:
    """It follows no redirect, which would hand the token on, and opens no ``file:`` URL."""
    opener = urllib.request.OpenerDirector()
    parts = urllib.parse.urlsplit(url)
    if not _is_loopback(parts.hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    if parts.scheme == "https":
        opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
