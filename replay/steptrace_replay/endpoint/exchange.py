"""One request to a model: answered from the source or relayed to the provider, and recorded."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from steptrace import notes
from steptrace.calls import Call
from steptrace.event import Step, has_failed
from steptrace.hashing import args_hash
from steptrace.scope import Scope
from steptrace.usage import read_usage
from steptrace_analysis.formats import one_line
from steptrace_analysis.jsontext import dumps, loads
from steptrace_analysis.messages import normalise_messages
from steptrace_replay.answers import Ask, Miss
from steptrace_replay.endpoint import chat, messages, responses
from steptrace_replay.endpoint.turn import Event, turn_of
from steptrace_replay.guard import lifted
from steptrace_replay.plan import is_live
from steptrace_replay.prompts import describe_tools
from steptrace_replay.session import Session

_PROTOCOLS = {"/chat/completions": chat, "/responses": responses, "/messages": messages}
_READ_ONLY = ("/embeddings", "/count_tokens", "/input_tokens", "/moderations")
_NAME = "the model"
_PROVIDER_TIMEOUT_S = 600


@dataclass
class Reply:
    status: int
    body: bytes
    content_type: str = "application/json"
    may_retry: bool = False
    """A recorded error is what was left after the client's own retries."""


def exchange(
    session: Session, parent: Scope | None, url: str, headers: Mapping[str, str], body: bytes
) -> Reply:
    """``url`` is where the agent meant the request to go."""
    path, live = urlsplit(url).path.rstrip("/"), is_live(session.job["plan"])
    protocol = next((found for end, found in _PROTOCOLS.items() if path.endswith(end)), None)
    request = None
    with suppress(ValueError):
        request = loads(body)
    if live and path.endswith(_READ_ONLY):
        return _relay(url, headers, body)
    if protocol is None or not isinstance(request, dict) or "model" not in request:
        session.blocked(
            f"The agent sent {path} to the model's provider, which a replay neither answers nor "
            "passes on. Put @steptrace.tool on the function."
        )
    shown = normalise_messages(request) or []
    asked = {"messages": shown, "tools": request.get("tools") or [], "model": request["model"]}
    asked["tool_choice"] = request.get("tool_choice")
    scope = _open_step(session, parent)
    scope.record(input=shown, request_model=request["model"])
    scope.record(candidates=list(describe_tools(asked["tools"])) or None)
    step = session.take(Ask("model", _NAME, asked, args_hash(asked), "endpoint"), scope)
    if step is not None:
        scope.record(**{name: step.get(name) for name in ("error_type", "response_id")})
        reply = _failure(step) if has_failed(step) else _recorded(protocol, step, request)
    elif not live:
        session.miss(_NAME, Miss("no_answer", "but there is no recorded answer"), scope)
    elif request.get("mcp_servers") or any(tool.get("type") == "mcp" for tool in asked["tools"]):
        reason = "with an MCP server, whose tools the provider would run for real"
        session.miss(_NAME, Miss("blocked", reason), scope)
    else:
        with session.asking_provider(url):
            reply = _relay(url, headers, body)
    _record(scope, protocol, reply, with_usage=step is None)
    return reply


def _open_step(session: Session, parent: Scope | None) -> Scope:
    running = [c for c in session.running_calls if c.target.hook == "model" and not c.closed]
    parent = parent or (running[-1] if running else session.fallback)
    scope = Scope()
    if parent is None or not parent.identity:
        return scope
    if isinstance(parent, Call) and parent.target.hook == "model":
        # The request is the model call. The function around it must not count as another.
        parent.identity["kind"] = "span"
        parent.pending.pop("hook", None)
    scope.open_under("model", parent)
    scope.pending.get("attributes", {}).pop(notes.PARALLEL, None)
    scope.pending.get("attributes", {}).pop(notes.INSIDE_CALL, None)
    return scope


def _recorded(protocol: Any, step: Step, request: dict[str, Any]) -> Reply:
    turn = turn_of(step, request["model"])
    if not request.get("stream"):
        return Reply(200, dumps(protocol.response(turn)))
    lines = [
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: "
        + dumps(event)
        for event in protocol.events(turn, request)
    ]
    lines += [b"data: [DONE]"] if protocol is chat else []
    return Reply(200, b"\n\n".join(lines) + b"\n\n", "text/event-stream")


def _failure(step: Step) -> Reply:
    code = step.get("error_code", "")
    status = 504 if "Timeout" in step.get("error_type", "") else 500
    if code.isdecimal() and 400 <= int(code) < 600:
        status = int(code)
    return _error(status, step.get("error_message", "The model call failed."), code or None)


def _error(status: int, message: str, code: str | None = None) -> Reply:
    error = {"type": "api_error", "message": message, "code": code}
    return Reply(status, dumps({"type": "error", "error": error}))


def _relay(url: str, headers: Mapping[str, str], body: bytes) -> Reply:
    """The whole answer is read first, so that its step is recorded before the agent acts on it."""
    with lifted():
        try:
            try:
                answer = urlopen(Request(url, body, dict(headers)), timeout=_PROVIDER_TIMEOUT_S)
            except HTTPError as refusal:
                answer = refusal
            with answer:
                kind = answer.headers.get("content-type", "application/json")
                return Reply(answer.status, answer.read(), kind, may_retry=True)
        except (OSError, ValueError) as error:
            return _error(502, f"{urlsplit(url).hostname} could not be reached: {error}")


def _record(scope: Scope, protocol: Any, reply: Reply, *, with_usage: bool) -> None:
    if not scope.identity:
        return
    if reply.status >= 400:
        said = one_line(reply.body.decode(errors="replace"), 1000)
        scope.pending = {"error_code": str(reply.status), "error_message": said} | scope.pending
    else:
        # An answer that this cannot read still goes to the agent, whose client may know better.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            streamed = "event-stream" in reply.content_type
            answer = _events_in(reply.body) if streamed else loads(reply.body)
            scope.record(**read_usage(answer) if with_usage else {})
            scope.record(output=normalise_messages(protocol.gather(answer) if streamed else answer))
    scope.record(latency_ms=scope.elapsed_ms())
    scope.send()


def _events_in(body: bytes) -> list[Event]:
    data = (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:"))
    return [loads(text) for text in data if text.startswith(b"{")]
