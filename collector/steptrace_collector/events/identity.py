"""Ids for events that came without one."""

import hashlib
from collections import defaultdict
from typing import Any

from steptrace.hashing import canonical_json

_FREQUENT = 16


def content_id(value: Any) -> str:
    """The same for equal JSON values, whatever their key order. Stored ids depend on it."""
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()[:20]


class Occurrences:
    """Counts how often each content id has been seen, in about 8 bytes an event.

    A dictionary would take over 100 bytes each, and a file can hold tens of millions.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._frequent: dict[str, int] = {}

    def numbered(self, identity: str) -> str:
        """The id itself the first time, then with ``-2``, ``-3`` and so on."""
        if identity in self._frequent:
            count = self._frequent[identity] + 1
        else:
            bucket, rest = self._buckets[identity[:4]], bytes.fromhex(identity[4:])
            bucket += rest
            count = bucket.count(rest)
        if count >= _FREQUENT:
            self._frequent[identity] = count
        return identity if count == 1 else f"{identity}-{count}"
