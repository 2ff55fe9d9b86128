"""Old against new, over the replays of many tasks."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from typing_extensions import TypedDict

from steptrace_analysis.tasks.totals import known_cost
from steptrace_replay.contract.result import ReplayResult, RunFigures
from steptrace_replay.experiments.batch import total_spent


class CohortFigures(TypedDict):
    success_rate: float | None
    mean_steps: float | None
    tool_failures: int
    cost_usd: float | None
    unpriced_tasks: int


class DivergenceGroup(TypedDict):
    """The replays whose first difference is of one type at one call, or that one cause stopped."""

    type: str
    name: str | None
    example: str
    task_ids: list[str]


class Cohort(TypedDict):
    tasks: int
    identical: int
    better: int
    worse: int
    same: int
    """Different, but neither better nor worse."""
    inconclusive: int
    errors: int
    compared: int
    """The replays that reached an end. Both sides' figures are over these tasks alone."""
    unjudged: int
    """Of those, the ones whose original was judged, and whose new run is taken at its word."""
    before: CohortFigures
    after: CohortFigures
    spent_usd: float | None
    divergences: list[DivergenceGroup]
    results: list[ReplayResult]


def summarise_cohort(results: Sequence[ReplayResult]) -> Cohort:
    kinds = Counter(r["effect"] if r["verdict"] == "diverged" else r["verdict"] for r in results)
    pairs = [(result["before"], result["after"]) for result in results if result["after"]]
    return Cohort(
        tasks=len(results),
        identical=kinds["identical"],
        better=kinds["better"],
        worse=kinds["worse"],
        same=kinds["same"],
        inconclusive=kinds["inconclusive"],
        errors=kinds["error"],
        compared=len(pairs),
        unjudged=sum(before["judged"] and not after["judged"] for before, after in pairs),
        before=_figures([before for before, _ in pairs]),
        after=_figures([after for _, after in pairs]),
        spent_usd=total_spent(results),
        divergences=_groups(results),
        results=list(results),
    )


def _figures(runs: Sequence[RunFigures]) -> CohortFigures:
    decided = [run["success"] for run in runs if run["success"] is not None]
    return CohortFigures(
        success_rate=fmean(decided) if decided else None,
        mean_steps=fmean(run["steps"] for run in runs) if runs else None,
        tool_failures=sum(run["tool_failures"] for run in runs),
        cost_usd=known_cost(run["cost_usd"] for run in runs),
        unpriced_tasks=sum(run["cost_usd"] is None for run in runs),
    )


def _groups(results: Sequence[ReplayResult]) -> list[DivergenceGroup]:
    groups: dict[tuple[str, str | None], DivergenceGroup] = {}
    for result in results:
        if first := result["first_divergence"]:
            group = DivergenceGroup(
                type=first["type"], name=first["name"], example=first["message"], task_ids=[]
            )
        elif result["verdict"] == "error":
            group = DivergenceGroup(type="error", name=None, example=result["summary"], task_ids=[])
        else:
            continue
        key = group["type"], group["name"] if first else group["example"]
        groups.setdefault(key, group)["task_ids"].append(result["task_id"])
    return sorted(groups.values(), key=lambda group: -len(group["task_ids"]))
