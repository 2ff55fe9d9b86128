"""Usage on a span that is not a model call: a total of the calls below it, or the only record."""

from bisect import bisect_left, bisect_right

from steptrace.event import TOKEN_FIELDS
from steptrace_analysis.messages import normalise_messages
from steptrace_collector.reconcile.tree import (
    Draft,
    Tree,
    add_sources,
    derive,
    interval,
    is_span,
    set_aside,
)

USAGE_FIELDS = (*TOKEN_FIELDS, "cost_usd")
MODEL_FIELDS = ("provider", "model", "request_model", "response_id")

_ALL_FIELDS = frozenset(USAGE_FIELDS + MODEL_FIELDS)


def has_usage(step: Draft) -> bool:
    """Zero for both counts is how some senders say that they do not know."""
    return bool(step.get("input_tokens") or step.get("output_tokens") or step.get("cost_usd"))


def settle_totals(tree: Tree) -> None:
    counted_below: dict[str | None, Draft] = {}
    last_call_below: dict[str | None, Draft] = {}
    strays: dict[str | None, list[float]] | None = None
    for step in reversed(tree.top_down):
        step_id, parent_id = step["step_id"], step.get("parent_id")
        call, counted = last_call_below.get(step_id), counted_below.get(step_id)
        if step["kind"] != "model" and not _ALL_FIELDS.isdisjoint(step) and is_span(step):
            if has_usage(step) and not counted:
                strays = _stray_calls(tree) if strays is None else strays
                if not _covers_any(step, strays.get(step.get("trace_id"), [])):
                    counted = _keep_usage(step, call)
            if counted is not step:
                if has_usage(step) and counted:
                    # Read alone, its total would be taken for a call.
                    add_sources(step, {"sources": counted.get("sources", [])[:1]})
                set_aside(step, *USAGE_FIELDS, *MODEL_FIELDS)
        if counted := (step if has_usage(step) else counted):
            counted_below.setdefault(parent_id, counted)
        if call := (step if step["kind"] == "model" else call):
            last_call_below.setdefault(parent_id, call)


def _keep_usage(step: Draft, call: Draft | None) -> Draft:
    """No call below reports usage, so this span's is all there is. Returns the step that has it."""
    if call is not None:
        for field in USAGE_FIELDS:
            if field in step:
                derive(call, field, step[field])
        return call
    if step["kind"] in ("span", "task"):
        # A remote agent, or a kind of call that no convention names.
        derive(step, "kind", "model")
        for field, role in (("input", "user"), ("output", "assistant")):
            if field in step:
                text = {"role": role, "content": step[field]}
                step[field] = normalise_messages(step[field]) or normalise_messages(text)
    return step


def _stray_calls(tree: Tree) -> dict[str | None, list[float]]:
    """For each trace, the starts of the model calls whose ancestors have not all arrived.

    Such a call may be part of any total that was running at the time.
    """
    strays: set[str] = set()
    starts: dict[str | None, list[float]] = {}
    for step in tree.top_down:
        if "parent_id" in step and (not tree.parent(step) or step["parent_id"] in strays):
            strays.add(step["step_id"])
            if step["kind"] == "model" and has_usage(step):
                starts.setdefault(step.get("trace_id"), []).append(interval(step)[0])
    return {trace_id: sorted(times) for trace_id, times in starts.items()}


def _covers_any(step: Draft, times: list[float]) -> bool:
    start, end = interval(step)
    return bisect_left(times, start) < bisect_right(times, end)
