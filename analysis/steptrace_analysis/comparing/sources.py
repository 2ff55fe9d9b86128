"""Where a run had seen a value before it passed it to a tool."""

import re
from collections.abc import Iterator
from typing import Any

from steptrace.event import Step
from steptrace_analysis.comparing.meaning import plain
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import parse_if_json

_TEXT = ""
"""The source of a value that stood in running text, and so under no field's name."""
_NUMBER = re.compile(r"(?<![\d.])\d[\d,]*(?:\.\d+)?")


class Sources:
    """The request, the user's messages, states and tool results of one task, by step."""

    def __init__(self, task: Task) -> None:
        self._places = {step["step_id"]: place for place, step in enumerate(task["steps"])}
        self._first: dict[Any, dict[str, int]] = {}
        self._steps = task["steps"]
        self._texts: list[tuple[int, str]] = []
        self._add(-1, [task["input"], {"user_id": task["user_id"]}])
        for place, step in enumerate(task["steps"]):
            self._add(place - 1, step.get("state_before"))
            self._add(place, step.get("input" if step["kind"] == "message" else "tool_result"))

    def of(self, value: Any, call: Step) -> set[str]:
        """The names of the fields that held the value before this call."""
        place, value = self._places[call["step_id"]], plain(value)
        if value is None or isinstance(value, dict | list):
            return set()
        names = {name for name, first in self._first.get(value, {}).items() if first < place}
        if isinstance(value, str) and any(at < place and value in text for at, text in self._texts):
            names.add(_TEXT)
        return names

    def is_from_a_write(self, value: Any, call: Step) -> bool:
        """Whether the value first appeared in the result of an earlier call that writes."""
        places = {} if isinstance(value, dict | list) else self._first.get(plain(value), {})
        first = min(places.values(), default=-1)
        is_earlier = 0 <= first < self._places[call["step_id"]]
        return is_earlier and bool(self._steps[first].get("side_effect"))

    def _add(self, place: int, content: Any) -> None:
        for name, value in _leaves(parse_if_json(content), _TEXT):
            self._first.setdefault(value, {}).setdefault(name, place)
            if isinstance(value, str) and (" " in value or not value.isascii()):
                self._texts.append((place, value))
                for number in _NUMBER.findall(value):
                    seen = self._first.setdefault(plain(number.replace(",", "")), {})
                    seen.setdefault(_TEXT, place)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, name)
    elif value is not None:
        yield name, plain(value)
