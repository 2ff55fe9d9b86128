"""How often each finding fires on the passing and the failing runs of tau-bench and tau2-bench.

python -m benchmarks.findings gpt-4o-airline.json telecom-*.json [--hits] [--set loop_rounds=2]
"""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import get_args

from steptrace_analysis.contract.task import FindingType, Task
from steptrace_analysis.findings.detect import find_all
from steptrace_analysis.findings.thresholds import Thresholds
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.build import build_task
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources


def read_tasks(path: Path, settings: Settings) -> list[Task]:
    bodies: dict[str, dict[str, list]] = defaultdict(lambda: {"step": [], "score": []})
    for source in find_sources([path]):
        for chunk in read_source(source):
            if chunk.problems:
                sys.exit(str(chunk.problems[0]))
            for record in chunk.records:
                bodies[record.stream][record.kind].append(record.body)
    return [build_task(id_, of["step"], of["score"], settings) for id_, of in bodies.items()]


def print_table(runs: dict[str, list[Task]]) -> None:
    columns = {
        f"{name}, {label}": [task for task in tasks if task["success"] is success]
        for name, tasks in runs.items()
        for label, success in (("passing", True), ("failing", False))
    }
    rows = {"Finding": list(columns), "---": ["---:"] * len(columns)}
    rows["Runs"] = [len(tasks) for tasks in columns.values()]
    for name in get_args(FindingType):
        rows[f"`{name}`"] = [sum(name in t["finding_types"] for t in c) for c in columns.values()]
    rows["Any"] = [sum(bool(task["findings"]) for task in tasks) for tasks in columns.values()]
    for name, cells in rows.items():
        print("|", " | ".join(map(str, [name, *cells])), "|")


def print_speed(tasks: list[Task], thresholds: Thresholds) -> None:
    micros = []
    for task in tasks:
        start = time.thread_time()
        find_all(task["steps"], task["outcome"], thresholds)
        micros.append((time.thread_time() - start) * 1e6)
    steps = statistics.median(task["step_count"] for task in tasks)
    print(f"\nMedian per task: {steps:.0f} steps, {statistics.median(micros):.0f} µs of CPU")


def print_hits(runs: dict[str, list[Task]]) -> None:
    for name, tasks in runs.items():
        for task in tasks:
            verdict = "passing" if task["success"] else "failing"
            for finding in task["findings"]:
                print(name, task["task_id"], verdict, finding["type"], finding["message"], sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--hits", action="store_true", help="list every finding")
    parser.add_argument("--set", action="append", default=[], metavar="THRESHOLD=JSON")
    options = parser.parse_args()
    pairs = (text.partition("=") for text in options.set)
    thresholds = Thresholds(**{name: json.loads(value) for name, _, value in pairs})
    settings = Settings(findings=thresholds)
    runs = {path.stem: read_tasks(path, settings) for path in options.files}
    print_table(runs)
    print_speed([task for tasks in runs.values() for task in tasks], thresholds)
    if options.hits:
        print_hits(runs)


if __name__ == "__main__":
    main()
