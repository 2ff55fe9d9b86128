"""How often Explain names a failed run's first mistake, when it is not told what was expected.

python -m benchmarks.explain gpt-4o-airline.json [--misses]

The first mistake is the first accepted write that the benchmark does not expect or, with none, the
first expected write that was left out. The store gets only the messages, the case and the verdict.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steptrace_analysis.contract.service import Selection
from steptrace_analysis.contract.task import Task
from steptrace_analysis.explain.shapes import Suspect
from steptrace_analysis.settings.schema import Settings
from steptrace_app.service.local import LocalService
from steptrace_collector.importers.reader import read_source
from steptrace_collector.importers.sources import find_sources
from steptrace_store.engines.opening import open_engine

# Only the marking knows which tools change the airline's database.
_WRITES = ("book_", "cancel_", "update_", "send_")


@dataclass
class Marked:
    case: int
    tool: str
    call: int | None
    """Which of the run's tool calls was wrong, from 0. ``None`` for one that was left out."""


def first_mistake(run: dict[str, Any]) -> Marked | None:
    asked = [call["function"] for m in run["traj"] for call in m.get("tool_calls") or ()]
    answers = [m["content"] or "" for m in run["traj"] if m["role"] == "tool"]
    made = {
        number: (call["name"], _as_marked(json.loads(call["arguments"])))
        for number, (call, answer) in enumerate(zip(asked, answers, strict=False))
        if call["name"].startswith(_WRITES) and not answer.startswith("Error")
    }
    due = [(a["name"], _as_marked(a["kwargs"])) for a in run["info"]["task"]["actions"]]
    wrong = [(call[0], number) for number, call in made.items() if call not in due]
    left_out = [(c[0], None) for c in due if c[0].startswith(_WRITES) and c not in made.values()]
    mistakes: list[tuple[str, int | None]] = [*wrong, *left_out]
    return Marked(run["task_id"], *mistakes[0]) if mistakes and run["reward"] < 1 else None


def _as_marked(value: Any) -> Any:
    """The benchmark reads lists in any order, and only the number and date of a flight."""
    if isinstance(value, list):
        return Counter(map(repr, map(_as_marked, value)))
    if isinstance(value, dict):
        kept = ("flight_number", "date") if "flight_number" in value else sorted(value)
        return [(key, _as_marked(value.get(key))) for key in kept]
    return float(value) if type(value) is int else value


def is_right(suspect: Suspect, task: Task, marked: Marked) -> bool:
    if marked.call is None:
        return (suspect["kind"], suspect["tool_name"]) == ("missing_action", marked.tool)
    step = [step for step in task["steps"] if step["kind"] == "tool"][marked.call]
    return suspect["kind"] != "missing_action" and suspect["step_id"] == step["step_id"]


def explained(path: Path, *, with_cases: bool) -> Iterator[tuple[Task, Marked, list[Suspect]]]:
    runs = json.loads(path.read_text(encoding="utf-8"))
    blind = [
        {"run_id": number, "success": run["reward"] >= 1, "messages": run["traj"]}
        | ({"task_id": run["task_id"]} if with_cases else {})
        for number, run in enumerate(runs)
    ]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "blind.json")).write_text(json.dumps(blind))
        with closing(LocalService(open_engine(f"{folder}/a.duckdb"), Settings())) as service:
            for chunk in read_source(*find_sources([file])):
                service.add_records(chunk.records)
            for task in list(service.iter_tasks(Selection())):
                if marked := first_mistake(runs[int(task["task_id"].split("-")[0])]):
                    yield task, marked, service.explain(task["task_id"])["suspects"]


def tally(task: Task, marked: Marked, suspects: list[Suspect]) -> Counter[str]:
    right = [is_right(suspect, task, marked) for suspect in suspects]
    likely = [ok for ok, s in zip(right, suspects, strict=True) if s["confidence"] == "likely"]
    calls = [step for step in task["steps"] if step["kind"] == "tool"]
    writes = (n for n, s in enumerate(calls) if s["tool_name"].startswith(_WRITES))
    first_write = next((n for n in writes if "error_message" not in calls[n]), -1)
    return Counter(
        {
            "Runs": 1,
            "First write": int(first_write == marked.call),
            "First suspect": sum(right[:1]),
            "One of three": int(any(right)),
            "Likely": len(likely),
            "Likely and right": sum(likely),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--misses", action="store_true", help="list those of the even cases")
    arguments = parser.parse_args()
    for with_cases in (True, False):
        halves: list[Counter[str]] = [Counter(), Counter()]
        for task, marked, suspects in explained(arguments.file, with_cases=with_cases):
            halves[marked.case % 2].update(counts := tally(task, marked, suspects))
            if arguments.misses and not marked.case % 2 and not counts["First suspect"]:
                print(marked, *(f"\n    {s['confidence']}: {s['message']}" for s in suspects))
        for name, half in zip(("even", "odd"), halves, strict=True):
            print("with" if with_cases else "without", f"case ids, {name} cases:", dict(half))


if __name__ == "__main__":
    main()
