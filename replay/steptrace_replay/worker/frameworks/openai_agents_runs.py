"""OpenAI Agents SDK: a session in memory, seeded from the recording, and answers to approvals."""

import copy
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from steptrace_analysis.jsontext import as_text
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_replay.worker.pauses import Question, refusal_in
from steptrace_replay.worker.session import active

_KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation_id", "auto_previous_response_id")


class _Session:
    """The SDK's ``Session`` protocol."""

    def __init__(self, real: Any, history: Sequence[Message]) -> None:
        self.session_id = getattr(real, "session_id", "replay")
        self.session_settings = getattr(real, "session_settings", None)
        self._items = list(_items(history))

    async def get_items(self, limit: int | None = None) -> list[Any]:
        return copy.deepcopy(self._items if limit is None else self._items[::-1][:limit][::-1])

    async def add_items(self, items: list[Any]) -> None:
        self._items += copy.deepcopy(items)

    async def pop_item(self) -> Any:
        return self._items.pop() if self._items else None

    async def clear_session(self) -> None:
        self._items.clear()


_sessions: dict[str, _Session] = {}


def patch(module: Any) -> None:
    if not hasattr(module, "Runner"):  # The agent has a package of its own called `agents`.
        return
    for name in ("run", "run_sync", "run_streamed"):
        setattr(module.Runner, name, classmethod(_seeded(getattr(module.Runner, name).__func__)))


def _seeded(run: Any) -> Any:
    def begin(given: Any, options: dict[str, Any]) -> None:
        if not isinstance(given, str | list):
            _answer(given)
        if session := _session_for(given, options):
            options["session"] = session

    def watched(runner: Any, agent: Any, result: Any, options: dict[str, Any]) -> Any:
        resume = runner.run_sync if run.__name__ == "run_sync" else runner.run
        kept = {name: value for name, value in options.items() if name != "context"}
        active().pauses.watch(
            id(result),
            lambda: [
                Question(item.call_id, item.name) for item in getattr(result, "interruptions", ())
            ],
            lambda: resume(agent, result.to_state(), **kept),
        )
        return result

    def now(runner: Any, starting_agent: Any, input: Any, *args: Any, **options: Any) -> Any:
        begin(input, options)
        result = run(runner, starting_agent, input, *args, **options)
        return watched(runner, starting_agent, result, options)

    async def awaited(runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        begin(input, options)
        result = await run(runner, starting_agent, input, **options)
        return watched(runner, starting_agent, result, options)

    return functools.wraps(run)(awaited if inspect.iscoroutinefunction(run) else now)


def _session_for(given: Any, options: dict[str, Any]) -> _Session | None:
    """``None`` leaves the run as it is: the recording says nothing of its history."""
    if isinstance(given, list) and len(messages := normalise_messages(given) or []) == 1:
        given = messages[0].get("content")
    history = active().history_before(given) if isinstance(given, str) else None
    if (real := options.get("session")) is None:
        is_kept = any(map(options.get, _KEPT_BY_THE_PROVIDER))
        return _Session(None, history) if history and not is_kept else None
    if isinstance(real, _Session):
        return None
    if real.session_id not in _sessions and (history is not None or active().history):
        _sessions[real.session_id] = _Session(real, active().history)
    return _sessions.get(real.session_id)


def _items(history: Sequence[Message]) -> Iterator[dict[str, Any]]:
    for message in history:
        text = message.get("content", "")
        if message["role"] == "tool":
            call_id = message.get("tool_call_id")
            yield {"type": "function_call_output", "call_id": call_id, "output": text}
        elif text:
            yield {"role": message["role"], "content": text}
        for call in message.get("tool_calls", ()):
            made = {"name": call["name"], "arguments": as_text(call.get("arguments", {}))}
            yield {"type": "function_call", "call_id": call.get("id"), **made}


def _answer(state: Any) -> None:
    waiting = {item.call_id: item for item in state.get_interruptions()}
    for call_id, pause in active().pauses.answers(waiting).items():
        if (refusal := refusal_in(pause)) is None:
            state.approve(waiting[call_id])
        else:
            state.reject(waiting[call_id], rejection_message=refusal or None)
