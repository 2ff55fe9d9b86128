"""Files to tasks, for tests that need no store."""

from collections import defaultdict

from steptrace_analysis.tasks.build import build_task
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources


def read(path, **options):
    """The records, and the problems as text without the file's name."""
    chunks = [chunk for source in find_sources([path]) for chunk in read_source(source, **options)]
    problems = [str(p).removeprefix(p.file).lstrip(",: ") for c in chunks for p in c.problems]
    return [record for chunk in chunks for record in chunk.records], problems


def read_clean(path, **options):
    records, problems = read(path, **options)
    assert problems == []
    return records


def tasks_in(path):
    events = defaultdict(list)
    for record in read_clean(path):
        events[record.stream].append(record.body)
    return [build_task(task_id, steps) for task_id, steps in events.items()]
