"""Who gave a score."""

from steptrace_analysis.contract.task import Score

JUDGE_PREFIX = "judge:"
"""A judge's scores have this and its name as their ``source``."""
JUDGE_ORIGIN = "judge"
"""The ``origin`` of the tasks that record a judge's own calls."""
SPOT_CHECK = "sample"
"""The ``source`` of people's scores on randomly drawn tasks."""


def by_judge(score: Score) -> bool:
    return score.get("source", "").startswith(JUDGE_PREFIX)
