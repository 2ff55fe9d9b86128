"""Acknowledge records once they are on disk, and assemble them in batches afterwards."""

import logging
import threading
import time
from collections.abc import Sequence

from steptrace_analysis.records import Record
from steptrace_analysis.settings import Settings
from steptrace_collector.pipeline import rebuilding
from steptrace_collector.pipeline.appender import Appender
from steptrace_collector.pipeline.deriving import derive
from steptrace_store import sources
from steptrace_store.engine import Engine

log = logging.getLogger("steptrace.collector")

_ROUND_RECORDS = 5000
_ROUND_BYTES = 32 * 2**20
_BACKLOG_RECORDS = 10_000
"""Past this many unassembled records senders wait, which keeps a read's own wait short."""
_GATHER_S = 0.2
_RETRY_S = 2.0


class Pipeline:
    """Whoever needs the work done does it: a reader, a sender that is ahead, or the worker."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._appender = Appender(engine)
        self._assembly_lock = threading.Lock()
        self._arrived = threading.Event()
        self._closing = threading.Event()
        self._worker: threading.Thread | None = None
        if rebuilding.is_outdated(engine, settings):
            rebuilding.start(engine, settings)

    def add(self, records: Sequence[Record]) -> None:
        """Returns once the records are on disk."""
        if not records:
            return
        self._hold_back()
        self._appender.append(records)
        self._arrived.set()

    def settle(self) -> None:
        """Returns once all that was acknowledged before the call is in the tasks."""
        pending = sources.pending_batches(self._engine)
        newest = pending[-1].batch if pending else 0
        while pending and pending[0].batch <= newest:
            self._help()
            pending = sources.pending_batches(self._engine)

    def rebuild(self, *, restart: bool = False) -> None:
        """Finish the rebuild that is under way or, with ``restart``, do a whole one."""
        if restart:
            with self._assembly_lock:
                rebuilding.start(self._engine, self._settings)
        while self._rebuild_part():
            pass

    def start_worker(self) -> None:
        self._worker = threading.Thread(target=self._work, name="steptrace-assembly", daemon=True)
        self._worker.start()

    def close(self) -> None:
        """What is still pending stays marked, and is assembled after the next start."""
        self._closing.set()
        self._arrived.set()
        if self._worker:
            self._worker.join()

    def _hold_back(self) -> None:
        while sum(b.records for b in sources.pending_batches(self._engine)) > _BACKLOG_RECORDS:
            self._help()

    def _help(self) -> None:
        """Assemble a round, or wait a moment for the thread that is doing so."""
        if self._assembly_lock.acquire(timeout=0.05):
            try:
                self._assemble_round()
            finally:
                self._assembly_lock.release()

    def _assemble_round(self) -> float | None:
        """Returns the seconds spent on records that were assembled before; None when idle."""
        batches, records, size_bytes = [], 0, 0
        for batch in sources.pending_batches(self._engine):
            batches.append(batch.batch)
            records, size_bytes = records + batch.records, size_bytes + batch.size_bytes
            if records >= _ROUND_RECORDS or size_bytes >= _ROUND_BYTES:
                break
        if not batches:
            return None
        started = time.monotonic()
        read = derive(self._engine, batches, self._settings, [sources.mark_done(batches)])
        return (time.monotonic() - started) * max(1 - records / max(read, 1), 0)

    def _rebuild_part(self) -> bool:
        with self._assembly_lock:
            return rebuilding.advance(self._engine, self._settings)

    def _work(self) -> None:
        while not self._closing.is_set():
            self._arrived.clear()
            try:
                with self._assembly_lock:
                    repeated_s = self._assemble_round()
                if repeated_s is not None:
                    # A growing task is assembled whole each time. Resting in proportion keeps
                    # that a fixed share of the time, so the total stays linear in its length.
                    self._closing.wait(4 * repeated_s)
                elif self._rebuild_part():
                    self._closing.wait(0.01)  # Lets a waiting reader have the lock.
                else:
                    self._arrived.wait()
                    self._closing.wait(_GATHER_S)
            except Exception:
                log.exception("assembly failed, and will be tried again")
                self._closing.wait(_RETRY_S)
