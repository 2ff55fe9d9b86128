"""What ``steptrace diff --json`` prints."""

from typing import Literal

from typing_extensions import TypedDict

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.contract.task import Diagnosis, TaskSummary


class Side(TypedDict):
    step_id: str
    number: int
    """The step's place among its task's counted steps, from 1."""
    kind: str
    label: str
    error: str | None
    cost_usd: float | None
    latency_ms: float | None


class Row(TypedDict):
    status: Literal["same", "changed", "only_a", "only_b"]
    diverges: bool
    """Whether the runs behave differently here, as opposed to handling different data."""
    reordered: bool
    """The other task makes the same read at another point, with no write in between."""
    a: Side | None
    b: Side | None
    changes: list[Change]
    """Paths start with the step's field, as in ``tool_args.amount``. Long values are cut."""
    more_changes: int


class Headline(TaskSummary):
    diagnosis: Diagnosis


class Comparison(TypedDict):
    a: Headline
    b: Headline
    same_input: bool
    """If so, another result or output diverges too, when nothing else does."""
    diverged: bool
    first_divergence: int | None
    """An index into ``rows``. ``None`` too when only the outcome or the output differs."""
    summary: str
    findings_gone: list[str]
    """The finding types that only ``a`` has."""
    findings_new: list[str]
    rows: list[Row]
