"""What a test said of each stored trial, whatever anybody has said of it since."""

from collections.abc import Sequence
from dataclasses import replace

from steptrace_analysis.contract.service import Selection, Service
from steptrace_analysis.contract.task import Score, Task, TaskSummary
from steptrace_analysis.evals.runs import ORIGIN, run_of
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.diagnosis import diagnose
from steptrace_analysis.tasks.outcomes import COULD_NOT_RUN, default_success, verdict

_OVERRULED = ("score.success:true score.success:false", f"scored:success -score_source:{ORIGIN}")
"""The searches for the trials whose ``success`` may not be the test's. Only those are read."""
PEOPLE = ("dashboard", "sample")
"""The sources of the verdicts that are given on pages."""


def as_tested(
    service: Service, selection: Selection, trials: Sequence[TaskSummary], settings: Settings
) -> list[TaskSummary]:
    """The selection's trials, with the test's own result, or ``None``, as ``success``."""
    own = {
        task["task_id"]: _result(task, settings)
        for terms in _OVERRULED
        for task in service.iter_tasks(replace(selection, q=f"origin:{ORIGIN} {terms}"))
    }

    def result(trial: TaskSummary) -> bool | None:
        if trial["terminal_reason"] == COULD_NOT_RUN:
            return None
        unchecked = run_of(trial) and trial["success_basis"] != "judged"
        return own.get(trial["task_id"], None if unchecked else trial["success"])

    return [trial | {"success": result(trial)} for trial in trials]


def reason(service: Service, trial: TaskSummary) -> str:
    """Why a trial from ``as_tested`` failed or has no result."""
    task = service.get_outline(trial["task_id"])
    if comment := next((score.get("comment") for score in _test_scores(task)), None):
        return comment
    if trial["success"] is None:
        return "The server did not receive this trial's result."
    return diagnose(trial, task["steps"], task["findings"])["sentence"]


def _result(task: Task, settings: Settings) -> bool | None:
    said = verdict(task["steps"], _test_scores(task)[:1])
    if said is None and not run_of(task):
        return default_success(task["outcome"], escalated_is_success=settings.escalated_is_success)
    return said


def _test_scores(task: Task) -> list[Score]:
    """Oldest first. A harness other than ``steptrace eval`` may name any source, or none."""
    own = [score for score in task["scores"] if score.get("source") == ORIGIN]
    if own or run_of(task) or any("success" in step for step in task["steps"]):
        return own
    return [s for s in task["scores"] if s["name"] == "success" and s.get("source") not in PEOPLE]
