"""Trials as tasks that a server can store."""

from itertools import count
from typing import Any

from steptrace.event import Step
from steptrace.times import now_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Receipt, Service
from steptrace_analysis.evals.runs import ORIGIN, new_run_id
from steptrace_analysis.tasks.outcomes import COULD_NOT_RUN
from steptrace_replay.cases.files import Case
from steptrace_replay.cases.report import Trial

_BATCH = 500
_OPENING = ("task_id", "step_id", "kind", "started_at", "origin", "case_id")


class Outbox:
    """Without a ``version``, the run has the one that the agent records, or else its name."""

    def __init__(self, version: str | None, agent: str) -> None:
        self._version, self._agent = version, agent
        self._run, self._numbers = new_run_id(), count(1)
        self._events: list[Step] = []
        self._openings: list[dict[str, Any]] = []
        self._scores: list[dict[str, Any]] = []

    def add(self, case: Case, trial: Trial, events: list[Step]) -> None:
        task_id = trial["task_id"] = f"{self._run}-{next(self._numbers)}"
        ran, passed = trial["status"] != "error", trial["status"] == "passed"
        own = next((event["version"] for event in events if "version" in event), None)
        self._version = self._version or own
        for event in events:
            # The verdict is the case's, whatever the agent thought of its work.
            event.pop("success", None)
            event.update({"task_id": task_id, "origin": ORIGIN, "case_id": case.case_id})
            if ran and event.get("kind") == "task":
                event["success"] = passed
            elif not ran and (event.get("kind") == "task" or "terminal" in event):
                event.update({"terminal": "unknown", "terminal_reason": COULD_NOT_RUN})
        self._events += events
        opener = next(event for event in reversed(events) if event.get("kind") == "task")
        if trial["error"]:
            opener["error_message"] = trial["error"]
        self._openings.append({name: value for name, value in opener.items() if name in _OPENING})
        reasons = [f"Expected: {f['expected']}. Actual: {f['actual']}" for f in trial["failures"]]
        comment = trial["error"] or "\n".join(reasons)
        score = {"name": "success", "value": passed} if ran else {"name": "not_run", "value": True}
        score |= {"task_id": task_id, "source": ORIGIN, "created_at": now_iso()}
        self._scores.append(score | {"comment": comment} if comment else score)

    def send(self, service: Service) -> None:
        """The first request opens every trial, so a run that is partly sent has its true size."""
        version = {"version": self._version or self._agent}
        _check(service.add_steps([opening | version for opening in self._openings]))
        events = [{**event, **version} for event in self._events]
        for add, items in ((service.add_steps, events), (service.add_scores, self._scores)):
            for start in range(0, len(items), _BATCH):
                _check(add(items[start : start + _BATCH]))


def _check(receipt: Receipt) -> None:
    if rejected := receipt["rejected"]:
        raise BadInputError(f"a result was not stored: {rejected[0]['reason']}")
