"""The rows of the step tree, for ``assets/explorer.js``."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from steptrace.event import COUNTED_KINDS, Step, has_failed
from steptrace.times import from_iso
from steptrace_analysis.formats import duration, money, number, one_line
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.labels import step_label
from steptrace_analysis.messages import normalise_messages
from steptrace_analysis.task import Task
from steptrace_dashboard.nodes import words

Row = dict[str, Any]


def step_numbers(steps: Sequence[Step]) -> dict[str, int]:
    """The numbers that findings and comparisons use: structure is not counted."""
    counted = (step["step_id"] for step in steps if step["kind"] in COUNTED_KINDS)
    return {step_id: n for n, step_id in enumerate(counted, 1)}


def outline(task: Task) -> dict[str, Any]:
    steps = task["steps"]
    numbers, bars = step_numbers(steps), _bars(task)
    findings: dict[str, list[str]] = defaultdict(list)
    for finding in task["findings"]:
        for step_id in finding["step_ids"]:
            findings[step_id].append(words(finding["type"]))
    ordered = list(_tree_order(steps))
    passed_up = {parent for step, parent in ordered if has_failed(step)}
    rows: list[Row] = []
    for index, (step, parent) in enumerate(ordered):
        step_id = step["step_id"]
        above = None if parent is None else ordered[parent][0]
        row = _row(step) | {
            "parent": parent,
            "number": numbers.get(step_id),
            "bar": bars.get(step_id),
            "findings": list(dict.fromkeys(findings.get(step_id, ()))) or None,
            "plumbing": _is_plumbing(step, above, index in passed_up) or None,
        }
        rows.append({key: value for key, value in row.items() if value is not None})
    _link_model_calls(steps, rows)
    first_counted = next(iter(numbers), None)
    return {
        "task": task["task_id"],
        "first": task["diagnosis"]["step_id"] or first_counted,
        "columns": [c for c in ("time", "tokens", "cost", "bar") if any(c in row for row in rows)],
        "rows": rows,
    }


def _tree_order(steps: Sequence[Step]) -> Iterator[tuple[Step, int | None]]:
    """Depth first, each with its parent's position. Orphans and cycles hang from the top."""
    known = {step["step_id"] for step in steps}
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step in steps:
        children[step["parent_id"] if step.get("parent_id") in known else None].append(step)
    placed: set[str] = set()
    for top in (*children[None], *steps):
        stack: list[tuple[Step, int | None]] = [(top, None)]
        while stack:
            step, parent = stack.pop()
            if step["step_id"] not in placed:
                stack += [(child, len(placed)) for child in children[step["step_id"]][::-1]]
                placed.add(step["step_id"])
                yield step, parent


def _is_plumbing(step: Step, parent: Step | None, has_failed_child: bool) -> bool:
    """A span is worth a row when an agent starts or an error arises there."""
    if step["kind"] != "span" or parent is None or "hook" in step:
        return False
    starts_agent = "agent_id" in step and step["agent_id"] != parent.get("agent_id")
    return not starts_agent and (has_failed_child or not has_failed(step))


def _row(step: Step) -> Row:
    tokens = [n for n in (step.get("input_tokens"), step.get("output_tokens")) if n is not None]
    error = step.get("error_code") or step.get("error_type") or "error"
    policy = step.get("policy_result")
    return {
        "id": step["step_id"],
        "kind": "tool" if "tool_name" in step else step["kind"],
        "label": one_line(_label(step), 80),
        "note": one_line(_note(step)),
        "error": one_line(error, 40) if has_failed(step) else None,
        "flag": words(policy) if policy in ("deny", "ask_human") else None,
        "time": duration(step["latency_ms"]) if "latency_ms" in step else None,
        "tokens": number(sum(tokens)) if tokens else None,
        "cost": money(step["cost_usd"]) if "cost_usd" in step else None,
    }


def _label(step: Step) -> str:
    if step["kind"] == "model" and "tool_name" not in step:
        return step.get("model") or step.get("request_model") or step.get("name") or "model"
    return step_label(step)


def _note(step: Step) -> str:
    """A few words to recognise the step by. An outline has few of them."""
    if "tool_args" in step:
        return as_text(step["tool_args"])
    if "reason_summary" in step:
        return step["reason_summary"]
    if step["kind"] == "span":
        return ""
    payload = step.get("output" if step["kind"] == "model" else "input") or step.get("output")
    if messages := normalise_messages(payload):
        last = messages[-1]
        calls = ", ".join(call["name"] for call in last.get("tool_calls", []))
        return f"→ {calls}" if calls else last.get("content", "")
    if step["kind"] == "model" and "selected" in step:
        return f"→ {as_text(step['selected'])}"
    return as_text(payload) if payload else ""


def _bars(task: Task) -> dict[str, tuple[float, float]]:
    """Start and width in percent. Steps with a duration but no start are laid end to end."""
    spans: dict[str, tuple[float, float]] = {}
    clock = 0.0
    for step in task["steps"]:
        length = step.get("latency_ms", 0.0)
        if task["timed"] and "started_at" not in step.get("derived", ()):
            spans[step["step_id"]] = from_iso(step["started_at"]).timestamp() * 1000, length
        elif not task["timed"] and length and step["kind"] in COUNTED_KINDS:
            spans[step["step_id"]] = clock, length
            clock += length
    start = min((at for at, _ in spans.values()), default=0.0)
    whole = max((at + length for at, length in spans.values()), default=0.0) - start
    if whole <= 0:
        return {}
    return {
        step_id: (round((at - start) / whole * 100, 1), round(length / whole * 100, 1))
        for step_id, (at, length) in spans.items()
    }


def _link_model_calls(steps: Sequence[Step], rows: list[Row]) -> None:
    """Point each tool call at its agent's last model call, whose input it was chosen from."""
    position = {row["id"]: index for index, row in enumerate(rows)}
    latest: dict[str | None, int] = {}
    for step in steps:
        agent, index = step.get("agent_id"), position[step["step_id"]]
        if step["kind"] == "model":
            latest[agent] = index
        elif step["kind"] in ("tool", "handoff") and agent in latest and "model" not in step:
            rows[index]["model"] = latest[agent]
