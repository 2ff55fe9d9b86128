"""Keeps the SDK's own faults away from the agent."""

import functools
import logging
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from steptrace.redaction.redactor import Redactor

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("steptrace")
_warned: set[str] = set()


def warn_once(topic: str, message: str, *, with_traceback: bool = False) -> None:
    """Log the first problem of each topic, so that a busy agent's log is not flooded."""
    if topic not in _warned:
        _warned.add(topic)
        redact = Redactor().text
        if with_traceback and (hidden := redact(trace := traceback.format_exc())) != trace:
            message, with_traceback = f"{message}\n{hidden}", False
        _log.warning("steptrace: %s", redact(message), exc_info=with_traceback)


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Log an exception and return ``None``. Never put this around the agent's own code."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception:
            name = function.__qualname__
            warn_once(name, f"{name} failed, so the trace may lack a step", with_traceback=True)
            return None

    return wrapper
