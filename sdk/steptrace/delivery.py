"""A bounded queue, and the background thread that empties it into a transport."""

import os
import threading
import weakref
from collections import deque

from opentelemetry import context as otel

from steptrace.encoding import coalesce, encode
from steptrace.event import Step
from steptrace.guard import warn_once
from steptrace.transport import Transport, UnreachableError

_BATCH_EVENTS = 2000
_REQUEST_BYTES = 4 * 2**20
_INTERVAL_S = 0.5
_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 10.0


class Delivery:
    """A batch is retried until it is acknowledged. Meanwhile, what does not fit is counted."""

    def __init__(self, transport: Transport, *, capacity: int = 50_000) -> None:
        self._transport = transport
        self._capacity = capacity
        self._reset()
        if hasattr(os, "register_at_fork"):
            reset = weakref.WeakMethod(self._reset)
            os.register_at_fork(after_in_child=lambda: (method := reset()) and method())

    def _reset(self) -> None:
        """A forked child has no sender thread, and the queued events are its parent's to send."""
        self.lost = 0
        self._queue: deque[Step] = deque()
        self._queued = self._settled = self._lost_at_flush = 0
        self._changed = threading.Condition()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._closed = self._backing_off = False

    def emit(self, event: Step) -> None:
        with self._changed:
            kept = not self._closed and len(self._queue) < self._capacity
            if kept:
                self._queue.append(event)
                self._queued += 1
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="steptrace", daemon=True)
                    thread.start()
                    self._thread = thread
                if len(self._queue) == _BATCH_EVENTS:
                    self._wake.set()
            else:
                self.lost += 1
        if not kept:
            warn_once("dropped", "the queue is full or closed, so events are being dropped")

    def hurry(self) -> None:
        """Send now, without waiting for it, unless the collector is being given a rest."""
        if not self._backing_off:
            self._wake.set()

    def flush(self, timeout_s: float) -> bool:
        """True if all that was emitted since the last flush has been stored."""
        with self._changed:
            target = self._queued
            if self._settled < target:
                self._wake.set()
            settled = self._changed.wait_for(lambda: self._settled >= target, timeout_s)
            whole = self.lost == self._lost_at_flush
            self._lost_at_flush = self.lost
            return settled and whole

    def close(self, timeout_s: float) -> None:
        """Send what can be sent in time, and count the rest as lost."""
        self.flush(timeout_s)
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self.lost += self._queued - self._settled
            self._queue.clear()
        self._wake.set()
        if self.lost:
            warn_once("lost", f"{self.lost} events never reached the collector")

    def _run(self) -> None:
        # Otherwise a host that instruments urllib would trace each delivery.
        otel.attach(otel.set_value(otel._SUPPRESS_INSTRUMENTATION_KEY, True))
        while not self._closed:
            self._pause(_INTERVAL_S)
            while batch := self._take():
                try:
                    refused = self._deliver(batch)
                except Exception:
                    warn_once("delivery", "a batch could not be sent", with_traceback=True)
                    refused = len(batch)
                with self._changed:
                    if not self._closed:
                        self.lost += refused
                        self._settled += len(batch)
                    self._changed.notify_all()

    def _pause(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()

    def _take(self) -> list[Step]:
        with self._changed:
            return [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH_EVENTS))]

    def _deliver(self, batch: list[Step]) -> int:
        refused = size = 0
        request: list[bytes] = []
        for event in map(encode, coalesce(batch)):
            if request and size + len(event) > _REQUEST_BYTES:
                refused += self._send(request)
                request, size = [], 0
            request.append(event)
            size += len(event)
        return refused + self._send(request)

    def _send(self, events: list[bytes]) -> int:
        delay_s = _FIRST_RETRY_S
        while not self._closed:
            try:
                return self._transport.send(events)
            except UnreachableError as error:
                warn_once("unreachable", f"{error}; is `steptrace serve` running? Retrying")
                self._backing_off = True
                self._pause(min(max(delay_s, error.retry_after_s), _LAST_RETRY_S))
                self._backing_off = False
                delay_s = min(delay_s * 2, _LAST_RETRY_S)
        return len(events)
