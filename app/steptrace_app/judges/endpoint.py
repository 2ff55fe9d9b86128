"""One request to an OpenAI-compatible Chat Completions endpoint."""

import os
import time
from dataclasses import dataclass
from typing import Any

import httpx2

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import dumps, loads
from steptrace_analysis.settings.judges import JudgeSettings
from steptrace_analysis.wording.formats import one_line
from steptrace_app.access.loopback import is_loopback
from steptrace_app.judges.judge import Fault

_RETRY_AFTER_S = (1, 4)
_LONGEST_WAIT_S = 60
_BUSY = (429, 500, 502, 503, 529)
_TOO_LONG = (400, 413, 422)


@dataclass(frozen=True)
class Reply:
    text: str | Fault
    usage: dict[str, int] | None = None
    """Token counts as step fields: empty if they were not given, ``None`` if nothing is billed."""


class Endpoint:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        base = httpx2.URL(settings.base_url or "")
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions")
        self._limit_name = "max_tokens"

    def key(self) -> str:
        name = self._settings.api_key_env
        key = os.environ.get(name, "").strip() if name else ""
        if name and not (key and key.isascii() and key.isprintable()):
            raise BadInputError(
                "the variable that api_key_env names holds no key; set it, or remove api_key_env"
            )
        return key

    def complete(self, messages: list[dict[str, str]]) -> Reply:
        """A refusal is tried again. A timeout is not, since the call may have been billed."""
        host, key = self._url.host, self.key()
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        try:
            with httpx2.Client(
                headers=headers, timeout=self._settings.timeout_s, trust_env=not is_loopback(host)
            ) as client:
                response = self._post(client, messages)
                for wait_s in _RETRY_AFTER_S:
                    if response.status_code in _BUSY:
                        asked = response.headers.get("Retry-After", "")
                        time.sleep(
                            min(int(asked), _LONGEST_WAIT_S) if asked.isdecimal() else wait_s
                        )
                        response = self._post(client, messages)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            return Reply(Fault("NO_ANSWER", f"could not reach {host} ({error}); check base_url"))
        except httpx2.HTTPError as error:
            fix = "; raise timeout_s" if isinstance(error, httpx2.TimeoutException) else ""
            message = f"{host} gave no answer ({type(error).__name__}){fix}"
            return Reply(Fault("NO_ANSWER", message), {})
        if not response.is_success:
            said = one_line(response.text.replace(key, "[key]") if key else response.text, 300)
            fix = "; check model and context_tokens" if response.status_code in _TOO_LONG else ""
            return Reply(Fault("NO_ANSWER", f"{host} answered {response.status_code}: {said}{fix}"))
        return _read(response.content)

    def _post(self, client: httpx2.Client, messages: list[dict[str, str]]) -> httpx2.Response:
        body = {"model": self._settings.model, "messages": messages}
        limit = {self._limit_name: self._settings.answer_tokens}
        response = client.post(self._url, content=dumps(body | limit))
        # OpenAI's reasoning models refuse the older name, which is all that many servers know.
        newer = "max_completion_tokens"
        if response.status_code == 400 and newer in response.text and newer not in limit:
            self._limit_name = newer
            return self._post(client, messages)
        return response


def _read(content: bytes) -> Reply:
    usage: dict[str, int] = {}
    try:
        body = loads(content)
        usage = _usage(body.get("usage") or {})
        choice = body["choices"][0]
        text = choice["message"].get("content")
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply(
            Fault("NO_ANSWER", "the response is no chat completion; check base_url"), usage
        )
    if choice.get("finish_reason") == "length":
        return Reply(Fault("BAD_ANSWER", "the answer was cut off; raise answer_tokens"), usage)
    return Reply(text if isinstance(text, str) else "", usage)


def _usage(given: dict[str, Any]) -> dict[str, int]:
    counts = {
        "input_tokens": given.get("prompt_tokens"),
        "output_tokens": given.get("completion_tokens"),
        "cached_input_tokens": (given.get("prompt_tokens_details") or {}).get("cached_tokens"),
    }
    known = {name: n for name, n in counts.items() if type(n) is int and 0 <= n < 2**31}
    return known if known.get("input_tokens") and "output_tokens" in known else {}
