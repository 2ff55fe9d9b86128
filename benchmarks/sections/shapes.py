"""Load in awkward shapes: many small senders, one very long task, and repeated history."""

from benchmarks.harness.load import Load
from benchmarks.harness.timing import Figures, new_task
from benchmarks.harness.workloads import Workload, chat
from benchmarks.systems.base import Server, System
from benchmarks.systems.peers import Peer

HISTORY_LENGTHS = (9, 29, 89)
_SENDERS = 50


def senders(system: System, scale: float) -> Figures:
    each = max(round(200 * system.share * scale), 10)
    requests = [system.single_events(each, seed) for seed in range(_SENDERS)]
    with system:
        events, seconds = system.ingest(*requests)
    yield "senders.rate", events / seconds


def long_task(system: System, scale: float) -> Figures:
    """Twenty spans a request. With linear time, the long task takes four times the short one's."""
    steps = max(round(2500 * system.share * scale), 20)
    short, long = (Load(Workload(1, seed=n, steps=steps * n, days=1), 20) for n in (1, 4))
    with system:
        if isinstance(system, Server):
            system.ingest(new_task())  # Or else the short task would pay for what loads late.
        short_s, long_s = system.ingest(short)[1], system.ingest(long)[1]
    yield "long.steps", steps * 4
    yield "long.seconds", long_s
    yield "long.growth", long_s / short_s


def history(system: System, scale: float) -> Figures:
    """With linear growth, the bytes for a span are the same in tasks of any length."""
    size = round(13_500 * system.share * scale)

    def spans_added(steps: int) -> int:
        return system.ingest(Load(chat(max(size, 1), seed=steps, steps=steps), 100))[0]

    if isinstance(system, Peer):  # One store will do, as SQLite grows a page at a time.
        with system:
            for steps in HISTORY_LENGTHS:
                before, spans = system.disk_bytes(), spans_added(steps)
                yield f"history.{steps}", (system.disk_bytes() - before) / spans
        return
    for steps in HISTORY_LENGTHS:
        with system:
            spans = spans_added(steps)
            yield f"history.{steps}", system.disk_bytes() / spans
