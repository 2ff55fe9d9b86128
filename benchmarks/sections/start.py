"""From the command to a server that answers, on a new store, and its memory at rest."""

import statistics
import time

from benchmarks.harness.timing import Figures, new_task, timed
from benchmarks.systems.base import Server, System, expect


def measure(system: System, scale: float) -> Figures:
    if isinstance(system, Server):
        rounds = [_one_start(system) for _ in range(system.starts if scale >= 1 else 1)]
        for name in rounds[0]:
            yield name, statistics.median(figures[name] for figures in rounds)


def _one_start(server: Server) -> dict[str, float]:
    with server:
        figures = {"ready": time.perf_counter() - server.started_at}
        server.ingest(new_task())
        expect("the task's spans", server.open_task(server.tasks[0].trace_id), 10)
        figures["first_task"] = time.perf_counter() - server.started_at
        time.sleep(1)
        figures["idle_memory"] = server.memory_mib()
        figures["first_page"], page = timed(lambda: server.http.get("/"))
        expect("the page's status", page.status_code, 200)
        return figures | {"page_memory": server.memory_mib()}
