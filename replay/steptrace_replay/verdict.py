"""Whether a replayed run is the same as its original, and if not, whether it ended better."""

from steptrace.event import has_failed
from steptrace_analysis.calls import is_model_call, known_cost
from steptrace_analysis.task import Task
from steptrace_replay import advice
from steptrace_replay.divergences import find_divergences
from steptrace_replay.plan import Job
from steptrace_replay.result import Divergence, Effect, ReplayResult, RunFigures
from steptrace_replay.run import Run
from steptrace_replay.steps import entries

_FAILED = 0
_RANKS = {"completed": 2, "escalated": 1, "awaiting_approval": 1}
_UNRANKED = ("running", "unreported")


def judge(original: Task, replayed: Task | None, run: Run, job: Job) -> ReplayResult:
    result = ReplayResult(
        task_id=original["task_id"],
        replay_task_id=replayed["task_id"] if replayed else None,
        agent=job["agent"],
        verdict="error",
        effect=None,
        summary=run.error or "",
        first_divergence=None,
        divergences=[],
        stopped_on_miss=run.miss is not None,
        outcome_before=original["outcome"],
        outcome_after=None,
        findings_gone=[],
        findings_new=[],
        before=_figures(original, original["cost_usd"]),
        after=None,
        spent_usd=None if replayed and replayed["unpriced_calls"] else _spent(replayed),
        notes=run.notes,
        isolation=run.isolation,
        printed=run.printed,
    )
    if run.error or replayed is None:
        return result
    divergences = result["divergences"] = find_divergences(original, replayed, run, job["plan"])
    result["first_divergence"] = divergences[0] if divergences else None
    result["verdict"] = "diverged" if divergences else "identical"
    if not divergences:
        result["after"] = result["before"]
    if run.miss:
        result["effect"] = "inconclusive"
        result["summary"] = (
            f"inconclusive: {_why_stopped(run.miss, run)}"
            if divergences
            else "identical as far as the recording goes: it stops before the agent does"
        )
        return result
    result["outcome_after"] = replayed["outcome"]
    if not divergences:
        result["effect"] = "same"
        result["summary"] = "identical: the same calls, decisions and result"
        return result
    was, now = ({finding["type"] for finding in task["findings"]} for task in (original, replayed))
    result["findings_gone"], result["findings_new"] = sorted(was - now), sorted(now - was)
    result["effect"] = _effect(original, replayed, gone=bool(was - now), new=bool(now - was))
    result["summary"] = _summary(result)
    result["after"] = _figures(replayed, _production_cost(original, replayed, run))
    if "from_step" not in job["plan"] and any(d["type"] == "prompt" for d in divergences):
        result["effect"] = "inconclusive"
        result["summary"] = "inconclusive: the model's recorded answers were to another prompt"
    return result


def _why_stopped(miss: Divergence, run: Run) -> str:
    if miss["type"] == "prompt":
        cause = "the result that was changed" if run.remarks else "its new prompt"
        return f"the recorded model never saw {cause}; {advice.LIVE_FROM_STEP}"
    if miss["type"] == "blocked":
        return "stopped where the agent would have acted for real"
    if miss["type"] == "retry_limit":
        return f"stopped because the agent kept on calling {miss['name']}"
    return f"stopped at a call of {miss['name']} with no recorded answer"


def _figures(task: Task, cost_usd: float | None) -> RunFigures:
    return RunFigures(
        success=task["success"],
        judged=task["success_basis"] == "judged",
        steps=task["step_count"],
        tool_failures=task["tool_failures"],
        cost_usd=cost_usd,
    )


def _spent(replayed: Task | None) -> float:
    return (replayed["cost_usd"] if replayed else None) or 0.0


def _production_cost(original: Task, replayed: Task, run: Run) -> float | None:
    recorded = {step["step_id"]: step.get("cost_usd") for step in original["steps"]}
    return known_cost(
        recorded.get(run.pairs.get(step["step_id"], ""))
        if step.get("replayed")
        else step.get("cost_usd")
        for step in replayed["steps"]
        if is_model_call(step) or "cost_usd" in step or step["step_id"] in run.pairs
    )


def _rank(task: Task) -> int | None:
    """By what the run itself shows: a judge's verdict on the original is no part of it."""
    if task["outcome"] in _UNRANKED:
        return None
    disowned = any(step.get("success") is False for step in entries(task["steps"])[-1:])
    if task["outcome"] == "completed" and (disowned or "false_success" in task["finding_types"]):
        return _FAILED
    return _RANKS.get(task["outcome"], _FAILED)


def _effect(original: Task, replayed: Task, *, gone: bool, new: bool) -> Effect:
    before, after = _rank(original), _rank(replayed)
    if before is not None and after is not None and before != after:
        return "better" if after > before else "worse"
    # A crash removes findings too, by ending the run early.
    crashed = any(has_failed(step) for step in entries(replayed["steps"])[-1:])
    if new:
        return "worse"
    return "better" if gone and not crashed else "same"


def _summary(result: ReplayResult) -> str:
    parts = [f"{name} gone" for name in result["findings_gone"]]
    parts += [f"new {name}" for name in result["findings_new"]]
    before, after = result["outcome_before"], result["outcome_after"]
    if before != after:
        parts.append(f"{after} instead of {before}")
    detail = ", ".join(parts) or f"the run differs, but still ends {after}"
    return f"{result['effect']}: {detail.replace('_', ' ')}"
