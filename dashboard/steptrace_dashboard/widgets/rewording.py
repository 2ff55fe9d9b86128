"""A stored replay's errors, with the page's controls in place of the command's flags."""

from steptrace.event import Step
from steptrace_analysis.contract.task import Task
from steptrace_analysis.tasks.diagnosis import diagnose
from steptrace_analysis.tasks.summary import PRODUCTION
from steptrace_replay.contract.advice import for_page
from steptrace_replay.worker.whatif import MISS_CODE


def reworded_step(step: Step) -> Step:
    """Only what replay wrote is changed: the error of a miss, or of a run that it ended."""
    ours = step.get("error_code") == MISS_CODE or step.get("terminal_reason", "")[:7] == "REPLAY_"
    if ours and "error_message" in step:
        return step | {"error_message": for_page(step["error_message"])}
    return step


def reworded(task: Task) -> Task:
    if task["origin"] == PRODUCTION:
        return task
    steps = [reworded_step(step) for step in task["steps"]]
    return task | {"steps": steps, "diagnosis": diagnose(task, steps, task["findings"])}
