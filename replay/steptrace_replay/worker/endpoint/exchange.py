"""One request to a model: answered from the source or relayed to the provider, and recorded."""

import gzip
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

from steptrace.event import Step, notes
from steptrace.event.facts import has_failed
from steptrace.event.notes import SIDE_CALL
from steptrace.event.usage import read_usage
from steptrace.hashing import args_hash
from steptrace.recording.calls import Call
from steptrace.recording.scope import Scope
from steptrace_analysis.jsontext import dumps, loads, parse_if_json
from steptrace_analysis.messages import normalise_messages
from steptrace_analysis.messages.streams import gather
from steptrace_analysis.wording.formats import one_line
from steptrace_replay.contract import advice
from steptrace_replay.contract.plan import is_live
from steptrace_replay.recorded import side_calls
from steptrace_replay.recorded.answers import Ask, Miss
from steptrace_replay.recorded.fidelity import doubts
from steptrace_replay.recorded.prompts import describe_tools
from steptrace_replay.wire import chat, messages, responses, streams
from steptrace_replay.wire.failures import HTTP_ERROR, Failure, failure_of, why_incomplete
from steptrace_replay.wire.routes import Route, route_of
from steptrace_replay.wire.turn import new_id, turn_of
from steptrace_replay.worker.endpoint.clients import RAISE_HEADER
from steptrace_replay.worker.endpoint.histories import Histories
from steptrace_replay.worker.guard import lifted
from steptrace_replay.worker.session import Session

_PROTOCOLS = {"chat": chat, "responses": responses, "messages": messages}
_NAME = "the model"
_PROVIDER_TIMEOUT_S = 600


@dataclass
class Reply:
    status: int
    body: bytes
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=lambda: {"x-should-retry": "false"})
    """A recorded error is what was left after the client's own retries."""
    failure: Failure | None = None


class Exchanges:
    """The provider, as one run sees it."""

    def __init__(self, session: Session) -> None:
        self.session, self._live = session, is_live(session.job["plan"])
        self._histories = Histories()
        self._side_calls = side_calls.SideCalls(session.job["steps"])

    def answer(
        self, parent: Scope | None, url: str, headers: Mapping[str, str], body: bytes
    ) -> Reply:
        """``url`` is where the agent meant the request to go."""
        path = urlsplit(url).path
        route, request = route_of(path), None
        with suppress(ValueError):
            request = loads(body)
        if not route or not isinstance(request, dict) or not _names_a_model(route, request):
            self.session.blocked(
                f"The agent sent {path} to the model's provider, which a replay neither answers "
                "nor passes on. Put @steptrace.tool on the function."
            )
        sent = Request(url, body, dict(headers))
        if route.kind not in _PROTOCOLS:
            return self._side_call(route.kind, parent, request, sent)
        return self._turn(route, parent, {"model": route.model or ""} | request, sent)

    def _turn(
        self, route: Route, parent: Scope | None, request: dict[str, Any], sent: Request
    ) -> Reply:
        session, protocol = self.session, _PROTOCOLS[route.kind]
        asked = self._histories.shown(request)
        asked |= {"tools": request.get("tools") or [], "model": request["model"]}
        asked["tool_choice"] = request.get("tool_choice")
        scope = _open_step(session, parent)
        scope.record(input=asked["messages"], request_model=request["model"])
        scope.record(candidates=list(describe_tools(asked["tools"])) or None)
        step = session.take(Ask("model", _NAME, asked, args_hash(asked), "endpoint"), scope)
        if step is not None:
            scope.record(**{name: step.get(name) for name in ("error_type", "response_id")})
            for doubt in doubts(step, route.kind, request):
                session.report(doubt=doubt)
            reply = _recorded(route, step, request)
        elif not self._live:
            session.miss(_NAME, Miss("no_answer", "but there is no recorded answer"), scope)
        elif request.get("mcp_servers") or any(t.get("type") == "mcp" for t in asked["tools"]):
            reason = "with an MCP server, whose tools the provider would run for real"
            session.miss(_NAME, Miss("blocked", reason), scope)
        elif request.get("conversation") and asked.get("continues", "") not in self._histories:
            reason = "in a conversation from before this run, to which the provider would add"
            session.miss(_NAME, Miss("blocked", reason), scope)
        else:
            reply = self._relay(sent)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            if reply.status < 400:
                events = streams.events_in(reply.body, reply.content_type)
                answer = loads(reply.body) if events is None else gather(events)
                scope.record(**read_usage(events or answer) if step is None else {})
                said = normalise_messages(answer) or [{"role": "assistant"}]
                scope.record(output=said)
                if protocol is responses:
                    scope.record(response_id=answer["id"])
                    self._histories.add(request, answer["id"], said)
        if reply.status < 400 and "output" not in scope.pending:
            reason = "and got an answer that replay cannot read, so it may ask for a real tool"
            session.miss(_NAME, Miss("no_answer", reason), scope)
        _send(scope, reply)
        return reply

    def _side_call(
        self, kind: str, parent: Scope | None, request: dict[str, Any], sent: Request
    ) -> Reply:
        session, name = self.session, side_calls.NAMES[kind]
        session.asked = True
        step = None if self._live else self._side_calls.take(kind, request)
        if self._live:
            reply = self._relay(sent)
        elif step is not None and has_failed(step):
            reply = _failed(failure_of(step))
        elif step is not None:
            reply = Reply(200, dumps(side_calls.answer_of(step)))
        elif kind == "conversations":  # Its id is all that the agent needs.
            reply = Reply(200, dumps({"id": new_id("conv"), "object": "conversation"}))
        else:
            session.blocked(
                f"The agent asked its provider for {name} that the recording does not hold. "
                f"{side_calls.FIX} Or {advice.LIVE_MODEL}."
            )
        answer = parse_if_json(reply.body.decode(errors="replace")) if reply.status < 400 else None
        if kind == "conversations" and isinstance(answer, dict):
            self._histories.open(str(answer.get("id")), request.get("items"))
        if not any(not call.closed for call in session.running_calls):  # Or that is the record.
            scope = _open_step(session, parent)
            scope.record(
                name=kind, input=request, output=answer, request_model=request.get("model")
            )
            scope.pending.setdefault("attributes", {})[SIDE_CALL] = kind
            scope.record(**read_usage(answer) if self._live and kind == "embeddings" else {})
            scope.record(replayed=kind != "embeddings" or not self._live or None)
            if step is not None and scope.identity:
                session.report(pairs={scope.identity["step_id"]: step["step_id"]})
            _send(scope, reply)
        return reply

    def _relay(self, request: Request) -> Reply:
        """The whole answer is read first, so that its step is recorded before the agent acts."""
        url = request.full_url
        with self.session.asking_provider(url), lifted():
            try:
                try:
                    answer = urlopen(request, timeout=_PROVIDER_TIMEOUT_S)
                except HTTPError as refusal:
                    answer = refusal
                with answer:
                    body, kind = (
                        answer.read(),
                        answer.headers.get("content-type", "application/json"),
                    )
                if answer.headers.get("content-encoding") == "gzip":
                    body = gzip.decompress(body)
            except (OSError, ValueError) as error:
                said = f"{urlsplit(url).hostname} could not be reached: {error}"
                return _failed(
                    Failure(502, {"type": "error", "error": {"type": "api_error", "message": said}})
                )
        reply = Reply(answer.status, body, kind, {})
        if answer.status >= 400:
            reply.failure = Failure(
                answer.status, parse_if_json(body.decode(errors="replace")), attempt=True
            )
        return reply


