"""Update tasks again and again with retention running, and see whether file and memory level off.

    python -m benchmarks.soak --minutes 10

Time is compressed in one way only: retention keeps tasks for a minute and payloads for half of
one, and runs every five seconds instead of every hour. All else runs as usual.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.load import Request, Totals
from benchmarks.harness.prose import Prose
from benchmarks.systems.base import expect
from benchmarks.systems.ours import OnDuckDB
from steptrace_analysis.contract.service import Selection

_KEPT_S, _RETENTION_EVERY_S, _SAMPLE_EVERY_S = 60, 5, 2
_TICK_S, _EVENTS_PER_TASK = 0.5, 12
_PARTS, _TOLERANCE = 9, 1.1
_SETTINGS = f"retention = {{ days = {_KEPT_S / 86_400}, payload_days = {_KEPT_S / 2 / 86_400} }}"
_SERVE = f"""
from steptrace_app import server
from steptrace_app.cli.main import main
server.RETENTION_EVERY_S = {_RETENTION_EVERY_S}
main()
"""


class Sample(NamedTuple):
    events: int
    tasks: int
    file_mib: float
    memory_mib: float


class _Hurried(OnDuckDB):
    def command(self) -> tuple[Sequence[object], Mapping[str, str]]:
        (self.folder / "steptrace.toml").write_text(_SETTINGS)
        (_, *arguments), variables = super().command()
        return [sys.executable, "-c", _SERVE, *arguments], variables


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=int, default=120, help="events a second")
    options = parser.parse_args()
    parts: list[Sample] = []
    print("| Minute | Events sent | Tasks stored | File, MiB | Memory, MiB |")
    print("|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, _Hurried(Path(folder)) as server:
        ticks = _ticks(round(options.rate * _TICK_S))
        for part in range(1, _PARTS + 1):
            samples = list(_samples(server, ticks, options.minutes * 60 / _PARTS))
            parts.append(Sample(*map(max, zip(*samples, strict=True))))
            cells = " | ".join(f"{value:,.0f}" for value in parts[-1])
            print(f"| {options.minutes * part / _PARTS:.1f} | {cells} |", flush=True)
        log = (server.folder.parent / "server.log").read_text()
        expect("tracebacks in the server's log", log.partition("Traceback")[2][-250:], "")
    print("\nEach row has the highest values since the row before.")
    verdicts = [_levels_off(parts, name) for name in Sample._fields[1:]]
    rates = [(b.events - a.events) / (options.minutes * 60 / _PARTS) for a, b in pairwise(parts)]
    if min(rates) * _TOLERANCE < options.rate:
        print(f"- The load fell to {min(rates):.0f} events/s, so this shows nothing; lower --rate")
        return 1
    return 0 if all(verdicts) else 1


def _ticks(open_tasks: int) -> Iterator[Request]:
    """Each request adds one event to every open task. A task that ends is replaced."""
    prose, started = Prose(1), time.monotonic()
    for tick in count():
        time.sleep(max(started + tick * _TICK_S - time.monotonic(), 0))
        events = []
        for lane in range(open_tasks):
            number, seq = divmod(tick + lane, _EVENTS_PER_TASK)
            event = {"task_id": f"{number}-{lane}", "step_id": str(seq), "seq": seq}
            asked, answered = prose.text(500).decode(), prose.text(500).decode()
            if seq == _EVENTS_PER_TASK - 1:
                event |= {"kind": "task", "terminal": "completed", "output": answered}
            elif seq % 2:
                event |= {"tool_name": "search", "tool_args": {"q": asked}, "tool_result": answered}
            else:
                event |= {"model": "gpt-4o", "input": asked, "output": answered, "input_tokens": 9}
            events.append(event)
        yield Request(json.dumps(events).encode(), Totals(len(events)), path="/v1/steps")


def _samples(server: OnDuckDB, ticks: Iterator[Request], seconds: float) -> Iterator[Sample]:
    """A read after each request makes the server write every open task's rows again."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(round(_SAMPLE_EVERY_S / _TICK_S)):
            server.send([next(ticks)])
            tasks = server.service.stats(Selection())["tasks"]
        size_bytes = server.service.status()["size_bytes"] or 0
        yield Sample(server.sent().spans, tasks, size_bytes / 2**20, server.memory_mib())


def _levels_off(parts: list[Sample], name: str) -> bool:
    third = _PARTS // 3
    middle, last = (max(getattr(s, name) for s in parts[n : n + third]) for n in (third, 2 * third))
    is_level = last <= middle * _TOLERANCE
    verdict = "levels off" if is_level else "still grows"
    print(f"- {name} {verdict}: {middle:,.0f} in the middle third, {last:,.0f} in the last")
    return is_level


if __name__ == "__main__":
    sys.exit(main())
