"""Who gave a score."""

from steptrace_analysis.contract.task import Score

JUDGE_PREFIX = "judge:"
"""A judge's scores have this and its name as their ``source``."""


def by_judge(score: Score) -> bool:
    return score.get("source", "").startswith(JUDGE_PREFIX)
