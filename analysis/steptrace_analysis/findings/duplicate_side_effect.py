"""The same write, carried out more than once."""

import re
from collections.abc import Iterator

from steptrace.event import Step, has_failed
from steptrace.hashing import args_hash
from steptrace.policy.history import idempotency_names
from steptrace_analysis.findings.run import (
    CallKey,
    Hit,
    Run,
    call_key,
    was_held,
)
from steptrace_analysis.jsontext import dumps

_UNDO = re.compile(r"cancel|undo|revert|revers|roll_?back|void|delete|remove", re.IGNORECASE)


def find(run: Run) -> Iterator[Hit]:
    if len(run.writes) < 2:
        return
    groups: list[list[Step]] = []
    standing: dict[CallKey, list[Step]] = {}
    effects: set[tuple[CallKey, bytes]] = set()
    for write in run.writes:
        if has_failed(write) or was_held(write) or (key := _intent(write)) is None:
            continue
        if _UNDO.search(write["tool_name"]):
            # Booking, cancelling and booking again leaves one booking.
            standing = {key: standing[key]} if key in standing else {}
        marks = {(key, mark) for mark in _marks(write)}
        if effects.isdisjoint(marks):
            if key not in standing:
                groups.append(standing.setdefault(key, []))
            standing[key].append(write)
        effects |= marks
    for group in groups:
        if len(group) > 1:
            times = "twice" if len(group) == 2 else f"{len(group):,} times"
            keys = ", under a new idempotency key" if idempotency_names(group[1]) else ""
            yield Hit(
                f"{group[0]['tool_name']} took effect {times} with the same arguments{keys}.",
                [*group[1:], group[0]],
                wasted=group[1:],
            )


def _intent(write: Step) -> CallKey | None:
    """The call without its idempotency key: a retry under a fresh key is the classic double pay."""
    names = idempotency_names(write)
    if not names or "truncated" in write:
        return call_key(write)
    rest = {name: value for name, value in write["tool_args"].items() if name not in names}
    return write["tool_name"], args_hash(rest)


def _marks(write: Step) -> Iterator[bytes]:
    """What two writes share when the receiver treated them as one."""
    if "tool_receipt" in write:
        yield dumps(write["tool_receipt"])
    elif names := idempotency_names(write):
        yield dumps([write["tool_args"][name] for name in names])
