"""Running jobs in worker processes under a time limit, and collecting what they reported."""

import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from steptrace import options
from steptrace.event.facts import is_counted
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.settings.schema import AgentSettings, Settings
from steptrace_replay.contract import advice
from steptrace_replay.contract.plan import JOB_FILE, REPORT_FILE, Job
from steptrace_replay.contract.run import Run
from steptrace_replay.host import bubblewrap, sandbox
from steptrace_replay.host.environment import agent_environment
from steptrace_replay.host.interpreter import find_python, worker_command
from steptrace_replay.host.sandbox import Access, Sandbox
from steptrace_replay.recorded.steps import start_of
from steptrace_replay.worker.start import UNFIT

_PRINTED_BYTES = 20_000
_STATUS_BYTES = 4
_TICK_S = 0.25
_SHELL_SIGNALS = 128
"""Bubblewrap reports a death by signal as a shell does, by adding this."""


class Workers:
    """Runs jobs, from any number of threads. A worker is kept for the next job of its agent."""

    def __init__(
        self,
        import_path: Sequence[str] = (),
        *,
        warm: bool = True,
        on_progress: Callable[[int | None], None] | None = None,
        settings: Settings | None = None,
        python: str | Path | None = None,
    ) -> None:
        """``on_progress`` is told a slow run's steps so far, or ``None`` until it has started.

        A job may name an agent that ``settings`` registers. ``python`` replaces that agent's own.
        """
        self._import_path, self._warm, self._on_progress = import_path, warm, on_progress
        self._settings, self._python = settings, python
        self._registered = settings.agents if settings else {}
        self._isolation = os.environ.get(sandbox.VARIABLE, "").strip().lower() or (
            settings.replay.isolation if settings else "auto"
        )
        self._idle: dict[tuple[str, Access], list[_Process]] = defaultdict(list)
        self._all: set[_Process] = set()
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            processes, self._all = self._all, set()
        for process in processes:
            process.close()

    def run(self, job: Job, timeout_s: float) -> Run:
        """The time limit includes importing the agent, when no worker has done so yet."""
        access, name = Access.of(job["plan"]), job["agent"]
        agent = self._registered.get(name, AgentSettings())
        job = job | {"agent": agent.function or name}
        if ":" not in job["agent"]:
            return Run(error=self._why_no_agent(name))
        day = start.astimezone().date() if (start := start_of(job)) else None
        with self._lock:
            if self._closed:
                return Run(error="The replay was cancelled.")
            idle = self._idle[name, access]
            idle.sort(key=lambda process: process.day == day)
            if idle and idle[-1].day != day:  # The agent may have read the date on import.
                self._all.discard(stale := idle.pop())
                stale.close()
            try:
                process = idle.pop() if idle and idle[-1].day == day else self._start(agent, access)
            except BadInputError as error:
                return Run(error=str(error))
            self._all.add(process)
            process.day = day
            process.busy.acquire()
        run = Run()
        try:
            with tempfile.TemporaryDirectory(dir=process.sandbox.folder) as folder:
                Path(folder, JOB_FILE).write_text(json.dumps(job))
                with Path(folder, REPORT_FILE).open("x+b") as report:
                    tick = partial(self._tick, report, run)
                    status, printed = process.run(folder, timeout_s, tick)
                    _read_on(report, run)
            left_traces = process.sandbox.settle(run)
        finally:
            process.busy.release()
        if status == UNFIT and not run.started:
            run.error = printed.decode(errors="replace").strip().rpartition("\n")[2]
        _explain_end(run, status, timeout_s)
        # These end up on pages, and in the logs and reports of CI.
        redact = options.current().privacy.redactor.text
        run.printed = redact(printed.decode(errors="replace"))[-_PRINTED_BYTES:]
        run.error = run.error and redact(run.error)
        if process.ended or left_traces:
            process.close()
        with self._lock:
            if process.ended:
                self._all.discard(process)
            else:
                idle.append(process)
        return run

    def has_full_isolation(self) -> bool:
        return self._isolation != "python" and bubblewrap.why_unusable() is None

    def _why_no_agent(self, name: str) -> str:
        if name in self._registered:
            return f'agents.{name} in steptrace.toml needs function = "module:function".'
        others = f", or one of {', '.join(self._registered)}" if self._registered else ""
        return f"{name!r} is no agent; write module:function, as in shop.agent:handle{others}"

    def _start(self, agent: AgentSettings, access: Access) -> "_Process":
        cwd = Path(agent.cwd or ".").resolve()
        if not cwd.is_dir():
            raise BadInputError(
                f"There is no folder {agent.cwd}. Correct the agent's cwd in steptrace.toml."
            )
        python = find_python(self._python or agent.python)
        command = worker_command(python, cwd)
        environment = agent_environment(agent, python, self._import_path, self._settings)
        sandbox = Sandbox(access, self._isolation, cwd)
        return _Process(sandbox, command, cwd, environment, self._warm)

    def _tick(self, report: BinaryIO, run: Run) -> None:
        if self._on_progress:
            _read_on(report, run)
            steps = {event["step_id"] for event in run.events if is_counted(event)}
            self._on_progress(len(steps) if run.started else None)


