"""Records that ``steptrace export`` wrote."""

from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import Notation
from steptrace_collector.exporting import archive
from steptrace_collector.importers.items import Item

LISTS: tuple[str, ...] = ()


def recognises(item: Item) -> bool:
    return archive.MARKER in item.value


def decode(item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
    return Decoded([archive.record_from_json(item.value)])
