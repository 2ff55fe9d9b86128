"""What a sender's way of writing leaves open, and only the user can settle."""

from dataclasses import dataclass
from datetime import UTC, tzinfo


@dataclass(frozen=True, slots=True)
class Notation:
    day_first: bool | None = None
    """Whether 01/02/2026 is in February. While unknown, such a date is refused."""
    decimal_comma: bool | None = None
    """Whether 1,234 is a little over one. While unknown, such a number is refused."""
    point_may_group: bool = False
    """Whether 1.234 is open too, as it is in a file with semicolons between its cells."""
    timezone: tzinfo = UTC
    """The zone of times that name none."""


PLAIN = Notation()
