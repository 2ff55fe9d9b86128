"""How often each judge gives the verdict that people give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from typing_extensions import TypedDict

from steptrace_analysis.contract.task import Score
from steptrace_analysis.review.tally import wilson
from steptrace_analysis.tasks.outcomes import truth
from steptrace_analysis.tasks.scores import JUDGE_PREFIX, SPOT_CHECK, by_judge


class Agreement(TypedDict):
    judge: str
    score: str
    tasks: int
    """The tasks that the judge scored."""
    checked: int
    """Those of them that a person also scored in the spot check."""
    agreed: int
    interval: list[float] | None
    """The 95% interval of ``agreed / checked``."""
    missed_failures: int
    """The judge passed what the person failed."""
    false_alarms: int


def agreements(scored: Mapping[tuple[str, str], int], scores: Iterable[Score]) -> list[Agreement]:
    """``scored`` counts tasks by a judge's source and score name. ``scores`` are oldest first.

    Only the spot check counts, since people label other tasks when they look wrong.
    """
    scores = list(scores)
    people = {
        (score["task_id"], score["name"]): truth(score["value"])
        for score in scores
        if score.get("source") == SPOT_CHECK
    }
    latest = {(s["source"], s["name"], s["task_id"]): s["value"] for s in scores if by_judge(s)}
    pairs: defaultdict[tuple[str, str], Counter[tuple[bool | None, bool | None]]]
    pairs = defaultdict(Counter)
    for (source, name, task_id), value in latest.items():
        pairs[source, name][truth(value), people.get((task_id, name))] += 1
    found = []
    for (source, name), tasks in sorted(scored.items()):
        seen = pairs[source, name]
        agreed = seen[True, True] + seen[False, False]
        checked = agreed + seen[True, False] + seen[False, True]
        found.append(
            Agreement(
                judge=source.removeprefix(JUDGE_PREFIX),
                score=name,
                tasks=tasks,
                checked=checked,
                agreed=agreed,
                interval=wilson(agreed, checked),
                missed_failures=seen[True, False],
                false_alarms=seen[False, True],
            )
        )
    return found
