"""OTLP/JSON, one resource at a time."""

from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import Notation
from steptrace_collector.importers.items import Item
from steptrace_collector.otlp.decode import Signal, decode_json

_SIGNALS: dict[str, Signal] = {"resource_spans": "traces", "resource_logs": "logs"}
LISTS = (*_SIGNALS, "resource_metrics")


def recognises(item: Item) -> bool:
    return item.listed_as in LISTS


def decode(item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
    """Metrics are dropped, as they are over HTTP: a collector's file holds all signals."""
    signal = _SIGNALS.get(item.listed_as)
    return decode_json(signal, {item.listed_as: [item.value]}) if signal else Decoded()
