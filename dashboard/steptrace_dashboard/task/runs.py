"""The replays that pages started. They run on their own threads, so they outlive a page."""

import logging
import threading

from steptrace.times import now_iso
from steptrace_analysis.contract.errors import SteptraceError
from steptrace_dashboard.shell.host import Host
from steptrace_replay import Plan, ReplayResult
from steptrace_replay.host.departures import departures
from steptrace_replay.host.process import Workers
from steptrace_replay.host.replayer import Replayer

_MOST_KEPT = 50
_STOP_WAIT_S = 5


class _CancelledError(Exception):
    pass


class PageRun:
    """One replay. Once it has ended, it has a ``result`` or else a ``problem``."""

    def __init__(self, host: Host, task_id: str, agent_name: str, plan: Plan) -> None:
        self.agent_name, self.started_at = agent_name, now_iso()
        self.what_ifs: list[str] = []
        self.steps: int | None = None
        """So far, or ``None`` while the agent is loading."""
        self.result: ReplayResult | None = None
        self.problem = ""
        self._cancelled = False
        self._thread = threading.Thread(target=self._run, args=(host, task_id, plan), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def cancel(self) -> None:
        self._cancelled = True
        self._thread.join(_STOP_WAIT_S)

    def _on_progress(self, steps: int | None) -> None:
        if self._cancelled:
            raise _CancelledError  # Leaving the workers' block kills the agent's processes.
        self.steps = steps

    def _run(self, host: Host, task_id: str, plan: Plan) -> None:
        try:
            task = host.service.get_task(task_id)
            self.what_ifs = departures(task["steps"], plan)
            with Workers(
                warm=False, on_progress=self._on_progress, settings=host.settings
            ) as workers:
                replayer = Replayer(self.agent_name, workers, store=host.service)
                self.result = replayer.replay(task, plan)[0]
        except _CancelledError:
            self.problem = "was cancelled, and nothing was stored."
        except SteptraceError as error:
            self.problem = f"failed: {error}"
        except Exception:
            logging.getLogger("steptrace.dashboard").exception("replay of %r failed", task_id)
            self.problem = "failed. The server's log has the cause."


_latest: dict[str, PageRun] = {}
_lock = threading.Lock()


def latest_run(task_id: str) -> PageRun | None:
    return _latest.get(task_id)


def start_run(host: Host, task_id: str, agent_name: str, plan: Plan) -> bool:
    """A task has one replay at a time, so this starts none while another is running."""
    with _lock:
        if task_id in _latest and _latest[task_id].running:
            return False
        _latest.pop(task_id, None)
        for old in [key for key, run in _latest.items() if not run.running][:-_MOST_KEPT]:
            del _latest[old]
        _latest[task_id] = PageRun(host, task_id, agent_name, plan)
        return True


def cancel_runs() -> None:
    with _lock:
        for run in _latest.values():
            run.cancel()
