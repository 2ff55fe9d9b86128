"""Times as text: UTC with six decimals, so that text order is time order."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - naive, so that isoformat() adds no offset


def to_iso(moment: datetime) -> str:
    """Write a time in the normal form. One without a zone is taken as UTC."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="microseconds") + "Z"


def iso_from_ns(unix_ns: int) -> str:
    return to_iso(_EPOCH + timedelta(microseconds=unix_ns // 1000))


def from_iso(text: str) -> datetime:
    """Read the normal form back, as a time in UTC."""
    return datetime.fromisoformat(text)


def now_iso() -> str:
    return to_iso(datetime.now(UTC))
