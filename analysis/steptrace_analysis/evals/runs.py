"""Stored results of cases, arranged case by case and version against version."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from typing_extensions import TypedDict

from steptrace_analysis.contract.task import TaskSummary

ORIGIN = "eval"
_RUN = re.compile(r"(eval-[0-9a-f]{12})-\d+")


def new_run_id() -> str:
    """A run's trials are stored as ``RUN-1``, ``RUN-2``, …"""
    return f"eval-{os.urandom(6).hex()}"


def run_of(task: TaskSummary) -> str | None:
    """``None`` for a trial that ``steptrace eval`` did not store."""
    match = _RUN.fullmatch(task["task_id"])
    return match and match[1]


@dataclass
class Cell:
    """The trials of one case in the latest run that had it, for one version."""

    trials: list[TaskSummary] = field(default_factory=list)

    @property
    def passed(self) -> int:
        return sum(trial["success"] is True for trial in self.trials)

    @property
    def rated(self) -> list[TaskSummary]:
        """The trials that passed or failed. The others could not run, or were not received."""
        return [trial for trial in self.trials if trial["success"] is not None]

    @property
    def not_run(self) -> int:
        return len(self.trials) - len(self.rated)

    @property
    def passes(self) -> bool:
        return self.passed == len(self.trials)

    @property
    def rate(self) -> float | None:
        return self.passed / len(self.rated) if self.rated else None

    @property
    def telling(self) -> TaskSummary:
        """A trial that failed or, failing that, one that could not run, if there is any."""
        return min(self.trials, key=lambda trial: (False, None, True).index(trial["success"]))


def arrange(newest_first: Iterable[TaskSummary]) -> dict[str, dict[str, Cell]]:
    """By version, the most recently run first, and then by case. A missing version is ``""``."""
    versions: dict[str, dict[str, Cell]] = {}
    for task in newest_first:
        if task["case_id"] is None or (task["success"] is None and not run_of(task)):
            continue
        cell = versions.setdefault(task["version"] or "", {}).setdefault(task["case_id"], Cell())
        if not cell.trials or run_of(task) == run_of(cell.trials[0]):
            cell.trials.append(task)
    return versions


class PassRate(TypedDict):
    k: int
    value: float
    cases: int
    """Those with at least ``k`` rated trials."""


def pass_rate(cases: Mapping[tuple[int, int], int], k: int) -> PassRate:
    """pass^k by tau-bench's unbiased estimate, from the number of cases by (trials, successes)."""
    able = {key: count for key, count in cases.items() if key[0] >= k}
    passed = math.fsum(
        count * math.comb(successes, k) / math.comb(trials, k)
        for (trials, successes), count in able.items()
    )
    return PassRate(k=k, value=passed / sum(able.values()), cases=sum(able.values()))
