"""What a conversation held before the turn that a task records."""

from collections.abc import Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator, hook_of, note
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_replay.recorded.prompts import essence
from steptrace_replay.recorded.steps import own_steps


def history_of(steps: Sequence[Step], said: Any) -> list[Message]:
    """The messages before the user's new one, without the system prompt.

    The first model call may be a router's or a guardrail's, which sees the new message alone.
    """
    shown = (prompt_of(step) for step in own_steps(steps) if hook_of(step) == "model")
    return next(filter(None, (before(prompt, said) for prompt in shown)), [])


def prompt_of(turn: Step) -> list[Message]:
    whole = "input" not in turn.get("truncated", {})
    messages = normalise_messages(turn.get("input")) if whole else None
    return [message for message in messages or () if message["role"] != "system"]


def before(prompt: Sequence[Message], said: Any) -> list[Message] | None:
    """``None`` if the prompt lacks that message. An agent may have put it in a template."""
    texts = said.values() if isinstance(said, dict) else [said]
    wanted = [text.strip() for text in texts if isinstance(text, str) and text.strip()]
    users = {n: m.get("content", "").strip() for n, m in enumerate(prompt) if m["role"] == "user"}
    places = [n for n, text in users.items() if text in wanted] or [
        n for n, text in users.items() if wanted and max(wanted, key=len) in text
    ]
    return list(prompt[: places[-1]]) if places else None


def history_as_sent(steps: Sequence[Step], said: Any) -> list[Any]:
    """The same messages in the format of the model's provider, which is how a loop keeps them."""
    for turn in own_steps(steps):
        if hook_of(turn) == "model" and (history := before(prompt_of(turn), said)):
            request = turn["input"] if by_decorator(turn) else note(turn, "input.value")
            if (sent := _start_of(parse_if_json(request), history)) is not None:
                return sent
            is_anthropic = "anthropic" in turn.get("provider", "")
            return (_in_anthropic_format if is_anthropic else in_chat_format)(history)
    return []


def _start_of(request: Any, history: Sequence[Message]) -> list[Any] | None:
    """The request's own items, if they are those of a provider and hold just that history."""
    items = request.get("messages", request.get("input")) if isinstance(request, dict) else request
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    items = [item for item in items if item.get("role") not in ("system", "developer")]
    for place in reversed(range(len(items))):
        if items[place].get("role") == "user":
            start = essence(normalise_messages(items[:place]) or ())
            if start == essence(history):
                return items[:place]
    return None


def in_chat_format(history: Sequence[Message]) -> list[Any]:
    messages: list[dict[str, Any]] = []
    for message in history:
        messages.append({"role": message["role"], "content": message.get("content", "")})
        if "tool_call_id" in message:
            messages[-1]["tool_call_id"] = message["tool_call_id"]
        for call in message.get("tool_calls", ()):
            function = {"name": call["name"], "arguments": as_text(call.get("arguments", {}))}
            made = {"id": call.get("id"), "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(made)
    return messages


def _in_anthropic_format(history: Sequence[Message]) -> list[Any]:
    messages: list[dict[str, Any]] = []
    for earlier, message in zip([None, *history], history, strict=False):
        text, calls = message.get("content", ""), message.get("tool_calls", ())
        if message["role"] == "tool":
            if earlier is None or earlier["role"] != "tool":
                messages.append({"role": "user", "content": []})
            result = {"tool_use_id": message.get("tool_call_id"), "content": text}
            messages[-1]["content"].append({"type": "tool_result", **result})
            continue
        blocks: list[Any] = [{"type": "text", "text": text}] if text else []
        for call in calls:
            blocks.append({"type": "tool_use", "id": call.get("id"), "name": call["name"]})
            blocks[-1]["input"] = call.get("arguments", {})
        messages.append({"role": message["role"], "content": blocks if calls else text})
    return messages
