"""Bound the memory that requests in flight can take, by refusing the ones that don't fit."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from steptrace_analysis.contract.errors import UnavailableError
from steptrace_collector.limits import MAX_BYTES_IN_FLIGHT

Claim = Callable[[int], None]
"""Call it before holding that many more bytes. Raises ``UnavailableError`` when they don't fit."""

_PER_REQUEST_BYTES = 64 * 2**10
"""What a request takes however small it is, which also bounds how many there can be."""


class Admission:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[object, int] = {}
        self._total = 0

    @contextmanager
    def request(self) -> Iterator[Claim]:
        """The request that holds the most is never refused, so one of any legal size gets in."""
        key = object()

        def claim(size: int) -> None:
            with self._lock:
                held = self._held.get(key, 0)
                is_full = self._total + size > MAX_BYTES_IN_FLIGHT
                if (
                    is_full
                    and self._held
                    and max(self._held, key=self._held.__getitem__) is not key
                ):
                    raise UnavailableError(
                        "the collector is busy with other requests; send this again"
                    )
                self._held[key] = held + size
                self._total += size

        claim(_PER_REQUEST_BYTES)
        try:
            yield claim
        finally:
            with self._lock:
                self._total -= self._held.pop(key)
