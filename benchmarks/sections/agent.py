"""What an agent and its developer wait for: imports, recording and replay."""

import json
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness.processes import environment
from benchmarks.harness.timing import Figures, median_ms, timed
from benchmarks.systems.base import System, expect
from benchmarks.systems.ours import COMMAND, OnDuckDB
from steptrace_analysis.contract.service import Selection
from steptrace_analysis.contract.task import Task
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer

_ROOT = Path(__file__).parents[2]
_AGENT = "benchmarks.harness.agent"
_IMPORTS = {
    "import": "import steptrace",
    "import.used": "from steptrace import task, tool, model",
    "import.otel": "from opentelemetry.sdk.trace import TracerProvider, export",
}


def measure(system: System, scale: float) -> Figures:
    if type(system) is not OnDuckDB:
        return
    for name, line in _IMPORTS.items():
        code = f"from time import perf_counter as t; s = t(); {line}; print((t() - s) * 1000)"
        yield name, statistics.median(float(_run(sys.executable, "-c", code)) for _ in range(7))
    yield "help", median_ms(lambda: timed(lambda: _run(COMMAND, "--help"))[0], 7)
    with system as server:
        report = json.loads(_run(sys.executable, "-m", _AGENT, server.url))
        expect("the steps", server.service.stats(Selection())["steps"], report.pop("steps"))
        yield from report.items()
        task = server.service.get_task("thirty")
        expect("the task's steps", task["step_count"], 30)
        with Workers([str(_ROOT)]) as workers:
            for name, store in (("replay", None), ("replay.stored", server.service)):
                replay = partial(_replay_ms, Replayer(f"{_AGENT}:run", workers, store=store), task)
                replay()  # Imports the agent.
                yield name, median_ms(replay, 21)


def _replay_ms(replayer: Replayer, task: Task) -> float:
    ms, (result, _) = timed(lambda: replayer.replay(task, {}))
    expect("the verdict", result["verdict"], "identical")
    return ms


def _run(*command: str | Path) -> bytes:
    return subprocess.check_output(command, cwd=_ROOT, env=environment())
