"""Labels and other scores as text, the same wherever they are shown."""

from collections import defaultdict
from collections.abc import Iterable

from steptrace_analysis.contract.task import Score
from steptrace_analysis.jsontext import as_text

LABEL = "label"
"""The name of a label whose author gave it none."""


def value_text(value: bool | float | str) -> str:
    """As it is typed in a search: ``true``, ``4`` or ``wrong amount``."""
    return as_text(value).removesuffix(".0") if isinstance(value, float) else as_text(value)


def score_text(name: str, value: bool | float | str) -> str:
    return value_text(value) if name == LABEL else f"{name}: {value_text(value)}"


def by_step(scores: Iterable[Score]) -> defaultdict[str | None, list[Score]]:
    """The scores of each step by its id, and those of the whole task under ``None``."""
    found: defaultdict[str | None, list[Score]] = defaultdict(list)
    for score in scores:
        found[score.get("step_id")].append(score)
    return found
