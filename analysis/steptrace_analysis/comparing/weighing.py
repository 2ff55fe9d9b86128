"""What differs between two steps that face each other, and how much it matters."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed
from steptrace_analysis.comparing.jsondiff import Change, diff_values
from steptrace_analysis.comparing.meaning import differences, is_id, is_incidental
from steptrace_analysis.comparing.pairing import is_model_turn, is_read
from steptrace_analysis.comparing.sources import Sources
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import parse_if_json

# Ids, times, tokens and cost differ between any two runs, so they are not compared.
_CONDUCT = ("selected", "policy_result", "approval_result", "error_code", "error_type")
_DATA = (
    *("tool_result", "tool_receipt", "error_message"),
    *("state_before", "state_after", "candidates"),
)
_WORDING = ("output", "reason_summary")
_CALL_ID_KEYS = ("id", "tool_call_id")


class Weight(IntEnum):
    NONE = 0
    """Wording, request ids, or the data of another customer."""
    DATA = 1
    """The same request met other data. It is the divergence only if the runs behave alike."""
    CONDUCT = 2
    """Another action, argument, error or policy result."""


class Scale:
    """How two tasks are related, which decides what counts as a difference between them."""

    def __init__(self, a: Task, b: Task) -> None:
        self._tasks = a, b
        is_replay = (a["replay_of"] or a["task_id"]) == (b["replay_of"] or b["task_id"])
        is_replay |= a["task_id"] == b["replay_of"] or b["task_id"] == a["replay_of"]
        self.same_input = is_replay or (a["input"] is not None and a["input"] == b["input"])
        same_case = a["case_id"] is not None and all(
            a.get(name) == b.get(name) for name in ("case_id", "project", "goal")
        )
        self.same_request = self.same_input or same_case
        # A replay doesn't inherit its original's verdict, so lacking one says nothing.
        are_rated_alike = not is_replay or a["success_basis"] == b["success_basis"]
        self.only_one_succeeded = are_rated_alike and {a["success"], b["success"]} == {True, False}

    def weigh(self, a: Step, b: Step) -> tuple[Weight, list[Change]]:
        """The changes that decide the weight come first."""
        # What a model turn chose shows in the action after it, wherever that is aligned.
        is_chosen_later = is_model_turn(a) and all(
            "selected" not in step or "selected" in step.get("derived", ()) for step in (a, b)
        )
        conduct = _changes(a, b, _CONDUCT[is_chosen_later:])
        if "tool_args" in a and "tool_args" in b:
            arguments = differences(_only(a, "tool_args"), _only(b, "tool_args"))
            conduct += [change for change in arguments if self._is_a_choice(change, a, b)]
            if a["tool_args"] == b["tool_args"] and self.same_request:
                # The hash tells apart arguments that were cut or redacted.
                conduct += _changes(a, b, ("tool_args_hash",))
            data, other = [], arguments or _changes(a, b, ("tool_args",))
        else:
            data = _changes(a, b, ("tool_args_hash",))
            other = _changes(a, b, ("tool_args",))
        for field in _DATA:
            if a.get(field) != b.get(field):
                data += (found := differences(_only(a, field), _only(b, field), wording=True))
                other += [] if found else _changes(a, b, (field,))
        other = [change for change in other if change not in conduct] + _changes(a, b, _WORDING)
        if conduct or has_failed(a) != has_failed(b):
            return Weight.CONDUCT, conduct + data + other
        if data and self.same_input:
            return Weight.DATA, data + other
        return Weight.NONE, other + data

    def _is_a_choice(self, change: Change, a: Step, b: Step) -> bool:
        """Whether an argument differs because of the agent, and not because the request does.

        An id that each run got from a write of its own is no choice. Between different requests,
        only a failure and a success are examined: an amount is the customer's own if each run took
        it from the same field, such as the order's total.
        """
        before, after = change.get("before"), change.get("after")
        if self.same_request:
            return not (
                _is_about_ids(change)
                and self._sources[0].is_from_a_write(before, a)
                and self._sources[1].is_from_a_write(after, b)
            )
        if not self.only_one_succeeded or is_read(a):
            return False
        in_a, in_b = self._sources[0].of(before, a), self._sources[1].of(after, b)
        return bool(in_a) != bool(in_b) if _is_about_ids(change) else not in_a & in_b

    @cached_property
    def _sources(self) -> list[Sources]:
        return [Sources(task) for task in self._tasks]


def is_notable(change: Change) -> bool:
    """Whether a change is to an argument, other than an id or free wording."""
    is_argument = re.match(r"tool_args\b", change["path"])
    values = change.get("before"), change.get("after")
    is_noise = _is_about_ids(change) or any(is_incidental(_name(change), v) for v in values)
    return bool(is_argument) and not is_noise


def _is_about_ids(change: Change) -> bool:
    return all(
        side in change and is_id(_name(change), change.get(side)) for side in ("before", "after")
    )


def _name(change: Change) -> str:
    return change["path"].rpartition(".")[2].partition("[")[0]


def _only(step: Step, field: str) -> dict[str, Any]:
    return {field: parse_if_json(step.get(field))}


def _changes(a: Step, b: Step, fields: Sequence[str]) -> list[Change]:
    differing = [f for f in fields if a.get(f) != b.get(f) or (f in a) != (f in b)]
    before, after = (
        {f: _comparable(f, step.get(f)) for f in differing if f in step} for step in (a, b)
    )
    return diff_values(before, after)


def _comparable(field: str, value: Any) -> Any:
    return _without_call_ids(value) if field == "output" else parse_if_json(value)


def _without_call_ids(value: Any) -> Any:
    """Providers make up new ids for every answer and tool call. Arguments keep theirs."""
    if isinstance(value, list):
        return [_without_call_ids(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item if key in ("arguments", "args", "input") else _without_call_ids(item)
            for key, item in value.items()
            if key not in _CALL_ID_KEYS
        }
    return value
