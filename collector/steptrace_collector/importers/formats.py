"""The registry of formats: which one a value in a file belongs to, and the records it gives.

To add a format, write a module that fits ``Format`` and list it in ``FORMATS``. The readers of
JSON, CSV and Parquet hand it their values, so it never sees bytes.
"""

from typing import Protocol

from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.decode import Unreadable
from steptrace_collector.events.errors import quoted
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import Notation
from steptrace_collector.importers import exports, otlp, step_events, tau2, transcripts
from steptrace_collector.importers.items import Item


class Format(Protocol):
    LISTS: tuple[str, ...]
    """Keys, in snake_case, whose list always holds this format's items."""

    def recognises(self, item: Item) -> bool:
        """The item's value is an object."""

    def decode(self, item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
        """Raises ``BadInputError`` when nothing in it can be kept."""


FORMATS: tuple[Format, ...] = (exports, otlp, tau2, transcripts, step_events)
"""The first that recognises a value reads it."""


def decode_item(item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
    value = item.value
    if isinstance(value, Decoded):
        return value
    if isinstance(value, Unreadable):
        raise BadInputError(value.reason)
    if not isinstance(value, dict):
        raise BadInputError(f"{quoted(value)} is not an object: write each event as a JSON object")
    return next(f for f in FORMATS if f.recognises(item)).decode(item, notation, occurrences)
