"""The agent's clock, which starts at the recording's. Monotonic time is left alone."""

import importlib
import sys
import time
from typing import Any

from steptrace_replay.contract.plan import Job
from steptrace_replay.recorded.steps import start_of

_REAL_OFFSET_NS = time.time_ns() - time.monotonic_ns()
_NOT_SET = (
    "The agent saw today's date, and not the recording's: install time-machine in its environment."
)
_traveller: Any = None


def real_ns() -> int:
    return time.monotonic_ns() + _REAL_OFFSET_NS if _traveller else time.time_ns()


def start(job: Job) -> str | None:
    """Returns a note if the clock should have been set, and could not be."""
    global _traveller
    moment = start_of(job)
    if _traveller:  # A warm worker still has the clock of the job before.
        _traveller.move_to(real_ns() / 1e9 if moment is None else moment.timestamp())
    elif moment is not None:
        if (library := _time_machine()) is None:
            return _NOT_SET
        _traveller = library.travel(moment.timestamp(), tick=True).start()
    return None


def skip_to(job: Job, moment: float) -> None:
    """Pass over the time that the original spent waiting."""
    if _traveller and start_of(job) and moment > time.time():
        _traveller.move_to(moment)


def _time_machine() -> Any:
    # It imports these if it can, which takes longer than many a replay.
    hidden = [name for name in ("pytest", "dateutil.parser") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return importlib.import_module("time_machine")
    except ImportError:
        return None
    finally:
        for name in hidden:
            del sys.modules[name]
