"""Trials as tasks that a server can store."""

from itertools import count
from typing import Any

from steptrace.event import Step
from steptrace.times import now_iso
from steptrace_analysis.errors import BadInputError
from steptrace_analysis.evals import ORIGIN, new_run_id
from steptrace_analysis.service import Service
from steptrace_replay.cases.files import Case
from steptrace_replay.cases.report import Trial

_BATCH = 500


class Outbox:
    """Without a ``version``, the run has the one that the agent records, or else its name."""

    def __init__(self, version: str | None, agent: str) -> None:
        self._version, self._agent = version, agent
        self._run, self._numbers = new_run_id(), count(1)
        self._events: list[Step] = []
        self._scores: list[dict[str, Any]] = []

    def add(self, case: Case, trial: Trial, events: list[Step]) -> None:
        task_id = trial["task_id"] = f"{self._run}-{next(self._numbers)}"
        passed = trial["status"] == "passed"
        own = next((event["version"] for event in events if "version" in event), None)
        self._version = self._version or own
        for event in events:
            # The verdict is the case's, whatever the agent thought of its work.
            event.pop("success", None)
            event.update({"task_id": task_id, "origin": ORIGIN, "case_id": case.case_id})
            if event.get("kind") == "task":
                event["success"] = passed
        self._events += events
        score = {"task_id": task_id, "name": "success", "value": passed, "source": ORIGIN}
        reasons = [f"Expected: {f['expected']}. Actual: {f['actual']}" for f in trial["failures"]]
        comment = {"comment": "\n".join(reasons)} if reasons else {}
        self._scores.append(score | comment | {"created_at": now_iso()})

    def send(self, service: Service) -> None:
        events = [event | {"version": self._version or self._agent} for event in self._events]
        for add, items in ((service.add_steps, events), (service.add_scores, self._scores)):
            for start in range(0, len(items), _BATCH):
                if rejected := add(items[start : start + _BATCH])["rejected"]:
                    raise BadInputError(f"a result was not stored: {rejected[0]['reason']}")