class _Process:
    def __init__(
        self,
        sandbox: Sandbox,
        worker: list[str],
        cwd: Path,
        environment: dict[str, str],
        warm: bool,
    ) -> None:
        self.sandbox, self.ended = sandbox, False
        self.day: date | None = None
        self.busy = threading.Lock()
        """Held during a run, which needs the sandbox's files even after the process has ended."""
        self._mark = f"<{os.urandom(16).hex()}>"
        self._ends: queue.SimpleQueue[tuple[int | None, bytes]] = queue.SimpleQueue()
        command = [*sandbox.command, *worker, self._mark, json.dumps(sandbox.confinement)]
        self._process: Any = subprocess.Popen(
            [*command, "warm"] if warm else command,
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        """Keep the end of what each run prints. The last entry, with no status, is the worker's."""
        tail, mark = b"", self._mark.encode()
        with self._process.stdout as stream:
            while chunk := stream.read(65536):
                printed, found, rest = (tail + chunk).partition(mark)
                if found and len(rest) >= _STATUS_BYTES:
                    self._ends.put((int(rest[:_STATUS_BYTES]), printed[-_PRINTED_BYTES:]))
                    tail = rest[_STATUS_BYTES:]
                else:
                    tail = (tail + chunk)[-_PRINTED_BYTES:]
        self._ends.put((None, tail))

    def run(
        self, folder: str, timeout_s: float, tick: Callable[[], None]
    ) -> tuple[int | None, bytes]:
        """The run's exit status, or ``None`` if time ran out, and what it printed."""
        with suppress(OSError):
            self._process.stdin.write(json.dumps([folder, timeout_s]).encode() + b"\n")
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            try:
                status, printed = self._ends.get(timeout=min(left_s, _TICK_S))
            except queue.Empty:
                tick()
                continue
            if status is None:
                with suppress(subprocess.TimeoutExpired):  # Bubblewrap exits a moment after it.
                    self._process.wait(1.0)
                self.end()
                status = self._process.returncode
                if self.sandbox.command and status > _SHELL_SIGNALS:
                    status = _SHELL_SIGNALS - status
            return status, printed
        self.end()
        with suppress(queue.Empty):
            return None, self._ends.get(timeout=1.0)[1]
        return None, b""

    def end(self) -> None:
        """The worker and whatever it started."""
        if not self.ended:
            self.ended = True
            with suppress(ProcessLookupError, PermissionError):
                if hasattr(os, "killpg"):
                    os.killpg(self._process.pid, signal.SIGKILL)
                else:
                    self._process.kill()
            self._process.stdin.close()
        self._process.wait()

    def close(self) -> None:
        self.end()
        with self.busy:
            self.sandbox.close()


def _read_on(report: BinaryIO, run: Run) -> None:
    while (line := report.readline()).endswith(b"\n"):
        run.add(**json.loads(line))
    report.seek(-len(line), os.SEEK_CUR)  # It is still being written, or a kill has cut it.


def _explain_end(run: Run, status: int | None, timeout_s: float) -> None:
    if run.miss or run.error or run.ending:
        return
    if status is None:
        run.error = (
            f"The agent was still running after {timeout_s:g} s, and was stopped. "
            f"Look for a loop or a wait in it, or {advice.MORE_TIME}."
        )
    else:
        death = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if run.started:
            run.crash = f"The agent's process {death}."
        else:
            run.error = f"The process {death} while the agent was being imported."
