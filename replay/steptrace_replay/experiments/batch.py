"""Many replays, side by side."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.task import Task
from steptrace_replay.contract.plan import Plan
from steptrace_replay.contract.result import ReplayResult
from steptrace_replay.host.readiness import check_replayable
from steptrace_replay.host.replayer import Replayer

DEFAULT_JOBS = min(os.cpu_count() or 1, 8)


class Replayed(NamedTuple):
    plan: Plan
    result: ReplayResult
    run: Task | None


def replay_all(
    replayer: Replayer, work: Iterable[tuple[Task, Plan]], jobs: int = DEFAULT_JOBS
) -> Iterator[Replayed]:
    """In the order given, holding few tasks at a time. Raises if the agent cannot be loaded."""

    def replay(task: Task, plan: Plan) -> Replayed:
        result, run = replayer.replay(task, plan)
        if run is None and check_replayable(task, plan)["replayable"]:
            raise BadInputError(f"{result['printed']}{result['summary']}")
        return Replayed(plan, result, run)

    pool = ThreadPoolExecutor(jobs)
    started: deque[Future[Replayed]] = deque()
    try:
        for task, plan in work:
            started.append(pool.submit(replay, task, plan))
            if len(started) > 2 * jobs:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def total_spent(results: Iterable[ReplayResult]) -> float | None:
    """Unknown if any part is."""
    spent = [result["spent_usd"] for result in results]
    return None if None in spent else round(sum(usd or 0 for usd in spent), 12)
