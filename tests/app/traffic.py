"""Small tasks of one step, and the tasks behind a figure."""

from itertools import count

from steptrace_analysis.contract.service import Selection

_numbers = count()


def tasks(number, at, **fields):
    at = at if isinstance(at, str) else at.isoformat()
    step = {"started_at": at, "kind": "decision", "terminal": "completed", **fields}
    return [{"task_id": f"task-{next(_numbers):05d}", **step} for _ in range(number)]


def add(service, *groups):
    assert service.add_steps([step for group in groups for step in group])["rejected"] == []


def listed(service, search):
    stats = service.stats(Selection(**search))
    assert stats["hints"] == []
    return stats["tasks"]
