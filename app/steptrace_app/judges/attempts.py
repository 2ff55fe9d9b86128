"""What a judge leaves in the store: its score, and a task of its own for each attempt.

That task has the origin ``judge``, which keeps it out of production figures and gives its cost a
table of its own. It holds no text and only a digest of the judged task's id, so nothing of a
deleted task stays behind, and deleting one doesn't give back what was spent on it.
"""

import hashlib
import secrets
from collections.abc import Iterator
from typing import Any

from steptrace.times import now_iso
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.service import Selection, Service
from steptrace_analysis.contract.task import TaskSummary
from steptrace_analysis.tasks.scores import JUDGE_ORIGIN, JUDGE_PREFIX
from steptrace_analysis.wording.formats import one_line
from steptrace_app.judges.judge import Attempt, Fault, Verdict

_UNSURE = "UNSURE"
_PAGE = 500
_CAUSE_CHARS = 80
_REASON_CHARS = 4000


def listed(service: Service, selection: Selection) -> Iterator[TaskSummary]:
    cursor = None
    while True:
        page = service.find_tasks(selection, limit=_PAGE, cursor=cursor)
        yield from page["tasks"]
        if not (cursor := page["next_cursor"]):
            return


def digest(task_id: str) -> str:
    return hashlib.sha256(task_id.encode()).hexdigest()[:16]


class Attempts:
    def __init__(self, service: Service, name: str, score: str) -> None:
        self._service, self._name, self._score = service, name, score
        self._own = f"origin:{JUDGE_ORIGIN} goal:{name}"

    def record(self, task_id: str, attempt: Attempt, latency_ms: float) -> None:
        """The cost goes first, so that a crash in between loses a verdict and never spend."""
        result, at = attempt.result, now_iso()
        own = {
            "task_id": f"judge-{self._name}-{digest(task_id)}-{secrets.token_hex(4)}",
            "origin": JUDGE_ORIGIN,
            "goal": self._name,
            "started_at": at,
            "latency_ms": round(latency_ms, 3),
        }
        end = {"step_id": "task", "kind": "task", "terminal": "completed"}
        if isinstance(result, Fault):
            end |= {"terminal": "failed", "terminal_reason": result.code}
        elif result is None:
            end["terminal_reason"] = _UNSURE
        call = {"step_id": "call", "parent_id": "task", "kind": "model", **attempt.call}
        receipt = self._service.add_steps([own | end, *([own | call] if attempt.call else [])])
        if isinstance(result, Verdict) and not receipt["rejected"]:
            receipt = self._service.add_scores([self._as_score(task_id, result, at)])
        if receipt["rejected"]:
            raise BadInputError(f"could not store a verdict: {receipt['rejected'][0]['reason']}")

    def unsure(self) -> set[str]:
        """The digests of the tasks on which the judge could not tell."""
        return self._digests(Selection(f"{self._own} reason:{_UNSURE}"))

    def tried(self, since: str) -> set[str]:
        """The digests of the tasks that were put to the judge, with any result."""
        return self._digests(Selection(self._own, since))

    def spent_usd(self, since: str, per_unpriced_call: float) -> float:
        stats = self._service.stats(Selection(self._own, since))
        return (stats["cost_usd"] or 0) + stats["unpriced_calls"] * per_unpriced_call

    def _digests(self, selection: Selection) -> set[str]:
        ids = (task["task_id"] for task in listed(self._service, selection))
        return {task_id.split("-")[-2] for task_id in ids if "-" in task_id}

    def _as_score(self, task_id: str, verdict: Verdict, at: str) -> dict[str, Any]:
        """A judge has one score id, so judging a task again replaces its verdict."""
        source = JUDGE_PREFIX + self._name
        return {
            "task_id": task_id,
            "name": self._score,
            "value": verdict.passed,
            "score_id": source,
            "source": source,
            "created_at": at,
            "comment": verdict.reason[:_REASON_CHARS],
            "cause": one_line(verdict.cause or "", _CAUSE_CHARS),
            "step_id": verdict.step_id,
        }
