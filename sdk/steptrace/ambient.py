"""Which step the running code is in, also on threads, which inherit no context variables."""

import functools
import os
import sys
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steptrace.scope import Scope

variable: ContextVar["Scope | None"] = ContextVar("steptrace.scope")
_STARTED_IN = "_steptrace_scope"


def current() -> "Scope | None":
    try:
        scope = variable.get()
    except LookupError:
        scope = getattr(threading.current_thread(), _STARTED_IN, None)
        # A thread that outlives the task that started it may well be serving other tasks.
        if scope is not None and scope.root.closed:
            return None
    while scope is not None and scope.closed and scope.parent and not scope.inside_call:
        scope = scope.parent
    return scope


def lane() -> tuple[int, int]:
    """Equal for two pieces of code only if they cannot run side by side."""
    asyncio = sys.modules.get("asyncio")
    try:
        running = asyncio.current_task() if asyncio else None
    except (RuntimeError, AttributeError):
        running = None
    return threading.get_ident(), id(running)


@functools.cache
def follow_threads() -> None:
    """Have new threads and pool jobs remember the step that started them, and nothing else."""
    if os.environ.get("STEPTRACE_FOLLOW_THREADS") == "0":
        return
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if (scope := current()) is not None:
            setattr(thread, _STARTED_IN, scope)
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


def _run_in(scope: "Scope | None", job: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = variable.set(scope)
    try:
        return job(*args, **kwargs)
    finally:
        variable.reset(token)
