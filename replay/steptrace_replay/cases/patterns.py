"""Descriptions of tool calls, and how they are paired with the calls that were made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from steptrace.event import Step
from steptrace.hashing import canonical_json
from steptrace.policy.conditions import Condition, UndecidedError
from steptrace.policy.rules import read_conditions
from steptrace.redaction.markers import holds_marker
from steptrace.yamlfile import Node
from steptrace_analysis.jsontext import dumps
from steptrace_analysis.wording.formats import one_line

FILTER_KEYS = ("args", "when")


@dataclass(frozen=True)
class Filter:
    """What a call's arguments must hold. The empty filter lets every call through."""

    args: dict[str, Any]
    when: tuple[Condition, ...] = ()

    def accepts(self, arguments: Any, *, in_doubt: bool = False) -> bool:
        """``in_doubt`` is the answer where the arguments, as recorded, don't settle it."""
        if self.args and not includes(arguments, self.args, in_doubt=in_doubt):
            return False
        return all(_holds(condition, arguments, in_doubt) for condition in self.when)


@dataclass(frozen=True)
class CallPattern:
    tool: str
    filter: Filter

    def matches(self, call: Step, *, in_doubt: bool = False) -> bool:
        named = call.get("tool_name") == self.tool
        return named and self.filter.accepts(call.get("tool_args"), in_doubt=in_doubt)

    def __str__(self) -> str:
        conditions = "".join(f" when {condition.text}" for condition in self.filter.when)
        return call_text(self.tool, self.filter.args) + conditions


def read_filter(given: dict[str, Node]) -> Filter:
    args = given["args"].mapping() if "args" in given else {}
    when = read_conditions(given["when"]) if "when" in given else ()
    return Filter({name: node.json() for name, node in args.items()}, when)


def read_patterns(node: Node) -> list[CallPattern]:
    """Each is a tool's name, or ``{tool, args, when}``."""
    patterns = []
    for item in node.items():
        if not isinstance(item.value, dict):
            patterns.append(CallPattern(item.text(), Filter({})))
            continue
        given = item.mapping(["tool", *FILTER_KEYS])
        if "tool" not in given:
            item.fail("a call needs its tool; write {tool: NAME, args: {…}}")
        patterns.append(CallPattern(given["tool"].text(), read_filter(given)))
    return patterns


def includes(actual: Any, wanted: Any, *, in_doubt: bool = False) -> bool:
    """A mapping may have more keys than are wanted, at any depth. A list may not be longer."""
    if in_doubt and isinstance(actual, str) and holds_marker(actual):
        return True
    within = partial(includes, in_doubt=in_doubt)
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and within(actual[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        alike = isinstance(actual, list) and len(actual) == len(wanted)
        return alike and all(map(within, actual, wanted))
    return canonical_json(actual) == canonical_json(wanted)


def pair_up(patterns: Sequence[CallPattern], calls: Sequence[Step]) -> dict[int, int]:
    """Pattern by call, for as many as can be paired, where no call serves two patterns.

    Taking the first fit is not enough: a loose pattern could use up a strict one's only call.
    """
    fits = [[n for n, call in enumerate(calls) if pattern.matches(call)] for pattern in patterns]
    owner: dict[int, int] = {}
    held: dict[int, int] = {}
    for start in range(len(patterns)):
        reached_from: dict[int, int] = {}
        queue, free = [start], None
        for pattern in queue:
            fresh = [call for call in fits[pattern] if call not in reached_from]
            reached_from |= dict.fromkeys(fresh, pattern)
            if (free := next((call for call in fresh if call not in owner), None)) is not None:
                break
            queue += [owner[call] for call in fresh]
        while free is not None:  # Each pattern on the way moves on to the call that it reached.
            pattern = owner[free] = reached_from[free]
            held[pattern], free = free, held.get(pattern)
    return owner


def call_text(tool: str, arguments: Any) -> str:
    if not arguments:
        return tool
    if not isinstance(arguments, dict):
        return f"{tool}({value_text(arguments)})"
    pairs = (f"{name}={value_text(value)}" for name, value in arguments.items())
    return f"{tool}({one_line(', '.join(pairs), 160)})"


def value_text(value: Any, limit: int = 80) -> str:
    return one_line(dumps(value).decode(), limit)


def _holds(condition: Condition, arguments: Any, in_doubt: bool) -> bool:
    try:
        return condition.holds(arguments)
    except UndecidedError:
        return in_doubt
