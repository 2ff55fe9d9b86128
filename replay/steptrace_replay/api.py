"""Replaying a task that is in hand, in a store, or on a server."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from steptrace.event import Step
from steptrace.times import now_iso
from steptrace_analysis.task import Task
from steptrace_replay.process import Run, run_worker
from steptrace_replay.recording import check_replayable
from steptrace_replay.remote import Remote
from steptrace_replay.result import ReplayResult
from steptrace_replay.session import Job
from steptrace_replay.verdict import judge

if TYPE_CHECKING:
    from steptrace_analysis.settings import Settings

Agent = str | Callable[[Any], Any]
"""``module:function``, found from the current directory, or a module's function itself."""

DEFAULT_TIMEOUT_S = 60.0


class Store(Protocol):
    """The part of the service that replay uses."""

    def get_task(self, task_id: str) -> Task: ...

    def add_steps(self, events: Sequence[Any]) -> object: ...


def replay(
    task_id: str, agent: Agent, *, url: str | None = None, timeout_s: float = DEFAULT_TIMEOUT_S
) -> ReplayResult:
    """Replay a task of the server at ``url`` (default ``STEPTRACE_URL``), and store the run."""
    return replay_stored(Remote(url), task_id, agent, timeout_s=timeout_s)


def replay_stored(
    service: Store, task_id: str, agent: Agent, *, timeout_s: float = DEFAULT_TIMEOUT_S
) -> ReplayResult:
    """Replay a stored task, and store the run under a new id. Raises only what the store does."""

    def keep(replay_task_id: str, events: list[Step]) -> Task:
        service.add_steps(events)
        return service.get_task(replay_task_id)

    return _replay(service.get_task(task_id), agent, timeout_s, keep)


def replay_task(
    task: Task,
    agent: Agent,
    *,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    settings: "Settings | None" = None,
) -> ReplayResult:
    """Replay a task as ``steptrace show --json`` prints it. Needs no server, stores nothing."""
    # Every worker imports this package, and the price list would triple its start-up time.
    from steptrace_analysis.build import build_task
    from steptrace_analysis.settings import Settings

    def build(replay_task_id: str, events: list[Step]) -> Task:
        return build_task(replay_task_id, events, settings=settings or Settings())

    return _replay(task, agent, timeout_s, build) | {"replay_task_id": None}


def _replay(
    task: Task, agent: Agent, timeout_s: float, assemble: Callable[[str, list[Step]], Task]
) -> ReplayResult:
    spec = agent if isinstance(agent, str) else f"{agent.__module__}:{agent.__qualname__}"
    readiness = check_replayable(task)
    if not readiness["replayable"]:
        return judge(task, None, Run(error=" ".join(readiness["lacks"])), spec)
    if spec.startswith("__main__:") or "<" in spec:
        reason = f"The agent runs in its own process, which cannot import {spec}."
        return judge(task, None, Run(error=f"{reason} Pass 'module:function' instead."), spec)
    job = Job(
        agent=spec,
        task_id=task["task_id"],
        replay_task_id=f"replay-{os.urandom(8).hex()}",
        input=task["input"],
        steps=task["steps"],
    )
    run = run_worker(job, timeout_s, () if isinstance(agent, str) else sys.path)
    if run.error and not run.events:
        return judge(task, None, run, spec)
    return judge(task, assemble(job["replay_task_id"], events_to_store(job, run)), run, spec)


def events_to_store(job: Job, run: Run) -> list[Step]:
    """The run's events, marked as a replay, with an end if the agent could not give one."""
    events = list(run.events)
    opened = [event for event in events if event.get("kind") == "task"]
    ending: Any = {}
    if run.miss:
        ending = {"terminal": "failed", "terminal_reason": "REPLAY_STOPPED_ON_MISS"}
    elif run.crash or run.error:
        ending = {"terminal": "failed", "error_message": run.crash or run.error}
        ending["terminal_reason"] = "PROCESS_DIED" if run.crash else "REPLAY_TIME_LIMIT"
    if not opened:
        start = min((event["started_at"] for event in events), default=now_iso())
        first = Step(task_id=job["replay_task_id"], step_id="task", kind="task", started_at=start)
        events.append(first | {"input": job["input"]} | ending)
    elif ending and "terminal" not in opened[-1]:
        opened[-1].update(ending)
    return [event | {"origin": "replay", "replay_of": job["task_id"]} for event in events]
