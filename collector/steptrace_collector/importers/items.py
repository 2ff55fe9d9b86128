"""What the readers of the different formats hand on."""

from dataclasses import dataclass
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_collector.events.notation import Notation
from steptrace_collector.events.spellings import snake_case
from steptrace_collector.events.steps import field_named

TASK_IDS = frozenset({"task_id", "trace_id"})
ONLY_IN_STEPS = frozenset({"step_id", "seq", "kind", "tool_name", "selected", "parent_id"})


@dataclass(slots=True)
class Item:
    """One value from a file: an event, a run, a request or a row."""

    value: Any
    """Clean JSON values, or ``Unreadable``. Protobuf gives a ``Decoded`` straight away."""
    size: int
    """About how many bytes it took."""
    line: int | None = None
    index: int | None = None
    """Its place in an array, or among a binary file's rows, from 1."""
    envelope: tuple[str, dict[str, Any]] | None = None
    """For an element of a list inside an object: the list's key and the other members."""
    notation: Notation | None = None
    """How its table writes dates and numbers."""

    @property
    def listed_as(self) -> str:
        """The key of the list that it is an element of, in snake_case."""
        return snake_case(self.envelope[0]) if self.envelope else ""

    def with_task_id(self) -> dict[str, Any]:
        """The value, with the id of the task that lists it if it has none of its own."""
        value: dict[str, Any] = self.value
        if not self.envelope or has_any(value, TASK_IDS):
            return value
        return {k: v for k, v in self.envelope[1].items() if field_named(k) in TASK_IDS} | value


def has_any(value: dict[str, Any], fields: frozenset[str]) -> bool:
    """Whether the object has one of these step fields, however it is spelt."""
    return not fields.isdisjoint(map(field_named, value))


class UnknownFormatError(BadInputError):
    """The file is none of the things that can be imported."""
