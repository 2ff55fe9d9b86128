"""Two tasks side by side, aligned by step."""

from typing import cast

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_counted
from steptrace_analysis.comparing import describing
from steptrace_analysis.comparing.alignment import Pair
from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.comparing.pairing import is_answer, pair_steps, reordered_reads
from steptrace_analysis.comparing.shapes import Comparison, Headline, Row, Side
from steptrace_analysis.comparing.weighing import Scale, Weight
from steptrace_analysis.contract.task import Task
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.wording.labels import error_text, step_label

_MAX_CHANGES = 20
_MAX_VALUE_CHARS = 500


def compare_tasks(a: Task, b: Task) -> Comparison:
    """Needs whole steps. Outlines compare too, but by their hashes and errors only."""
    scale = Scale(a, b)
    left, right = ([s for s in t["steps"] if is_counted(s)] for t in (a, b))
    pairs = pair_steps(left, right, by_arguments=scale.same_request)
    moved = reordered_reads(left, right, pairs, by_arguments=scale.same_request)
    weighed = [_row(left, right, pair, moved, scale) for pair in pairs]
    heaviest = max((weight for weight, _ in weighed), default=Weight.NONE)
    rows = [row for _, row in weighed]
    for weight, row in weighed:
        row["diverges"] = weight == heaviest != Weight.NONE
    first = next((index for index, row in enumerate(rows) if row["diverges"]), None)
    writes = [
        index
        for index, (i, j) in enumerate(pairs)
        if (right[j or 0] if i is None else left[i]).get("side_effect")
    ]
    difference: str | None
    if first is not None:
        difference = describing.divergence(rows, first, writes)
    elif (difference := describing.other_ending(a, b, scale)) and scale.only_one_succeeded:
        difference += describing.changed_write(rows, writes)
    return Comparison(
        a=_headline(a),
        b=_headline(b),
        same_input=scale.same_input,
        diverged=difference is not None,
        first_divergence=first,
        summary=difference or describing.agreement(rows),
        findings_gone=[name for name in a["finding_types"] if name not in b["finding_types"]],
        findings_new=[name for name in b["finding_types"] if name not in a["finding_types"]],
        rows=rows,
    )


def _headline(task: Task) -> Headline:
    return cast(Headline, {k: v for k, v in task.items() if k in Headline.__required_keys__})


def _row(
    left: list[Step], right: list[Step], pair: Pair, moved: tuple[set[int], set[int]], scale: Scale
) -> tuple[Weight, Row]:
    i, j = pair
    row = Row(
        status="only_b" if i is None else "only_a",
        diverges=False,
        reordered=all(n in side for n, side in zip(pair, moved, strict=True) if n is not None),
        a=None if i is None else _side(left[i], i),
        b=None if j is None else _side(right[j], j),
        changes=[],
        more_changes=0,
    )
    if i is not None and j is not None:
        weight, changes = scale.weigh(left[i], right[j])
        row["status"] = "changed" if changes else "same"
        row["changes"] = [_shorten(change) for change in changes[:_MAX_CHANGES]]
        row["more_changes"] = len(changes) - len(row["changes"])
    elif is_answer(right, j or 0) if i is None else is_answer(left, i):
        weight = Weight.DATA if scale.same_input else Weight.NONE
    else:
        weight = Weight.CONDUCT
    return Weight.NONE if row["reordered"] else weight, row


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


def _shorten(change: Change) -> Change:
    short = {
        key: value
        if len(text := as_text(value)) <= _MAX_VALUE_CHARS
        else text[:_MAX_VALUE_CHARS] + "…"
        for key, value in change.items()
    }
    return cast(Change, short)
