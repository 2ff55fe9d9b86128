"""Each workload into an empty store from one sender, and then the reads that all systems have."""

from collections.abc import Callable
from functools import lru_cache

from benchmarks.harness import timing
from benchmarks.harness.load import Load
from benchmarks.harness.timing import Figures
from benchmarks.harness.workloads import Workload, chat, plain
from benchmarks.systems.base import Server, System
from benchmarks.systems.peers import Peer


@lru_cache(maxsize=2)
def _load(workload: Callable[[int], Workload], spans: int) -> Load:
    return Load(workload(spans))


def measure(system: System, scale: float) -> Figures:
    for name, workload, size in (("plain", plain, 200_000), ("chat", chat, 50_000)):
        load = _load(workload, max(round(size * system.share * scale), 10))
        with system:
            empty = system.disk_bytes() if isinstance(system, Peer) else 0
            spans, seconds = system.ingest(load)
            yield f"{name}.spans", spans
            yield f"{name}.rate", spans / seconds
            if isinstance(system, Server):
                system.prepare_reads()
                yield f"{name}.open", timing.open_task_ms(system)
                if name == "plain":
                    yield "plain.found", timing.search_found_ms(system)
                    yield "plain.absent", timing.search_absent_ms(system)
                    yield "plain.latest", timing.latest_ms(system)
            yield f"{name}.disk", (system.disk_bytes() - empty) / system.sent().spans
