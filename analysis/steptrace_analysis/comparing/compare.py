"""Two tasks side by side, aligned by step."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal, cast

from typing_extensions import TypedDict

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_counted
from steptrace_analysis.comparing.alignment import align
from steptrace_analysis.comparing.jsondiff import Change, diff_values
from steptrace_analysis.contract.task import Diagnosis, Task, TaskSummary
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.wording.formats import one_line
from steptrace_analysis.wording.labels import error_text, step_label


class Side(TypedDict):
    step_id: str
    number: int
    """The step's place among its task's counted steps, from 1."""
    kind: str
    label: str
    error: str | None
    cost_usd: float | None
    latency_ms: float | None


class Row(TypedDict):
    status: Literal["same", "changed", "only_a", "only_b"]
    diverges: bool
    """Whether the runs behave differently here, as opposed to handling different data."""
    a: Side | None
    b: Side | None
    changes: list[Change]
    """Paths start with the step's field, as in ``tool_args.amount``. Long values are cut."""
    more_changes: int


class Headline(TaskSummary):
    diagnosis: Diagnosis


class Comparison(TypedDict):
    a: Headline
    b: Headline
    same_input: bool
    """If so, any change diverges. If not, only another action, error or verdict does."""
    diverged: bool
    first_divergence: int | None
    """An index into ``rows``. ``None`` too when only the outcome or the output differs."""
    summary: str
    findings_gone: list[str]
    """The finding types that only ``a`` has."""
    findings_new: list[str]
    rows: list[Row]


# Ids, times, tokens and cost differ between any two runs, so they are not compared.
_CONDUCT = ("selected", "policy_result", "approval_result", "error_code", "error_type")
_DATA = (
    *("tool_args", "tool_result", "tool_receipt", "error_message", "output"),
    *("state_before", "state_after", "candidates", "reason_summary"),
)
_CALL_ID_KEYS = ("id", "tool_call_id")
_MAX_CHANGES = 20
_MAX_VALUE_CHARS = 500


def compare_tasks(a: Task, b: Task) -> Comparison:
    """Needs whole steps. Outlines compare too, but by their hashes and errors only."""
    same_input = _same_input(a, b)
    left, right = ([s for s in t["steps"] if is_counted(s)] for t in (a, b))
    pairs = align(_actions(left), _actions(right), _both_ask_the_model)
    rows = [_row(left, right, i, j, same_input) for i, j in pairs]
    first = next((index for index, row in enumerate(rows) if row["diverges"]), None)
    difference = _describe(rows[first:]) if first is not None else _other_ending(a, b, same_input)
    if difference is None and any(row["status"] == "changed" for row in rows):
        agreement = "The tasks take the same steps to the same outcome, on different data."
    else:
        agreement = "The tasks take the same steps to the same outcome."
    return Comparison(
        a=_headline(a),
        b=_headline(b),
        same_input=same_input,
        diverged=difference is not None,
        first_divergence=first,
        summary=difference or agreement,
        findings_gone=[name for name in a["finding_types"] if name not in b["finding_types"]],
        findings_new=[name for name in b["finding_types"] if name not in a["finding_types"]],
        rows=rows,
    )


def _same_input(a: Task, b: Task) -> bool:
    if (a["replay_of"] or a["task_id"]) == (b["replay_of"] or b["task_id"]):
        return True
    if a["task_id"] == b["replay_of"] or b["task_id"] == a["replay_of"]:
        return True
    return a["input"] is not None and a["input"] == b["input"]


def _headline(task: Task) -> Headline:
    return cast(Headline, {k: v for k, v in task.items() if k in Headline.__required_keys__})


def _actions(steps: Sequence[Step]) -> list[str]:
    """What steps are aligned by. A model call goes with the action that follows it."""
    actions: list[str] = []
    following = ""
    for step in reversed(steps):
        if step["kind"] == "model" and "tool_name" not in step:
            actions.append(f"model {following}")
            following = ""
        else:
            following = step_label(step)
            actions.append(f"action {following}")
    return actions[::-1]


def _both_ask_the_model(one: str, other: str) -> bool:
    return one.startswith("model") and other.startswith("model")


def _row(left: list[Step], right: list[Step], i: int | None, j: int | None, strict: bool) -> Row:
    row = Row(
        status="only_b" if i is None else "only_a",
        diverges=True,
        a=None if i is None else _side(left[i], i),
        b=None if j is None else _side(right[j], j),
        changes=[],
        more_changes=0,
    )
    if i is None or j is None:
        return row
    a, b = left[i], right[j]
    conduct = _changes(a, b, _CONDUCT)
    has_arguments = "tool_args" in a and "tool_args" in b
    data = _changes(a, b, _DATA)
    if not has_arguments or a["tool_args"] == b["tool_args"]:
        # The hash tells apart arguments that were left out, cut or redacted.
        data = _changes(a, b, ("tool_args_hash",)) + data
    changes = conduct + data
    row["status"] = "changed" if changes else "same"
    row["diverges"] = bool(changes if strict else conduct) or has_failed(a) != has_failed(b)
    row["changes"] = [_shorten(change) for change in changes[:_MAX_CHANGES]]
    row["more_changes"] = len(changes) - len(row["changes"])
    return row


def _side(step: Step, index: int) -> Side:
    return Side(
        step_id=step["step_id"],
        number=index + 1,
        kind=step["kind"],
        label=step_label(step),
        error=error_text(step) if has_failed(step) else None,
        cost_usd=step.get("cost_usd"),
        latency_ms=step.get("latency_ms"),
    )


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


def _shorten(change: Change) -> Change:
    short = {
        key: value
        if len(text := as_text(value)) <= _MAX_VALUE_CHARS
        else text[:_MAX_VALUE_CHARS] + "…"
        for key, value in change.items()
    }
    return cast(Change, short)


def _describe(rows: list[Row]) -> str:
    """The rows start at the first divergence."""
    row = rows[0]
    a, b = row["a"], row["b"]
    if a is None or b is None:
        return _describe_fork(list(takewhile(lambda row: not (row["a"] and row["b"]), rows)))
    start = f"The tasks diverge at step {a['number']}, {a['label']}"
    if a["error"] != b["error"]:
        did = [f"fails ({side['error']})" if side["error"] else "works" for side in (a, b)]
        return f"{start}: in A it {did[0]}, and in B it {did[1]}."
    change = row["changes"][0]
    was = [
        one_line(as_text(change.get(key)), 60) if key in change else "absent"
        for key in ("before", "after")
    ]
    return f"{start}: {change['path']} is {was[0]} in A and {was[1]} in B."


def _describe_fork(rows: list[Row]) -> str:
    only_a, only_b = [r["a"] for r in rows if r["a"]], [r["b"] for r in rows if r["b"]]
    start = f"The tasks diverge at step {(only_a or only_b)[0]['number']}"
    if only_a and only_b:
        return f"{start}: A has {_next_action(only_a)} where B has {_next_action(only_b)}."
    return f"{start}: only {'A' if only_a else 'B'} has {_next_action(only_a or only_b)}."


def _next_action(sides: list[Side]) -> str:
    """A model call is known by the action that it asks for."""
    return next((side["label"] for side in sides[:2] if side["kind"] != "model"), "a model turn")


def _other_ending(a: Task, b: Task, same_input: bool) -> str | None:
    start = "The tasks take the same steps, but"
    if a["outcome"] != b["outcome"]:
        return f"{start} A's outcome is {a['outcome']} and B's is {b['outcome']}."
    if same_input and a["output"] != b["output"]:
        return f"{start} their outputs differ."
    return None
