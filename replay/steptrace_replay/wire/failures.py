"""A recorded failure of a model call, as what makes the agent's client raise it again."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import note
from steptrace_analysis.jsontext import parse_if_json
from steptrace_replay.recorded.prompts import value_in

HTTP_ERROR = "steptrace.http_error"
"""On a replay's own step: the fields of its ``Failure``, the status as ``status_code``."""

# For each status, the error's type at Anthropic and the classes that clients raise.
_STATUSES = {
    400: (
        "invalid_request_error",
        "BadRequest|InvalidRequest|ContextWindow|ContextOverflow|context_length",
    ),
    401: ("authentication_error", "Authentication"),
    402: ("billing_error", "PaymentRequired"),
    403: ("permission_error", "PermissionDenied"),
    404: ("not_found_error", "NotFound"),
    409: ("conflict_error", "Conflict"),
    413: ("request_too_large", "TooLarge"),
    422: ("unprocessable_error", "UnprocessableEntity"),
    429: ("rate_limit_error", "RateLimit|rate_limit|insufficient_quota"),
    500: ("api_error", "InternalServer"),
    503: ("unavailable_error", "ServiceUnavailable"),
    504: ("timeout_error", "GatewayTimeout"),
    529: ("overloaded_error", "Overloaded"),
}
# OpenAI's client puts only the message in an exception's text, and spans record only that.
_CODES = {
    "context_length_exceeded": "maximum context length|exceeds the context window",
    "insufficient_quota": "exceeded your current quota",
    "rate_limit_exceeded": "Rate limit reached|Request too large for",
    "invalid_api_key": "Incorrect API key",
    "model_not_found": "model .* does not exist",
    "content_filter": "content management policy",
}
_FORMS = (
    re.compile(r"(?:\w+: )?Error code: (?P<status>[45]\d\d)(?: - (?P<said>.*))?", re.S),
    re.compile(r"(?:\w+: )?status_code: (?P<status>[45]\d\d), .*?body: (?P<said>.*)", re.S),
    re.compile(
        r"(?:\w+: )?(?P<status>[45]\d\d) (?P<said>.*) \(path: .*?(?:type: (?P<type>\w+).*)?\)", re.S
    ),
)
_WRAPPED = re.compile(r"Error (?:getting|streaming) response: (\{.*\})", re.S)
_INCOMPLETE = re.compile(r"response\.incomplete.*reason='(\w+)'", re.S)
_TIMEOUT = re.compile(r"time(d )?out", re.I)
_CONNECTION = re.compile(r"connect|RemoteProtocolError|ReadError", re.I)


@dataclass(frozen=True)
class Failure:
    status: int
    body: Any
    transport: str | None = None
    """``timeout`` or ``connection``, when no HTTP answer came."""
    attempt: bool = False
    """Whether it was one attempt, and not what was left after the client's own retries."""


def why_incomplete(step: Step) -> str | None:
    """The Agents SDK records an answer that was cut short only as the error that it raised."""
    found = _INCOMPLETE.search(step.get("error_message", ""))
    return found[1] if found else None


def failure_of(step: Step) -> Failure:
    match note(step, HTTP_ERROR) or _langchain_response(step):
        case {"status_code": int(stated), "body": body} as kept:
            return Failure(stated, body, kept.get("transport"), kept.get("attempt") is True)
    said, code = step.get("error_message", "The model call failed"), step.get("error_code", "")
    if (wrapped := _WRAPPED.fullmatch(said)) and isinstance(inner := value_in(wrapped[1]), dict):
        said = str(inner.get("error", said))
    found = next(filter(None, (form.fullmatch(said) for form in _FORMS)), None)
    parts = found.groupdict() if found else {"said": said}
    names = f"{step.get('error_type', '')} {code}"
    status = _status(names, parts.get("status"), note(step, "http.response.status_code"), code)
    if not status:
        for transport, sign in (("timeout", _TIMEOUT), ("connection", _CONNECTION)):
            if sign.search(f"{names} {said[:100]}"):
                return Failure(504, {"error": {"message": said}}, transport)
    status, said = status or 500, parts["said"] or ""
    if isinstance(body := value_in(said), dict):
        return Failure(status, body if "error" in body else {"error": body})
    kind = parts.get("type") or (code if code.endswith("_error") else None)
    if kind or not code or code.isdecimal():
        code = next((name for name, sign in _CODES.items() if re.search(sign, said)), "")
    kind = kind or _STATUSES.get(status, _STATUSES[500])[0]
    error = {"type": kind, "message": said, "param": None, "code": code or None}
    return Failure(status, {"type": "error", "error": error})


def _status(names: str, *stated: Any) -> int | None:
    for value in map(str, stated):
        if value.isdecimal() and 400 <= int(value) < 600:
            return int(value)
    known = (
        s for s, (kind, classes) in _STATUSES.items() if re.search(rf"\b{kind}|{classes}", names)
    )
    return next(known, None)


def _langchain_response(step: Step) -> Any:
    """LangChain passes the HTTP answer on as the metadata of an empty message."""
    with suppress(LookupError, TypeError):
        result = parse_if_json(note(step, "output.value"))
        return result["generations"][0][0]["message"]["kwargs"]["response_metadata"]
    return None
