"""What the readers of the different formats hand on."""

from dataclasses import dataclass
from typing import Any

from steptrace_analysis.contract.errors import BadInputError
from steptrace_collector.events.notation import Notation


@dataclass(slots=True)
class Item:
    """One value from a file: an event, a run, a request or a row."""

    value: Any
    """Clean JSON values, or ``Unreadable``. Protobuf gives a ``Decoded`` straight away."""
    size: int
    """About how many bytes it took."""
    line: int | None = None
    index: int | None = None
    """Its place in an array, or among a binary file's rows, from 1."""
    envelope: tuple[str, dict[str, Any]] | None = None
    """For an element of a list inside an object: the list's key and the other members."""
    notation: Notation | None = None
    """How its table writes dates and numbers."""


class UnknownFormatError(BadInputError):
    """The file is none of the things that can be imported."""
