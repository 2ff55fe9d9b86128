"""Put tasks to a judge, one after another, within a spending cap."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from typing_extensions import TypedDict

from steptrace_analysis.contract.errors import BadInputError, NotFoundError
from steptrace_analysis.contract.search import quote, scored_by
from steptrace_analysis.contract.service import Selection, Service
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import without_scores
from steptrace_analysis.tasks.scores import JUDGE_ORIGIN
from steptrace_analysis.tasks.totals import known_cost
from steptrace_app.judges.attempts import Attempts, digest, listed
from steptrace_app.judges.checklist import ChecklistJudge
from steptrace_app.judges.function import FunctionJudge
from steptrace_app.judges.judge import Attempt, Estimate, Fault, Judge, Question, Verdict

ENDED = "-outcome:running,awaiting_approval"
_MOST_SILENCES = 3
"""A run stops once the model's server has failed this many times in a row."""


class Run(TypedDict):
    judge: str
    passed: int
    failed: int
    unsure: int
    errors: int
    without_content: int
    left: int
    """The tasks that were not reached, for the reason in ``stopped``."""
    stopped: Literal["cap", "no_answer"] | None
    cost_usd: float | None
    calls_without_usage: int
    """Left out of ``cost_usd``. The cap counts each at its worst."""
    max_cost_usd: float


class Forecast(TypedDict):
    judge: str
    tasks: int
    shortened: int
    without_content: int
    input_tokens: int | None
    cost_usd: float | None
    max_cost_usd: float


class Runner:
    def __init__(self, service: Service, settings: Settings, name: str) -> None:
        if name not in settings.judges:
            known = f"use {', '.join(settings.judges)}" if settings.judges else "see docs/judges.md"
            raise BadInputError(f"steptrace.toml declares no [judges.{name}]; {known}")
        self.name, self.own = name, settings.judges[name]
        self.attempts = Attempts(service, name, self.own.score)
        self.judge: Judge = (
            FunctionJudge(self.own.function)
            if self.own.function
            else ChecklistJudge(self.own, settings)
        )
        self._service, self._settings = service, settings

    def waiting(self, selection: Selection, *, again: bool = False) -> Iterator[str]:
        """The ended tasks that the judge has not answered yet, newest first."""
        q = selection.q.strip()
        # A pasted id means that task only as long as nothing is added to the search.
        for task in self._service.find_tasks(selection, limit=1)["tasks"]:
            if q == task["task_id"] or q in task["trace_ids"]:
                q = f"{'id' if q == task['task_id'] else 'trace'}:{quote(q)}"
        q += f" {ENDED}" if again else f" {ENDED} -{scored_by(self.name)}"
        unsure = set() if again else self.attempts.unsure()
        for task in listed(self._service, replace(selection, q=q)):
            if task["origin"] != JUDGE_ORIGIN and digest(task["task_id"]) not in unsure:
                yield task["task_id"]

    def forecast(self, task_ids: Iterable[str], cap_usd: float) -> Forecast:
        asked = [question and question.estimate for _, question in self._questions(task_ids)]
        estimates = [estimate for estimate in asked if estimate]
        tokens = [e.input_tokens for e in estimates if e.input_tokens is not None]
        return Forecast(
            judge=self.name,
            tasks=len(estimates),
            shortened=sum(estimate.shortened for estimate in estimates),
            without_content=len(asked) - len(estimates),
            input_tokens=sum(tokens) if tokens or not estimates else None,
            cost_usd=known_cost(e.cost_usd for e in estimates) if estimates else 0,
            max_cost_usd=cap_usd,
        )

    def run(
        self,
        task_ids: list[str],
        cap_usd: float,
        report: Callable[[str, Attempt], None],
        *,
        spent_usd: float = 0,
    ) -> Run:
        """Each verdict is stored as it comes, so a run may be cut short at any time."""
        self.judge.check_ready()
        run = Run(
            judge=self.name,
            passed=0,
            failed=0,
            unsure=0,
            errors=0,
            without_content=0,
            left=0,
            stopped=None,
            cost_usd=None,
            calls_without_usage=0,
            max_cost_usd=cap_usd,
        )
        charged, silences = spent_usd, 0
        costs: list[float | None] = []
        for task_id, question in self._questions(task_ids):
            if question is None:
                run["without_content"] += 1
                continue
            if silences >= _MOST_SILENCES or _exceeds(charged, question.estimate, cap_usd):
                run["stopped"] = "no_answer" if silences >= _MOST_SILENCES else "cap"
                run["left"] = len(task_ids) - task_ids.index(task_id)
                break
            started = time.monotonic()
            attempt = question.ask()
            self.attempts.record(task_id, attempt, (time.monotonic() - started) * 1000)
            cost, result = attempt.cost_usd, attempt.result
            costs.append(cost)
            charged += (question.estimate.ceiling_usd or 0) if cost is None else cost
            is_silent = isinstance(result, Fault) and result.code == "NO_ANSWER"
            silences = silences + 1 if is_silent else 0
            run[_count_of(result)] += 1
            report(task_id, attempt)
        run["cost_usd"] = known_cost(costs) if costs else 0
        run["calls_without_usage"] = costs.count(None)
        return run

    def _questions(self, task_ids: Iterable[str]) -> Iterator[tuple[str, Question | None]]:
        for task_id in task_ids:
            try:
                task = self._service.get_task(task_id)
            except NotFoundError:
                continue  # It was deleted after it was listed.
            # A judge that could read people's verdicts would seem to agree with them.
            yield task_id, self.judge.prepare(without_scores(task, self._settings))


def _exceeds(charged: float, estimate: Estimate, cap_usd: float) -> bool:
    """A function tells its cost only afterwards, so it is stopped once the cap is reached."""
    if estimate.ceiling_usd is None:
        return charged > 0 and charged >= cap_usd
    return charged + estimate.ceiling_usd > cap_usd


def _count_of(result: Verdict | Fault | None) -> Literal["passed", "failed", "unsure", "errors"]:
    if isinstance(result, Verdict):
        return "passed" if result.passed else "failed"
    return "unsure" if result is None else "errors"
