"""Bring the tasks of some batches up to date, setting aside what cannot be read."""

import logging
from collections.abc import Collection, Iterator, Sequence

from steptrace_analysis.errors import UnavailableError
from steptrace_analysis.formats import one_line
from steptrace_analysis.records import Record
from steptrace_analysis.settings import Settings
from steptrace_analysis.task import Task
from steptrace_collector.assemble import assemble
from steptrace_collector.linking import linked_groups
from steptrace_store import derived, sources
from steptrace_store.derived import Assembled, SetAside
from steptrace_store.engine import Change, Engine

log = logging.getLogger("steptrace.collector")

_MOST_TO_ISOLATE = 20
"""Finding a bad record takes several assemblies. Past this many, whole parts are set aside."""


def derive(
    engine: Engine, batches: Collection[int], settings: Settings, also: Sequence[Change]
) -> int:
    """Write the tasks together with ``also``, and return how many records that took."""
    arrived = sources.related_arrivals(engine, sources.streams_in(engine, batches))
    newest = sources.newest_by_stream(arrived)
    records = sources.read_records(engine, arrived)
    groups = []
    for group in linked_groups(records):
        streams = {record.stream for record in group}
        claimed = {record.link for record in group if record.link and record.kind != "step"}
        revision = max(newest[stream] for stream in streams)
        groups.append(Assembled(streams | claimed, revision, *assemble_safely(group, settings)))
    try:
        changes = derived.replacements(engine, groups, settings)
    except UnavailableError:
        raise
    except Exception:
        storable = [_storable(engine, group, settings) for group in groups]
        changes = derived.replacements(engine, storable, settings)
    engine.write([*changes, *also])
    return len(records)


def whole_tasks(engine: Engine, ids: set[str], settings: Settings) -> Iterator[Task]:
    """These tasks, assembled afresh from their source records."""
    records = sources.read_records(engine, sources.related_arrivals(engine, ids))
    for group in linked_groups(records):
        yield from (task for task in assemble_safely(group, settings)[0] if task["task_id"] in ids)


def assemble_safely(
    records: Sequence[Record], settings: Settings
) -> tuple[list[Task], list[SetAside]]:
    """A record that breaks a mapper stays stored, and a rebuild tries it again."""
    try:
        return assemble(records, settings), []
    except Exception:
        log.exception("could not assemble %r; setting aside the cause", records[0].stream)
    good: list[Record] = []
    aside: list[SetAside] = []
    parts = [sorted(records, key=lambda record: (record.stream, record.key))]
    while parts:  # Halving finds a record that fails alone, and also one that fails in company.
        part = parts.pop()
        try:
            assemble([*good, *part], settings)
            good += part
        except Exception as error:
            middle = len(part) // 2
            if middle and len(aside) < _MOST_TO_ISOLATE:
                parts += [part[middle:], part[:middle]]
            else:
                aside += [SetAside(r.stream, r.key, _reason(error), r.received_at) for r in part]
    return assemble(good, settings), aside


def _storable(engine: Engine, group: Assembled, settings: Settings) -> Assembled:
    try:
        derived.replacements(engine, [group], settings)
    except UnavailableError:
        raise
    except Exception as error:
        log.exception("could not store the tasks of %r; setting them aside", sorted(group.ids))
        aside = [SetAside(t["task_id"], "", _reason(error), t["started_at"]) for t in group.tasks]
        return Assembled(group.ids, group.revision, [], group.set_aside + aside)
    return group


def _reason(error: Exception) -> str:
    return one_line(f"{type(error).__name__}: {error}", 300)
