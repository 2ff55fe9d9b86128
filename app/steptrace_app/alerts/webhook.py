"""Posting to a webhook. Its address is often its password, so no error or log line holds it."""

import http.client
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import dumps
from steptrace_app.access.loopback import is_loopback

_TIMEOUT_S = 10


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST becomes a GET, which would succeed and deliver nothing."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Webhook:
    """On urllib, because httpx logs the address of every request."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or parts.username or not url.isascii() or len(url.split()) != 1:
            raise BadInputError(
                "the alerts' webhook is not an address like https://hooks.example.com/abc, with "
                "no spaces, user name or unescaped characters; correct alerts.webhook or "
                "STEPTRACE_WEBHOOK"
            )
        self._url = url
        proxies = urllib.request.ProxyHandler({} if is_loopback(parts.hostname or "") else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)

    def post(self, message: dict[str, Any]) -> str | None:
        """Returns what went wrong, if anything did."""
        headers = {"Content-Type": "application/json", "User-Agent": "steptrace"}
        request = urllib.request.Request(self._url, dumps(message), headers)
        try:
            self._opener.open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            return f"the webhook answered {error.code}"
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            return f"the webhook could not be reached ({type(cause).__name__})"
        return None
