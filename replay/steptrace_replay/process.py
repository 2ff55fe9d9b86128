"""Running the worker under a time limit, and collecting what it reported."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from steptrace.event import Step
from steptrace.runtime import IN_REPLAY
from steptrace_replay.result import Divergence
from steptrace_replay.session import Job

JOB_FILE, REPORT_FILE = "job.json", "report.jsonl"
_PRINTED_BYTES = 20_000


@dataclass
class Run:
    events: list[Step] = field(default_factory=list)
    miss: Divergence | None = None
    raised: dict[str, str] | None = None
    """The error fields of the exception that left the agent."""
    crash: str | None = None
    """How the process died, if it did so before the agent returned."""
    error: str | None = None
    """Why the replay could not run to an end."""
    printed: str = ""


def run_worker(job: Job, timeout_s: float, import_path: Sequence[str] = ()) -> Run:
    environment = os.environ | {IN_REPLAY: "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
    if import_path:
        environment["PYTHONPATH"] = os.pathsep.join(import_path)
    printed = bytearray()
    with tempfile.TemporaryDirectory(prefix="steptrace-replay-") as folder:
        Path(folder, JOB_FILE).write_text(json.dumps(job))
        Path(folder, REPORT_FILE).touch()
        # -P: a file of the agent's must not stand in for a module that the worker needs.
        command = [sys.executable, "-P", "-u", "-m", "steptrace_replay.worker", folder]
        process = subprocess.Popen(
            [*command, str(timeout_s)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        reader = threading.Thread(target=_keep_tail, args=(process.stdout, printed), daemon=True)
        reader.start()
        try:
            status: int | None = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _kill_with_children(process)
        reader.join(1.0)
        run = _read_report(Path(folder, REPORT_FILE), status, timeout_s)
    run.printed = printed.decode(errors="replace")
    return run


def _keep_tail(stream: Any, tail: bytearray) -> None:
    with stream:
        while chunk := stream.read(65536):
            tail[:] = (tail + chunk)[-_PRINTED_BYTES:]


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    process.wait()


def _read_report(path: Path, status: int | None, timeout_s: float) -> Run:
    run = Run()
    said: dict[str, Any] = {}
    with path.open("rb") as lines:
        for line in lines:
            if line.endswith(b"\n"):  # A kill can cut the last line.
                kind, value = json.loads(line)
                if kind == "event":
                    run.events.append(value)
                else:
                    said.setdefault(kind, value)
    run.miss, run.raised, run.error = said.get("miss"), said.get("ended"), said.get("unusable")
    if run.miss or run.error or "ended" in said:
        return run
    if status is None:
        run.error = (
            f"The agent was still running after {timeout_s:g} s, and was stopped. "
            "Look for a loop or a wait in it, or raise the time limit."
        )
    else:
        death = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if "started" in said:
            run.crash = f"The agent's process {death}."
        else:
            run.error = f"The process {death} while the agent was being imported."
    return run
