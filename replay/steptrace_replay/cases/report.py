"""The result of running a suite: its shape, its figures, and how it compares with a baseline."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.evals.runs import PassRate, pass_rate
from steptrace_analysis.jsontext import loads
from steptrace_analysis.tasks.totals import known_cost
from steptrace_replay.contract.result import Isolation

Status = Literal["passed", "failed", "error"]
"""``error`` means that the case could not be run or judged, which says nothing of the agent."""


class Failure(TypedDict):
    key: str
    """The key in the case file."""
    line: int
    expected: str
    actual: str


class Trial(TypedDict):
    status: Status
    failures: list[Failure]
    error: str | None
    trajectory: list[str]
    outcome: str | None
    steps: int
    tool_calls: int
    tool_failures: int
    cost_usd: float | None
    """What the trial really spent. Mocks and model turns from the case are free."""
    unpriced_calls: int
    seconds: float
    printed: str
    task_id: str | None
    """Its id on the server, if it was sent to one."""
    isolation: Isolation | None


class CaseResult(TypedDict):
    case_id: str
    file: str
    line: int
    status: Status
    """``passed`` if every trial did."""
    passed_trials: int
    expected: list[str]
    warnings: list[str]
    trials: list[Trial]


class Comparison(TypedDict):
    regressions: list[str]
    """The cases that pass less often than they did, and new ones that fail."""
    improvements: list[str]
    missing: list[str]
    """In the baseline, but not in this run."""


class Report(TypedDict):
    agent: str
    passed: int
    failed: int
    errors: int
    success_rate: float | None
    """Over trials. Like the figures below, it leaves out those that could not run."""
    pass_k: list[PassRate]
    """From k = 1: the chance that k trials of a case all pass, averaged over the cases."""
    mean_steps: float | None
    tool_failure_rate: float | None
    cost_usd: float | None
    unpriced_calls: int
    baseline: Comparison | None
    cases: list[CaseResult]


def summarise(agent: str, cases: list[CaseResult], baseline: dict[str, float] | None) -> Report:
    trials = [trial for case in cases for trial in case["trials"] if trial["status"] != "error"]
    statuses = [case["status"] for case in cases]
    unpriced = sum(trial["unpriced_calls"] for trial in trials)
    cost = known_cost(trial["cost_usd"] for trial in trials)

    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    return Report(
        agent=agent,
        passed=statuses.count("passed"),
        failed=statuses.count("failed"),
        errors=statuses.count("error"),
        success_rate=ratio(sum(trial["status"] == "passed" for trial in trials), len(trials)),
        pass_k=pass_k([(c["passed_trials"], len(c["trials"])) for c in cases if _ran(c)]),
        mean_steps=ratio(sum(trial["steps"] for trial in trials), len(trials)),
        tool_failure_rate=ratio(
            sum(trial["tool_failures"] for trial in trials),
            sum(trial["tool_calls"] for trial in trials),
        ),
        cost_usd=None if unpriced and not cost else cost,
        unpriced_calls=unpriced,
        baseline=None if baseline is None else _compare(cases, baseline),
        cases=cases,
    )


def _ran(case: CaseResult) -> bool:
    return case["status"] != "error"


def pass_k(counts: Sequence[tuple[int, int]]) -> list[PassRate]:
    """From each case's passes and trials, up to the k that every case has."""
    return [
        pass_rate(Counter((trials, passes) for passes, trials in counts), k)
        for k in range(1, min((n for _, n in counts), default=0) + 1)
    ]


def _compare(cases: list[CaseResult], before: dict[str, float]) -> Comparison:
    now = {c["case_id"]: c["passed_trials"] / len(c["trials"]) for c in cases if _ran(c)}
    present = {case["case_id"] for case in cases}
    return Comparison(
        regressions=[name for name, rate in now.items() if rate < before.get(name, 1)],
        improvements=[name for name, rate in now.items() if rate > before.get(name, 1)],
        missing=[name for name in before if name not in present],
    )


def read_baseline(path: str | os.PathLike[str]) -> dict[str, float]:
    """Each case's pass rate in a saved report. One that could not run then has none."""
    try:
        cases = loads(Path(path).read_bytes())["cases"]
        return {str(c["case_id"]): c["passed_trials"] / len(c["trials"]) for c in cases if _ran(c)}
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, ArithmeticError):
        problem = "is no report of steptrace eval"
    raise BadInputError(f"the baseline {path} {problem}; make one with --save {path}")


def explain(case: CaseResult) -> str:
    """Why a case did not pass, by its first trial that didn't."""
    trial = next(trial for trial in case["trials"] if trial["status"] == case["status"])
    if trial["error"]:
        return "\n".join(filter(None, [trial["printed"].rstrip(), trial["error"]]))
    lines = []
    for failure in trial["failures"]:
        lines += [
            f"{case['file']}:{failure['line']}: {failure['key']}",
            f"  expected: {failure['expected']}",
            f"  actual:   {failure['actual']}",
        ]
    lines += ["Expected trajectory:", *(f"  - {wanted}" for wanted in case["expected"])]
    lines += ["Actual trajectory:", *(f"  {line}" for line in trial["trajectory"])]
    if trial["printed"].strip():
        lines += ["The agent printed:", trial["printed"].rstrip()[-2000:]]
    return "\n".join(lines)
