"""From pasted text to the task that it names."""

from steptrace_analysis.contract.errors import SteptraceError
from steptrace_analysis.contract.service import Selection, Service


def named_task(service: Service, text: str) -> str | None:
    """The id of the task that ``text`` names: by task id, trace id or an unambiguous prefix."""
    # An id copied out of a log line or a JSON document brings its quotes along.
    for name in dict.fromkeys(filter(None, (text.strip(), text.strip().strip("\"'`,")))):
        try:
            found = service.find_tasks(Selection(name), limit=2)["tasks"]
        except SteptraceError:
            return None  # The search that follows will say what is wrong.
        for task in found:
            traces = [trace for trace in task["trace_ids"] if trace.startswith(name.lower())]
            if name == task["task_id"] or name.lower() in traces:
                return task["task_id"]
            if len(found) == 1 and (traces or task["task_id"].startswith(name)):
                return task["task_id"]
    return None
