"""Keeps the current step when work moves to another thread."""

import functools
import os
import threading
from typing import Any

from steptrace.recording.scope import STARTED_IN, Scope, current, variable


@functools.cache
def follow_threads() -> None:
    """Have new threads and pool jobs remember the step that started them, and nothing else."""
    if os.environ.get("STEPTRACE_FOLLOW_THREADS") == "0":
        return
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if (scope := current()) is not None:
            setattr(thread, STARTED_IN, scope)
        start(thread)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign,assignment]
    try:
        from concurrent.futures import ThreadPoolExecutor
    except RuntimeError:  # The interpreter is shutting down, and no pool takes jobs any more.
        return
    submit: Any = ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def submit_in_scope(pool: ThreadPoolExecutor, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(pool).__name__ == "InterpreterPoolExecutor":  # It pickles its jobs.
            return submit(pool, job, *args, **kwargs)
        return submit(pool, functools.partial(_run_in, current(), job), *args, **kwargs)

    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign,assignment]


def _run_in(scope: Scope | None, job: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = variable.set(scope)
    try:
        return job(*args, **kwargs)
    finally:
        variable.reset(token)
