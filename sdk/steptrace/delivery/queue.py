"""Takes events from the agent, and gets them to the collector in the background.

One thread packs the queued events into parcels, and moves those that are not delivered quickly to
the spool. Another sends parcels, and then the spool, so a request that hangs holds up no packing.
An event stays in one of the three places until it is acknowledged. It may be sent twice, which
the collector ignores.
"""

import os
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

from opentelemetry import context as otel

from steptrace import options
from steptrace.delivery.encoding import weight
from steptrace.delivery.parcels import Parcel, pack
from steptrace.delivery.route import Route
from steptrace.delivery.transport import UnreachableError
from steptrace.event import Step
from steptrace.guard import guarded, warn_once

MEMORY_BYTES = 64 * 2**20
_BATCH_EVENTS = 2000
_INTERVAL_S = 0.5
_PATIENCE_S = 1.0
"""How long a parcel may wait in memory for a collector that has not failed yet."""
_TASK_END_S = 0.25
_FIRST_RETRY_S, _LAST_RETRY_S, _LONGEST_REST_S = 0.1, 10.0, 60.0


class Delivery:
    def __init__(self, url: str | None = None, *, memory_bytes: int = MEMORY_BYTES) -> None:
        self._route = Route(url)
        self._memory_bytes = memory_bytes
        self._reset()
        if hasattr(os, "register_at_fork"):
            reset = weakref.WeakMethod(self._reset)
            os.register_at_fork(after_in_child=lambda: (method := reset()) and method())

    def _reset(self) -> None:
        """A forked child has no threads, and the events in memory are its parent's to send."""
        self.lost = self._lost_at_flush = self._held_bytes = self._new_bytes = 0
        self._changed = threading.Condition()
        self._queue: deque[tuple[Step, int]] = deque()
        self._parcels: deque[Parcel] = deque()
        self._packing = 0
        self._last_spooled: Path | None = None
        # A round takes all that is waiting one stage further. Callers ask for one by its number.
        self._asked = self._packed = self._sent = 0
        self._spool_asked = self._spooled = 0
        self._started = self._closed = self._alone = self._failing = self._impatient = False

    @property
    def destination(self) -> str:
        return self._route.transport().url

    def emit(self, event: Step) -> None:
        size = weight(event)
        with self._changed:
            # An event of any size has room when it is alone. It is cut when it is packed.
            kept = not self._held_bytes or self._held_bytes + size <= self._memory_bytes
            if kept:
                self._queue.append((event, size))
                self._held_bytes += size
                self._start()
                self._new_bytes += size
                if self._new_bytes > self._memory_bytes / 16:
                    self._ask()
            else:
                self.lost += 1
        if not kept:
            warn_once("dropped", "the queue is full, so events are being dropped")
        elif self._alone:
            self._pack_round(spool_all=True)
            self._give_up()

    def hurry(self) -> None:
        """Send now, without waiting for it."""
        with self._changed:
            self._ask()

    def flush(self, timeout_s: float) -> bool:
        """True if all that was emitted since the last flush, or spooled, has been stored."""
        with self._changed:
            self._start()
            number, self._impatient = self._ask(), True
            sent = self._changed.wait_for(lambda: self._sent >= number or self._alone, timeout_s)
            whole = self.lost == self._lost_at_flush
            self._lost_at_flush = self.lost
            return sent and whole and not self._alone

    def secure(self) -> None:
        """Wait briefly until what was emitted is delivered, or else until it is in the spool."""
        deadline = time.monotonic() + options.current().exit_timeout_s
        with self._changed:
            number = self._ask()

            def is_out() -> bool:
                packed = self._packed >= number
                return self._alone or (packed and all(p.round > number for p in self._parcels))

            self._changed.wait_for(lambda: is_out() or self._failing, _TASK_END_S)
            if not is_out():
                self._spool_by(deadline)
                left_s = deadline - time.monotonic()
                self._changed.wait_for(lambda: is_out() or self._failing, left_s)

    def close(self, timeout_s: float | None = None) -> None:
        """Deliver or spool what can be in time, and count the rest as lost."""
        if self._closed:
            return
        timeout_s = options.current().exit_timeout_s if timeout_s is None else timeout_s
        deadline = time.monotonic() + timeout_s
        with self._changed:
            if self._started and not self._alone:
                number, self._impatient, self._failing = self._ask(), True, False
                self._changed.wait_for(lambda: self._sent >= number or self._failing, timeout_s / 2)
                self._spool_by(deadline)
                self._changed.wait_for(lambda: not self._held_bytes, deadline - time.monotonic())
            self._closed = self._alone = True
            self._changed.notify_all()
        self._give_up()

    def _ask(self) -> int:
        self._asked += 1
        self._new_bytes = 0
        self._changed.notify_all()
        return self._asked

    def _spool_by(self, deadline: float) -> None:
        number = self._spool_asked = self._ask()
        self._changed.wait_for(lambda: self._spooled >= number, deadline - time.monotonic())

    def _give_up(self) -> None:
        with self._changed:
            self.lost += (
                len(self._queue) + self._packing + sum(len(p.events) for p in self._parcels)
            )
            self._queue.clear()
            self._parcels.clear()
            self._held_bytes = self._packing = 0
        if self.lost:
            warn_once("lost", f"{self.lost} events never reached the collector")
        with suppress(OSError):
            if (path := self._last_spooled) and path.exists():  # The spool is sent oldest first.
                warn_once(
                    "left",
                    f"some events still wait in {path.parent}. The next run sends them, and so "
                    'does: python -c "import steptrace; steptrace.flush(60)"',
                )

    def _count_lost(self, events: int) -> None:
        with self._changed:
            self.lost += events

    def _start(self) -> None:
        if self._started or self._alone:
            return
        self._started = True
        try:
            for name, work in (("pack", self._keep_packing), ("send", self._keep_sending)):
                threading.Thread(target=work, name=f"steptrace-{name}", daemon=True).start()
        except RuntimeError:  # The interpreter is shutting down, or has no threads to spare.
            self._alone = True
        # A multiprocessing worker ends with os._exit, but runs these first.
        util = sys.modules.get("multiprocessing.util")
        if util and sys.modules["multiprocessing"].parent_process():
            util.Finalize(None, self.close, exitpriority=-100)

    def _keep_packing(self) -> None:
        while not self._alone:
            with self._changed:
                if not self._changed.wait_for(
                    lambda: self._asked > self._packed or self._alone, _INTERVAL_S
                ):
                    if not (self._queue or self._parcels):
                        continue
                    self._ask()
                spool_asked = self._spool_asked
            self._pack_round(spool_all=spool_asked > self._spooled)
            with self._changed:
                self._spooled = spool_asked
                self._changed.notify_all()

    def _pack_round(self, *, spool_all: bool) -> None:
        with self._changed:
            number, left = self._asked, len(self._queue)
        while left > 0:
            with self._changed:
                taken = [
                    self._queue.popleft() for _ in range(min(left, len(self._queue), _BATCH_EVENTS))
                ]
                self._packing += len(taken)
            left -= _BATCH_EVENTS
            parcels, failed = pack([event for event, _ in taken], number)
            with self._changed:
                if self._packing < len(taken):  # Time ran out, and they were counted as lost.
                    return
                self._packing -= len(taken)
                self.lost += failed
                self._parcels += parcels
                self._held_bytes += sum(p.size for p in parcels) - sum(size for _, size in taken)
        with self._changed:
            self._packed = number
            self._changed.notify_all()
        self._spool(everything=spool_all or self._failing)

    @guarded
    def _spool(self, *, everything: bool) -> None:
        with self._changed:
            waiting = list(self._parcels)
        for parcel in waiting:
            crowded = self._held_bytes > self._memory_bytes / 2
            if parcel.delivered or not (everything or crowded or parcel.age_s > _PATIENCE_S):
                continue
            if (path := self._route.keep(parcel.events)) is None:
                return
            with self._changed:
                parcel.path = self._last_spooled = path
                self._release(parcel)

    def _release(self, parcel: Parcel) -> None:
        """A parcel can be delivered while it is being spooled. Whoever comes last tidies up."""
        if parcel in self._parcels:
            self._parcels.remove(parcel)
            self._held_bytes -= parcel.size
        if parcel.delivered and parcel.path:
            with suppress(OSError):
                parcel.path.unlink()
        self._changed.notify_all()

    def _keep_sending(self) -> None:
        # Otherwise a host that instruments urllib would trace each delivery.
        otel.attach(otel.set_value(otel._SUPPRESS_INSTRUMENTATION_KEY, True))
        delay_s = _FIRST_RETRY_S
        while not self._alone:
            try:
                self._send_round()
                delay_s = _FIRST_RETRY_S
            except Exception as error:
                self._rest(error, delay_s)
                delay_s = min(delay_s * 2, _LAST_RETRY_S)
            else:
                with self._changed:
                    # Waking now and then picks up what a process that has ended left behind.
                    self._changed.wait_for(
                        lambda: self._packed > self._sent or self._alone, _LAST_RETRY_S
                    )

    def _send_round(self) -> None:
        with self._changed:
            number, self._impatient = self._packed, False
            # Weakly, so that what is spooled during a slow request frees its memory.
            waiting = list(map(weakref.ref, self._parcels))
        for reference in waiting:
            if (parcel := reference()) and not parcel.path and not self._alone:
                refused = self._route.transport().send(parcel.events)
                with self._changed:
                    self.lost += refused
                    parcel.delivered, self._failing = True, False
                    self._release(parcel)
        if not self._route.drain(self._count_lost):
            time.sleep(_FIRST_RETRY_S)
            return
        with self._changed:
            self._sent, self._failing = number, False
            self._changed.notify_all()

    def _rest(self, error: Exception, delay_s: float) -> None:
        """A flush cuts our own pause short, but never one that the collector asked for."""
        asked_s = 0.0
        if isinstance(error, UnreachableError):
            asked_s = min(error.retry_after_s, _LONGEST_REST_S)
            topic = "token" if "STEPTRACE_TOKEN" in str(error) else "unreachable"
            warn_once(topic, f"{error}. Events are kept, and will be sent again")
        else:
            warn_once("delivery", "a batch could not be sent", with_traceback=True)
        with self._changed:
            self._failing = True
            self._ask()
            self._changed.wait_for(lambda: self._alone, asked_s)
            self._changed.wait_for(lambda: self._impatient or self._alone, delay_s - asked_s)
