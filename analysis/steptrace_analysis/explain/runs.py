"""A task as Explain reads it: its calls, what they were about, and what was said."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_counted, is_tool_call, was_held
from steptrace_analysis.comparing.meaning import is_id, is_incidental, plain
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages import normalise_messages

_WHO = re.compile("user|customer|client|member|account|tenant|email|用户|客户")
_MEANS = re.compile("payment|card|method")
_MOST_LEAVES = 2000


class Leaf(NamedTuple):
    path: str
    """Without list indexes, and with ``*`` for a key that is an id."""
    name: str
    value: Any

    @property
    def is_id(self) -> bool:
        return is_id(self.name, self.value)


def leaves_of(value: Any) -> list[Leaf]:
    """The first single values that are neither request ids nor free wording."""
    found = _leaves(parse_if_json(value), "", "")
    return [leaf for _, leaf in zip(range(_MOST_LEAVES), found, strict=False)]


def subject_of(tool: str, given: list[Leaf]) -> Leaf | None:
    """The id that a call is about: the one that its tool is named for, or else a record's."""
    ids = [leaf for leaf in given if leaf.is_id and leaf.path == leaf.name]

    def rank(leaf: Leaf) -> tuple[bool, bool, bool]:
        name = leaf.name.lower()
        noun = re.split("_|id", name)[0]
        return (
            len(noun) < 3 or noun not in tool.lower(),
            bool(_MEANS.search(name)),
            bool(_WHO.search(name)),
        )

    return min(ids, key=rank, default=None)


def _leaves(value: Any, path: str, name: str) -> Iterator[Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            part = "*" if is_id("", key) and re.search(r"\d{3}", key) else key
            yield from _leaves(item, f"{path}.{part}" if path else part, key)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path, name)
    elif value is not None and not is_incidental(name, value):
        yield Leaf(path, name, value)


@dataclass(eq=False)
class Call:
    step: Step
    position: int
    """Its index in the task's steps."""

    @property
    def tool(self) -> str:
        return self.step["tool_name"]

    @cached_property
    def arguments(self) -> Any:
        """``None`` when they were not recorded."""
        return parse_if_json(self.step.get("tool_args"))

    @property
    def may_write(self) -> bool:
        return self.step.get("side_effect") is not False

    @cached_property
    def accepted(self) -> bool:
        return not has_failed(self.step) and not was_held(self.step)

    @cached_property
    def given(self) -> list[Leaf]:
        return leaves_of(self.arguments)

    @cached_property
    def returned(self) -> list[Leaf]:
        return leaves_of(self.step.get("tool_result")) if self.accepted else []

    @cached_property
    def ids(self) -> frozenset[Any]:
        return frozenset(plain(leaf.value) for leaf in self.given if leaf.is_id)

    @cached_property
    def subject(self) -> Leaf | None:
        return subject_of(self.tool, self.given)


class Run:
    def __init__(self, task: Task) -> None:
        self.task, self.task_id, self.steps = task, task["task_id"], task["steps"]
        self.calls = [
            Call(step, position)
            for position, step in enumerate(self.steps)
            if is_tool_call(step) and "tool_name" in step
        ]
        self.actions = [call for call in self.calls if call.may_write and call.accepted]
        """The calls that changed something, or may have."""

    @cached_property
    def last_step_id(self) -> str | None:
        return next((step["step_id"] for step in reversed(self.steps) if is_counted(step)), None)

    @cached_property
    def ids(self) -> frozenset[Any]:
        return frozenset(value for call in self.calls for value in call.ids)

    @cached_property
    def user_turns(self) -> list[tuple[int, str]]:
        """What the user said, each with its position among the steps."""
        turns: list[tuple[int, str]] = []
        for position, step in enumerate(self.steps):
            if step["kind"] in ("message", "model") and isinstance(sent := step.get("input"), list):
                text = _spoken(sent[-1:], "user")
                if text and (not turns or turns[-1][1] != text or step["kind"] == "message"):
                    turns.append((position, text))
        asked = self.task["input"] or self.task["title"]
        return turns or ([(0, as_text(asked))] if asked else [])

    @cached_property
    def request(self) -> str:
        return "\n".join(text for _, text in self.user_turns)

    @cached_property
    def replies(self) -> str:
        said = (_spoken(s.get("output"), "assistant") for s in self.steps if s["kind"] == "model")
        return "\n".join([*filter(None, said), as_text(self.task["output"] or "")])

    @cached_property
    def known(self) -> str:
        """What the user and the look-ups told the agent, in lower case."""
        results = (call.step.get("tool_result", "") for call in self.calls if not call.may_write)
        return "\n".join([self.request, *map(as_text, results)]).lower()

    def refused(self, tool: str) -> list[Call]:
        return [call for call in self.calls if call.tool == tool and not call.accepted]


def _spoken(value: Any, role: str) -> str:
    messages = normalise_messages(value) or []
    return " ".join(m.get("content") or "" for m in messages if m["role"] == role).strip()
