"""Jobs that a server repeats in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from steptrace_analysis.contract.errors import SteptraceError

log = logging.getLogger("steptrace.server")

_STOP_WAIT_S = 5


@contextmanager
def repeating(name: str, job: Callable[[], object], every_s: float) -> Iterator[None]:
    """Run the job now, and then at each interval. It must be safe to cut short."""
    stopping = threading.Event()

    def loop() -> None:
        while not stopping.is_set():
            try:
                job()
            except Exception as error:
                if not stopping.is_set():
                    message = "%s failed, and will be tried again: %s"
                    log.error(message, name, error, exc_info=not isinstance(error, SteptraceError))
            stopping.wait(every_s)

    thread = threading.Thread(target=loop, name=f"steptrace-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_STOP_WAIT_S)
