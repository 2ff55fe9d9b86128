"""Times as text: UTC with six decimals, so that text order is time order."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - naive, so that isoformat() adds no offset


def to_iso(moment: datetime) -> str:
    """Write a time in the normal form. One without a zone is taken as UTC."""
    if moment.tzinfo is UTC:
        return moment.isoformat("T", "microseconds")[:-6] + "Z"
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="microseconds") + "Z"


def iso_from_ns(unix_ns: int) -> str:
    minute, microseconds = divmod(unix_ns // 1000, 60_000_000)
    digits = str(10**8 + microseconds)
    return f"{_minute(minute)}{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=256)
def _minute(number: int) -> str:
    """Formatting a date is slow, and neighbouring steps share theirs."""
    return (_EPOCH + timedelta(minutes=number)).isoformat()[:-2]


def from_iso(text: str) -> datetime:
    """Read the normal form back, as a time in UTC."""
    return datetime.fromisoformat(text)


def now_iso() -> str:
    return to_iso(datetime.now(UTC))
