"""Timed reads. Each answer is checked, and each question is new to the server."""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from benchmarks.harness.load import Load
from benchmarks.harness.workloads import NEEDLE, plain
from benchmarks.systems.base import Server, expect

T = TypeVar("T")
Figures = Iterator[tuple[str, float]]

_ENOUGH_S = 4.0
_numbers = itertools.count(1000)


def timed(action: Callable[[], T]) -> tuple[float, T]:
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


def median_ms(measure: Callable[[], float], most: int) -> float:
    """Of up to ``most`` runs; a slow measure gets fewer."""
    samples, deadline = [measure()], time.monotonic() + _ENOUGH_S
    while len(samples) < most and time.monotonic() < deadline:
        samples.append(measure())
    return statistics.median(samples)


def new_task() -> Load:
    """It is the newest, so no earlier answer about recent or all tasks is right any more."""
    return Load(plain(10, next(_numbers), days=0, needles=False))


def open_task_ms(server: Server) -> float:
    chosen = iter(random.Random(next(_numbers)).sample(server.tasks, min(21, len(server.tasks))))

    def measure() -> float:
        task = next(chosen)
        ms, spans = timed(lambda: server.open_task(task.trace_id))
        expect("the task's spans", spans, task.steps + 1)
        return ms

    return median_ms(measure, min(21, len(server.tasks)))


def latest_ms(server: Server) -> float:
    def measure() -> float:
        server.ingest(new_task())
        ms, found = timed(server.latest)
        expect("the latest", found, [task.trace_id for task in sorted(server.tasks)[:-51:-1]])
        return ms

    return median_ms(measure, 9)


def search_found_ms(server: Server) -> float:
    """Each run looks for another part of the needle."""
    holders = [task.trace_id for task in sorted(server.tasks, reverse=True) if task.has_needle]

    def measure() -> float:
        start, cut = divmod(next(_numbers) % 20, 4)
        ms, found = timed(lambda: server.search(NEEDLE[start : len(NEEDLE) - cut]))
        expect("the tasks found", sorted(found), sorted(holders[:50]))
        return ms

    return median_ms(measure, 3)


def search_absent_ms(server: Server) -> float:
    """The word is spelled like the text around it, which makes a scan's work realistic."""

    def measure() -> float:
        ms, found = timed(lambda: server.search(f"malorinebasuto{next(_numbers)}"))
        expect("the tasks found", found, [])
        return ms

    return median_ms(measure, 3)
