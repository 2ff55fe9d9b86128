"""Measure steptrace beside MLflow, Phoenix and a floor, and print a table with the targets.

Figures are saved as they come. A later run replaces those of the sections that it repeats.
"""

import argparse
import signal
import sys
import time
import traceback
from pathlib import Path

from benchmarks import table
from benchmarks.harness.results import Results, describe_machine
from benchmarks.sections import agent, ingest, scale, shapes, start
from benchmarks.systems.base import System
from benchmarks.systems.floor import Floor
from benchmarks.systems.ours import OnClickHouse, OnDuckDB
from benchmarks.systems.peers import MLflow, Phoenix

SECTIONS = {
    "start": start.measure,
    "agent": agent.measure,
    "ingest": ingest.measure,
    "senders": shapes.senders,
    "long": shapes.long_task,
    "history": shapes.history,
    "scale": scale.measure,
}
SYSTEMS = {kind.name: kind for kind in (OnDuckDB, Floor, MLflow, Phoenix, OnClickHouse)}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="*", choices=SECTIONS, default=SECTIONS, help="none prints the table")
    add("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    add("--scale", type=float, default=1, help="multiplies every load; try 0.01")
    add("--cache", type=Path, default=Path(".bench_cache"), help="for the peers and the stores")
    add("--results", type=Path, help="default: results.json in the cache")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers are stopped.
    cache = options.cache.absolute()
    cache.mkdir(parents=True, exist_ok=True)
    results = Results(options.results or cache / "results.json")
    systems = [SYSTEMS[name](cache) for name in options.systems] if options.sections else []
    for system in systems:
        system.install()
    for section in options.sections:
        for system in systems:
            _run(section, system, options.scale, results)
    print(table.markdown(results))
    return 1 if results.failures else 0


def _run(section: str, system: System, scale: float, results: Results) -> None:
    figures, started = results.begin(system.name, section), time.monotonic()
    where = f"{section} on {system.name}"
    try:
        results.about |= describe_machine() | {table.TITLES[system.name]: system.version()}
        results.about.pop(f"Scaled, {where}", None)
        for name, value in SECTIONS[section](system, scale):
            figures[name] = value
            if scale != 1:
                results.about[f"Scaled, {where}"] = f"{scale:g} of the usual load"
            results.save()
            print(f"{system.name} {name} {value:,.2f}", file=sys.stderr)
    except Exception as error:  # One failure must not cost the rest of a long run.
        traceback.print_exc()
        results.failures[where] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    results.save()
    if figures:
        print(f"{where} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
