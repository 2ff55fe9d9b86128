"""Tables and headline figures as plain text, which a page and a report each draw their own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from steptrace_analysis.review.shapes import TaskSearch
from steptrace_analysis.wording.formats import count, money
from steptrace_analysis.wording.tones import Tone


@dataclass(frozen=True)
class Entry:
    """A cell that is more than its text."""

    text: str
    search: TaskSearch | None = None
    """The tasks behind it."""
    task_id: str | None = None
    tone: Tone | None = None
    """Makes it a badge."""


@dataclass(frozen=True)
class Spark:
    """A small bar chart in a cell."""

    bars: Sequence[tuple[str, float | None]]
    """A caption and a value for each."""

    @property
    def heights(self) -> list[float]:
        most = max((value or 0 for _, value in self.bars), default=0)
        return [(value or 0) / most if most else 0 for _, value in self.bars]


@dataclass(frozen=True)
class Examples:
    """What the first task shows, and a link to each."""

    text: str
    steps: Sequence[tuple[str, str | None]]
    """A task id and a step id for each."""


@dataclass(frozen=True)
class Command:
    """A shell command for the reader to copy."""

    label: str
    text: str


SheetCell = str | Entry | Spark | Examples | Command


@dataclass(frozen=True)
class Sheet:
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[SheetCell]]
    text: int = 1
    """How many of the first columns hold text. The rest hold figures."""


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    notes: Sequence[str]
    """What it leaves out, or what to hold it against. Empty ones are skipped."""
    search: TaskSearch


def on_judges(rated_by_judge: int) -> str:
    """The mark on a rate that judges decided in part. Empty when they did not."""
    return f"rests on a judge for {count(rated_by_judge, 'task')}" if rated_by_judge else ""


def spend(usd: float | None, unpriced_calls: int) -> str:
    """An amount beside the calls that it leaves out."""
    if usd is not None and unpriced_calls:
        return f"{money(usd)} + {count(unpriced_calls, 'unpriced call')}"
    return money(usd)
