"""Changes to the agent's HTTP and model clients, for what an HTTP answer alone cannot do."""

import functools
import inspect
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from steptrace.patching import Patch
from steptrace_replay.worker.guard import lifted

URL_HEADER, SCOPE_HEADER = "x-steptrace-url", "x-steptrace-scope"
RAISE_HEADER = "x-steptrace-raise"
"""On an answer that stands for none: ``timeout`` or ``connection``, then the quoted message."""

_CLIENTS = ("bedrock._client", "aws._client", "vertex._client", "google_cloud._client")
_CLOUD_MODULES = (
    "openai.lib.azure",
    *(
        f"anthropic.{package}.{module}"
        for package in ("lib", "_cloud_clients")
        for module in (*_CLIENTS, "bedrock._mantle", "foundry")
    ),
)
# The methods that look credentials up, and what each gives when no provider will be asked.
_LOOK_UPS = {
    "_prepare_request": None,
    "_ensure_access_token": "replay",
    "_get_azure_ad_token": "replay",
}


class Clients:
    """``lead`` sends a request to the endpoint, and returns the address that it stands for."""

    def __init__(self, lead: Callable[[Any, Any], str | None], *, live: bool) -> None:
        self._lead, self._live = lead, live
        self._unanswered: dict[tuple[str, bytes], str] = {}
        """A recorded failure was the end of the client's own retries, so they all get it."""

    def patches(self) -> dict[str, Patch]:
        patches: dict[str, Patch] = dict.fromkeys(("httpx", "httpx2"), self._intercept)
        patches |= dict.fromkeys(("openai._base_client", "anthropic._base_client"), self._hurry)
        return patches | dict.fromkeys(_CLOUD_MODULES, self._stand_in_for_credentials)

    def _intercept(self, httpx: Any) -> None:
        send, send_async = httpx.Client.send, httpx.AsyncClient.send

        def before(request: Any) -> str | None:
            if (url := self._lead(httpx, request)) and self._unanswered:
                failure = self._unanswered.pop(_key(url, request), None)
                if failure and request.headers.get("x-stainless-retry-count", "0") != "0":
                    raise error(url, request, failure)
            return url

        def after(url: str | None, request: Any, response: Any) -> Any:
            if url is None:
                return None
            request.url = httpx.URL(url)  # Clients quote it in their errors.
            failure = response.headers.get(RAISE_HEADER)
            return failure and error(url, request, failure)

        def error(url: str, request: Any, failure: str) -> Any:
            self._unanswered[_key(url, request)] = failure
            kind, _, said = failure.partition(" ")
            raised = httpx.ReadTimeout if kind == "timeout" else httpx.ConnectError
            reason = unquote(said).rpartition(" failed: ")[2]
            return raised(reason, request=httpx.Request(request.method, url))

        @functools.wraps(send)
        def send_led(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            url = before(request)
            response = send(client, request, *args, **kwargs)
            if failure := after(url, request, response):
                response.close()
                raise failure
            return response

        @functools.wraps(send_async)
        async def send_led_async(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            url = before(request)
            response = await send_async(client, request, *args, **kwargs)
            if failure := after(url, request, response):
                await response.aclose()
                raise failure
            return response

        httpx.Client.send, httpx.AsyncClient.send = send_led, send_led_async

    def _hurry(self, module: Any) -> None:
        """There is no point in backing off from a recording."""
        if wait := getattr(module.BaseClient, "_calculate_retry_timeout", None):
            module.BaseClient._calculate_retry_timeout = lambda *args, **kwargs: (
                wait(*args, **kwargs) if self._live and not self._unanswered else 0.0
            )

    def _stand_in_for_credentials(self, module: Any) -> None:
        """A look-up may ask a metadata service or start a program, which the guard refuses."""
        for client in list(vars(module).values()):
            if isinstance(client, type) and client.__module__ == module.__name__:
                for name in _LOOK_UPS.keys() & vars(client).keys():
                    setattr(client, name, self._look_up(vars(client)[name], _LOOK_UPS[name]))

    def _look_up(self, method: Any, stand_in: str | None) -> Any:
        def look_up(*args: Any, **kwargs: Any) -> Any:
            if not self._live:
                return stand_in
            with lifted():
                return method(*args, **kwargs)

        async def look_up_async(*args: Any, **kwargs: Any) -> Any:
            if not self._live:
                return stand_in
            with lifted():
                return await method(*args, **kwargs)

        return look_up_async if inspect.iscoroutinefunction(method) else look_up


def _key(url: str, request: Any) -> tuple[str, bytes]:
    return url, getattr(request, "_content", b"")
