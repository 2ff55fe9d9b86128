"""Put records on disk, sharing one commit among the senders that wait at the same time."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from steptrace.times import iso_from_ns
from steptrace_analysis.contract.errors import SteptraceError
from steptrace_analysis.contract.records import Record
from steptrace_store.engines.protocol import Change, Engine
from steptrace_store.records import sources

_Waiter = tuple[Sequence[Record], Future[None]]


class Appender:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last_ns = sources.newest_batch(engine)
        self._waiting: list[_Waiter] = []
        self._waiting_lock = threading.Lock()
        self._commit_lock = threading.Lock()
        self._cutter = engine.new_encoder()

    def append(self, records: Sequence[Record]) -> None:
        """Returns once the records are on disk. The thread that gets the lock commits for all."""
        done: Future[None] = Future()
        with self._waiting_lock:
            self._waiting.append((records, done))
        with self._commit_lock:
            if not done.done():
                with self._waiting_lock:
                    waiters, self._waiting = self._waiting, []
                self._commit(waiters)
        done.result()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside it senders wait, records may be removed, and ``write`` may be called."""
        with self._commit_lock:
            self._forget()
            try:
                yield
            finally:
                self._forget()

    def _commit(self, waiters: list[_Waiter]) -> None:
        try:
            self.write([record for records, _ in waiters for record in records])
        except BaseException as error:
            if len(waiters) > 1 and not isinstance(error, SteptraceError):
                for waiter in waiters:  # One sender's records must not fail another's.
                    self._commit([waiter])
            else:
                for _, done in waiters:
                    done.set_exception(error)
        else:
            for _, done in waiters:
                done.set_result(None)

    def write(self, records: list[Record], first: Sequence[Change] = ()) -> None:
        """One batch, in one transaction with the changes that come ``first``."""
        batch = self._tick()
        received_at = iso_from_ns(batch)
        stamped = []
        for r in records:
            # Scores are ordered by receipt, so each gets a time of its own.
            when = r.received_at or (
                iso_from_ns(self._tick()) if r.kind == "score" else received_at
            )
            stamped.append(Record(r.kind, r.stream, r.key, r.body, r.link, when))
        try:
            self._engine.write([*first, *sources.appending(batch, stamped, self._cutter)])
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        if self._cutter:
            self._cutter.forget()

    def _tick(self) -> int:
        """The time, but always after the last one given, even if the clock is set back."""
        self._last_ns = max(time.time_ns(), self._last_ns + 1000)
        return self._last_ns
