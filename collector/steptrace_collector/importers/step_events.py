"""Step events and scores, as agents send them. Whatever no other format knows is read so."""

from steptrace_analysis.contract.records import Decoded
from steptrace_collector.events.identity import Occurrences
from steptrace_collector.events.notation import Notation
from steptrace_collector.events.scores import score_record
from steptrace_collector.events.spellings import snake_case
from steptrace_collector.events.steps import step_record
from steptrace_collector.importers.items import Item

LISTS: tuple[str, ...] = ()
_SCORE_KEYS = frozenset(
    {"task_id", "run_id", "trace_id", "name", "value", "score_id", "step_id"}
    | {"created_at", "ts", "timestamp", "comment", "cause", "source", "withdrawn"}
)


def recognises(item: Item) -> bool:
    return True


def decode(item: Item, notation: Notation, occurrences: Occurrences) -> Decoded:
    value = item.with_task_id()
    if len(value) <= 11 and {"name", "value"} <= set(map(snake_case, value)) <= _SCORE_KEYS:
        return Decoded([score_record(value, notation)])
    return Decoded([step_record(value, item.notation or notation, occurrences)])
