"""Short ways to write the steps of a task."""

from steptrace.hashing import args_hash
from steptrace_analysis.findings.detect import find_all
from steptrace_analysis.findings.thresholds import Thresholds
from steptrace_analysis.tasks.build import build_task


def call(name, args=None, result="ok", **fields):
    """A tool call. With ``error_code`` or ``result=...`` it has no result."""
    args = args or {}
    step = {"kind": "tool", "tool_name": name, "tool_args": args, "tool_args_hash": args_hash(args)}
    if result is not ... and "error_code" not in fields:
        step["tool_result"] = result
    return step | fields


def write(name="pay", args=None, result="ok", **fields):
    return call(name, args, result, side_effect=True, **fields)


def model(cost=None, **fields):
    return {"kind": "model", "model": "m", **({"cost_usd": cost} if cost else {}), **fields}


def user(text):
    return {"kind": "message", "input": [{"role": "user", "content": text}]}


def decision(selected, **fields):
    return {"kind": "decision", "selected": selected, **fields}


def numbered(steps, task_id="t"):
    """Each step's id is its position, unless it has one."""
    return [{"task_id": task_id, "step_id": str(n), "seq": n, **s} for n, s in enumerate(steps)]


def findings(steps, outcome="completed", **thresholds):
    return find_all(numbered(steps), outcome, Thresholds(**thresholds))


def types(steps, outcome="completed", **thresholds):
    return [finding["type"] for finding in findings(steps, outcome, **thresholds)]


def task(steps, terminal="completed", task_id="t", scores=(), **root):
    end = [{"kind": "task", "terminal": terminal, **root}] if terminal else []
    return build_task(task_id, numbered([*steps, *end], task_id), scores)
