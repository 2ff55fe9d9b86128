"""What a conversation held before the turn that a task records."""

from collections.abc import Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import hook_of
from steptrace_analysis.messages import Message, normalise_messages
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
