"""A run's actions against those that it should have taken."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.explain.runs import Call

_MOST_PAIRED = 60
"""Pairing is quadratic, so only the first actions of a long run take part."""


class Wanted(Protocol):
    @property
    def tool(self) -> str: ...


W = TypeVar("W", bound=Wanted)


class Pairing(NamedTuple, Generic[W]):
    wrong: dict[Call, tuple[W, list[Change]] | None]
    """Each action that was not wanted, with the nearest that was, if one is left."""
    lacking: list[W]


def pair(
    actions: Sequence[Call], wanted: Sequence[W], differ: Callable[[W, Call], list[Change]]
) -> Pairing[W]:
    """Equal calls are paired first, whatever their order, and then the most alike."""
    if max(len(actions), len(wanted)) > _MOST_PAIRED:
        return Pairing({}, [])
    candidates = [
        (changes := differ(other, call), _distance(changes, call), call, index)
        for call in actions
        for index, other in enumerate(wanted)
        if other.tool == call.tool
    ]
    left = dict(enumerate(wanted))
    wrong: dict[Call, tuple[W, list[Change]] | None] = dict.fromkeys(actions)
    for changes, _, call, index in sorted(candidates, key=lambda candidate: candidate[1]):
        if index in left and call in wrong and wrong[call] is None:
            wrong[call] = left.pop(index), changes
            if not changes:
                del wrong[call]
    return Pairing(wrong, list(left.values()))


def _distance(changes: list[Change], call: Call) -> tuple[bool, int]:
    other_subject = any(call.subject and c["path"] == call.subject.path for c in changes)
    return other_subject, len(changes)
