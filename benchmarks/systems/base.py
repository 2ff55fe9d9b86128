"""What the sections may ask of a system."""

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import httpx2

from benchmarks.harness.load import Load, MeasurementError, Request, Totals, send
from benchmarks.harness.processes import Process, free_port
from benchmarks.harness.workloads import TaskFacts, plain

_STALLED_S = 60


class System(ABC):
    """Runs on an empty store for the length of a ``with`` block, and knows what it was sent."""

    name: str
    share: float = 1
    """A slower system gets less load, so that it takes no longer."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache

    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(prefix="store-", dir=self.cache)
        self.folder = Path(self._temporary.name, "data")
        self.folder.mkdir()
        self._acknowledged: list[Totals] = []
        self.tasks: list[TaskFacts] = []
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self._temporary.cleanup()

    def install(self) -> None:  # noqa: B027
        """Fetch what it needs, once."""

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def start(self) -> None:
        """On the store as it is."""

    @abstractmethod
    def stop(self) -> None:
        """Safe to repeat."""

    @abstractmethod
    def deliver(self, requests: Iterable[Request]) -> Iterator[Request]:
        """Yields each once it is acknowledged."""

    @abstractmethod
    def stored(self) -> Totals: ...

    def stored_spans(self) -> int:
        return self.stored().spans

    def single_events(self, count: int, seed: int) -> list[Request]:
        return list(Load(plain(count, seed), spans_per_request=1))

    def disk_bytes(self) -> int:
        """It may stop the system, since a clean stop folds the log into the store."""
        self.stop()
        return sum(path.lstat().st_size for path in self.folder.rglob("*") if not path.is_dir())

    def send(self, requests: Iterable[Request]) -> None:
        for request in self.deliver(requests):
            self.count(request.totals)
            self.tasks += request.tasks

    def count(self, totals: Totals) -> None:
        self._acknowledged.append(totals)

    def sent(self) -> Totals:
        return Totals.of(self._acknowledged)

    def ingest(self, *senders: Iterable[Request]) -> tuple[int, float]:
        """The spans sent, and the seconds until all were in the store. Then checks the tokens."""
        before, started = self.sent().spans, time.perf_counter()
        with ThreadPoolExecutor(len(senders)) as pool:
            list(pool.map(self.send, senders))
        sent, seen, deadline = self.sent(), -1, 0.0
        while (now := self.stored_spans()) < sent.spans:
            if now > seen:
                seen, deadline = now, time.monotonic() + _STALLED_S
            elif time.monotonic() > deadline:
                break
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        expect("the totals", self.stored(), sent)
        return sent.spans - before, seconds


class Server(System):
    """Listens on loopback only."""

    health_path: str
    starts = 1
    """How often its start is timed: three times where a target rests on it."""
    process: Process | None = None

    @abstractmethod
    def command(self) -> tuple[Sequence[object], Mapping[str, str]]:
        """With its environment variables."""

    @abstractmethod
    def open_task(self, trace_id: str) -> int:
        """Fetch it with its payloads, and count its spans."""

    @abstractmethod
    def latest(self) -> list[str]:
        """The trace ids of the newest 50 tasks."""

    @abstractmethod
    def search(self, text: str) -> list[str]:
        """The trace ids on the first page of 50."""

    def prepare_reads(self) -> None:
        """What an operator would do for speed."""

    def start(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=120)
        self.started_at = time.perf_counter()
        self.process = Process(*self.command(), log=self.folder.parent / "server.log")
        self.process.wait_for(self.url + self.health_path)

    def stop(self) -> None:
        if self.process:
            self.http.close()
            self.process.stop()
            self.process = None

    def memory_mib(self) -> float:
        return self.process.memory_mib() if self.process else 0

    def peak_mib(self) -> float:
        """Since it was last started."""
        return self.process.peak_mib if self.process else 0

    def deliver(self, requests: Iterable[Request]) -> Iterator[Request]:
        return send(self.port, requests)


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise MeasurementError(f"{what}: got {got}, not {wanted}"[:300])
