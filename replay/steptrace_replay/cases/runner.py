"""Running cases, each trial in a replay worker of its own."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from steptrace.event import Step, notes
from steptrace.event.facts import has_failed, is_model_call
from steptrace.policy.rules import load_policy
from steptrace_analysis.contract.task import Task
from steptrace_analysis.evals.runs import ORIGIN
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import build_task
from steptrace_analysis.tasks.pricing import list_cost
from steptrace_replay.cases.files import Case
from steptrace_replay.cases.judging import judge, not_run, unknown_tools
from steptrace_replay.cases.report import CaseResult, Status, Trial
from steptrace_replay.cases.result_checks import HELD, LIVE_COST
from steptrace_replay.cases.source import FACTORY
from steptrace_replay.contract.plan import Job, Plan, new_job
from steptrace_replay.contract.run import Run
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import events_to_store

Keep = Callable[[Case, Trial, list[Step]], None]


@dataclass(frozen=True)
class Options:
    agent: str
    trials: int = 1
    live: bool = False
    """Use the agent's own model, also in a case that has model turns."""
    policy: Path | None = None
    """Takes the place of each case's own."""
    allow_hosts: Sequence[str] = ()
    allow_write: Sequence[str] = ()
    timeout_s: float = 60
    jobs: int = 1
    import_path: Sequence[str] = ()
    python: str | None = None
    settings: Settings = field(default_factory=Settings)


class Runner:
    """``keep`` is given the events of every trial, also of one that could not run."""

    def __init__(self, options: Options, keep: Keep | None = None) -> None:
        self._options, self._keep = options, keep
        self._workers = Workers(
            options.import_path, settings=options.settings, python=options.python
        )
        self._pool = ThreadPoolExecutor(options.jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._workers.__exit__(*error)

    def run(self, cases: Sequence[Case]) -> Iterator[CaseResult]:
        """In the order given. A policy that cannot be read raises ``FileError`` before any runs."""
        for path in {self._options.policy or case.policy for case in cases}:
            if path:
                load_policy(path)
        trials = range(self._options.trials)
        runs = self._pool.map(self._run, (self._job(case) for case in cases for _ in trials))
        for case in cases:
            # Judged on this thread, so that a user's check need not be safe across threads.
            ran = [next(runs) for _ in trials]
            done = [self._judge(case, *one) for one in ran]
            statuses = [trial["status"] for trial in done]
            worst: tuple[Status, ...] = ("error", "failed", "passed")
            yield CaseResult(
                case_id=case.case_id,
                file=case.file,
                line=case.line,
                status=next(status for status in worst if status in statuses),
                passed_trials=statuses.count("passed"),
                expected=[expectation.wanted for expectation in case.expectations],
                warnings=unknown_tools(case, [run for _, run, _ in ran]),
                trials=done,
            )

    def _job(self, case: Case) -> Job:
        options = self._options
        live = options.live or case.model_turns is None
        plan = Plan(model="live" if live else "recorded", allow_hosts=list(options.allow_hosts))
        plan["allow_write"] = list(options.allow_write)
        if policy := options.policy or case.policy:
            plan["policy"] = str(policy.resolve())
        entry = Step(task_id=case.task_id, step_id="task", kind="task", input=case.input)
        entry["derived"] = ["kind"]  # The agent need not open a task itself.
        entry["attributes"] = {notes.INPUT_TYPES: case.input_types}
        entry.update(cast(Step, case.context))
        job = new_job(options.agent, case.task_id, case.input, [entry], plan)
        job["state"] = case.state
        if case.history is not None:
            job["history"] = case.history
        data = {"text": case.text, "file": case.file, "case_id": case.case_id}
        job["source"] = {"factory": FACTORY, "data": data}
        job["mocked_tools"] = [name for name in case.mock_tools if name != "*"]
        job["watch"] = [one.looks_for for one in case.expectations if one.looks_for]
        return job

    def _run(self, job: Job) -> tuple[Job, Run, float]:
        started = time.monotonic()
        run = self._workers.run(job, self._options.timeout_s)
        return job, run, round(time.monotonic() - started, 3)

    def _judge(self, case: Case, job: Job, run: Run, seconds: float) -> Trial:
        events = [event | {"origin": ORIGIN} for event in events_to_store(job, run)]
        for event in events:
            event.pop("replay_of", None)
        if run.error and not run.events:
            trial = not_run(run.error, run.printed, seconds)
        else:
            trial = judge(case, run, self._assemble(job, run, events), seconds)
        trial["isolation"] = run.isolation
        if self._keep:
            self._keep(case, trial, events)
        return trial

    def _assemble(self, job: Job, run: Run, events: list[Step]) -> Task:
        task = build_task(job["replay_task_id"], events, settings=self._options.settings)
        self._price_as_live(task)
        for step in task["steps"]:
            if held := run.held.get(step["step_id"]):
                step["attributes"] = step.get("attributes", {}) | {HELD: held}
        return task

    def _price_as_live(self, task: Task) -> None:
        """Turns from a case are free, and a limit on cost would otherwise never be reached."""
        for step in task["steps"]:
            if step.get("replayed") and is_model_call(step) and not has_failed(step):
                cost = list_cost(step, self._options.settings.prices)
                step["attributes"] = step.get("attributes", {}) | {LIVE_COST: cost}
