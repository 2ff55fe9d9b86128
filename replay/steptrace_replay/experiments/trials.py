"""The spread of outcomes when one task is replayed several times against a live model."""

from collections import Counter
from collections.abc import Sequence

from typing_extensions import TypedDict

from steptrace_analysis.review.tally import wilson
from steptrace_replay.contract.result import ReplayResult
from steptrace_replay.experiments.batch import Replayed, total_spent


class Ending(TypedDict):
    outcome: str
    """Or ``stopped`` for a run that ended at a miss, and ``error`` for one that could not run."""
    tool_path: list[str]
    runs: int
    replay_task_id: str | None
    """One of them."""


class Trials(TypedDict):
    runs: int
    decided: int
    """The runs that reached an end that is a success or a failure."""
    succeeded: int
    success_rate: float | None
    interval: list[float] | None
    """The 95% Wilson interval of the rate."""
    endings: list[Ending]
    spent_usd: float | None
    results: list[ReplayResult]


def summarise_trials(trials: Sequence[Replayed]) -> Trials:
    results = [trial.result for trial in trials]
    verdicts = Counter(result["after"]["success"] for result in results if result["after"])
    decided = verdicts[True] + verdicts[False]
    endings: dict[tuple[str, ...], Ending] = {}
    for _, result, run in trials:
        outcome = result["outcome_after"] or ("stopped" if result["stopped_on_miss"] else "error")
        path = run["tool_path"] if run else []
        first = Ending(
            outcome=outcome, tool_path=path, runs=0, replay_task_id=result["replay_task_id"]
        )
        endings.setdefault((outcome, *path), first)["runs"] += 1
    return Trials(
        runs=len(results),
        decided=decided,
        succeeded=verdicts[True],
        success_rate=verdicts[True] / decided if decided else None,
        interval=wilson(verdicts[True], decided),
        endings=sorted(endings.values(), key=lambda ending: -ending["runs"]),
        spent_usd=total_spent(results),
        results=results,
    )