def _names_a_model(route: Route, request: dict[str, Any]) -> bool:
    """A stored prompt brings its own model, and a request that is no turn may need none."""
    return route.kind not in _PROTOCOLS or bool(route.model or request.keys() & {"model", "prompt"})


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


def _recorded(route: Route, step: Step, request: dict[str, Any]) -> Reply:
    protocol, turn = _PROTOCOLS[route.kind], turn_of(step, request["model"])
    if reason := why_incomplete(step):
        turn = replace(turn, finish_reason=reason)
    elif has_failed(step):
        return _failed(failure_of(step))
    whole = protocol.response(turn, request)
    if route.framed:
        return Reply(200, streams.as_frames(protocol.events(whole, request)), streams.FRAMED)
    if not request.get("stream"):
        return Reply(200, dumps(whole))
    ending = b"data: [DONE]\n\n" if protocol is chat else b""
    return Reply(200, streams.as_sse(protocol.events(whole, request)) + ending, streams.SSE)


def _failed(failure: Failure) -> Reply:
    body = failure.body.encode() if isinstance(failure.body, str) else dumps(failure.body)
    reply = Reply(failure.status, body, failure=failure)
    if failure.transport:
        said = quote(failure.body["error"]["message"][:1000], errors="replace")
        reply.headers[RAISE_HEADER] = f"{failure.transport} {said}"
    elif failure.attempt:
        reply.headers.clear()
    return reply


def _send(scope: Scope, reply: Reply) -> None:
    if not scope.identity:
        return
    if failure := reply.failure:
        said = one_line(reply.body.decode(errors="replace"), 1000)
        code = {} if failure.transport else {"error_code": str(reply.status)}
        scope.pending = code | {"error_message": said} | scope.pending
        kept = {"status_code": failure.status, "body": failure.body}
        kept |= {"transport": failure.transport, "attempt": failure.attempt}
        scope.pending.setdefault("attributes", {})[HTTP_ERROR] = kept
    scope.record(latency_ms=scope.elapsed_ms())
    scope.send()
