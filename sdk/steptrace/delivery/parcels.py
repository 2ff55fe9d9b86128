"""Events that are ready to leave the process, in lots that fit one request."""

import time
from pathlib import Path

from steptrace.delivery.encoding import coalesce, encode
from steptrace.delivery.route import REQUEST_BYTES
from steptrace.event import Step
from steptrace.guard import guarded


class Parcel:
    def __init__(self, round_number: int) -> None:
        self.round = round_number
        self.events: list[bytes] = []
        self.size = 0
        self.delivered = False
        self.path: Path | None = None
        """Its file, once it is in the spool."""
        self._made_at = time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._made_at


def pack(events: list[Step], round_number: int) -> tuple[list[Parcel], int]:
    """The parcels, and how many events could not be encoded. One such costs no other."""
    parcels: list[Parcel] = []
    failed = 0
    for encoded in map(guarded(encode), guarded(coalesce)(events) or events):
        if encoded is None:
            failed += 1
            continue
        if not parcels or parcels[-1].size + len(encoded) > REQUEST_BYTES:
            parcels.append(Parcel(round_number))
        parcels[-1].events.append(encoded)
        parcels[-1].size += len(encoded)
    return parcels, failed
