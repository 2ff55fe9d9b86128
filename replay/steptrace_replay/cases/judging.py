"""One run of a case, held against what the case expects."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import groupby

from steptrace.event import Step
from steptrace.event.facts import has_failed
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Task
from steptrace_analysis.wording.labels import error_text
from steptrace_replay.cases.call_checks import calls_of
from steptrace_replay.cases.files import Case
from steptrace_replay.cases.patterns import call_text, value_text
from steptrace_replay.cases.report import Failure, Trial
from steptrace_replay.contract.run import Run
from steptrace_replay.host.doubts import cut_off, provider_failure

_MOST_LINES = 60


def judge(case: Case, run: Run, task: Task, seconds: float) -> Trial:
    if obstacle := _obstacle(run, task):
        return not_run(obstacle, run.printed, seconds)
    try:
        failures = _failures(case, run, task)
    except BadInputError as error:
        return not_run(f"{case.file}: {error}", run.printed, seconds)
    if doubt := (cut_off(run) if failures else _unwatched(case, run, task)):
        return not_run(f"The case cannot be judged: {doubt}.", run.printed, seconds)
    return Trial(
        status="failed" if failures else "passed",
        failures=failures,
        error=None,
        trajectory=_trajectory(task),
        outcome=task["outcome"],
        steps=task["step_count"],
        tool_calls=task["tool_calls"],
        tool_failures=task["tool_failures"],
        cost_usd=task["cost_usd"] if task["model_calls"] else task["cost_usd"] or 0.0,
        unpriced_calls=task["unpriced_calls"],
        seconds=seconds,
        printed=run.printed if failures else "",
        task_id=None,
        isolation=None,
    )


def _obstacle(run: Run, task: Task) -> str | None:
    if run.miss and run.miss["type"] == "unmocked_tool":
        return run.miss["message"]
    failure = provider_failure(task["steps"], run)
    gave_up = failure and (failure["step_id"] or run.error or run.raised)
    return failure["message"] if failure and gave_up else None


def _unwatched(case: Case, run: Run, task: Task) -> str | None:
    """A limit on a tool is kept by any run whose calls of it no mock would see."""
    unseen = set(run.unseen) - {call.get("tool_name") for call in calls_of(task)}
    for one in case.expectations:
        if one.limits_tool in unseen:
            return (
                f"the model asked for {one.limits_tool}, and no mock has that name, so {one.key} "
                f"could not fail. Put @steptrace.tool(name={one.limits_tool!r}) on its function, "
                "or use the decorated function's name in the case"
            )
    return None


def not_run(error: str, printed: str, seconds: float) -> Trial:
    return Trial(
        status="error",
        failures=[],
        error=error,
        trajectory=[],
        outcome=None,
        steps=0,
        tool_calls=0,
        tool_failures=0,
        cost_usd=None,
        unpriced_calls=0,
        seconds=seconds,
        printed=printed,
        task_id=None,
        isolation=None,
    )


def unknown_tools(case: Case, runs: Sequence[Run]) -> list[str]:
    """Warnings of limits that nothing could break. No failure: a fix may have removed the tool."""
    if not any(run.ending for run in runs):
        return []
    known = {
        *case.mock_tools,
        *(name for run in runs if run.ending for name in run.ending["tools"]),
    }
    for event in (event for run in runs for event in run.events):
        known.update(map(str, [event.get("tool_name", ""), *event.get("candidates", ())]))
    warnings = []
    for one in case.expectations:
        if one.limits_tool and one.limits_tool not in known:
            near = get_close_matches(one.limits_tool, known, 1)
            advice = f"did you mean {near[0]}?" if near else "if it has one, add it to mock_tools"
            warnings.append(
                f"{case.file}:{one.line}: {one.key} cannot fail, since the agent showed no tool "
                f"named {one.limits_tool}; {advice}"
            )
    return warnings


def _failures(case: Case, run: Run, task: Task) -> list[Failure]:
    cut_short = (run.miss and run.miss["message"]) or run.crash or run.error
    failures = [
        Failure(key=one.key, line=one.line, expected=one.wanted, actual=actual)
        for one in case.expectations
        if (one.holds_throughout or not cut_short) and (actual := one.test(task))
    ]
    if run.raised and not _may_raise(case, task):
        said = ": ".join(filter(None, map(run.raised.get, ("error_type", "error_message"))))
        cut_short = cut_short or f"The agent raised {said}"
    if cut_short:
        wanted = "the agent runs to its end"
        failures.append(Failure(key="run", line=case.line, expected=wanted, actual=cut_short))
    return failures


def _may_raise(case: Case, task: Task) -> bool:
    """Only if the case names that very ending. A state reached before a crash is no ending."""
    ending: Task = {**task, "steps": []}
    return task["outcome"] != "completed" and any(
        one.key == "final_state" and one.test(ending) is None for one in case.expectations
    )


def _trajectory(task: Task) -> list[str]:
    lines, number = [], 1
    for text, repeats in groupby(map(_call_line, calls_of(task))):
        times = len(list(repeats))
        lines.append(f"{number}. {text}" + (f"  ({times} times)" if times > 1 else ""))
        number += times
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 10 : -10] = ["…"]
    ending = " / ".join(filter(None, (task["outcome"], task["terminal_reason"])))
    response = "" if task["output"] is None else f": {value_text(task['output'], 200)}"
    return [*lines, f"Ended as {ending}{response}"]


def _call_line(call: Step) -> str:
    result = error_text(call) if has_failed(call) else value_text(call.get("tool_result"))
    return f"{call_text(call.get('tool_name', ''), call.get('tool_args'))} → {result}"
