"""Times as people type them, and the periods they fall in, in the configured time zone."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from steptrace_analysis.errors import BadInputError
from steptrace_analysis.service import Period

_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw])", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# An unescaped `+` in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(T\d\d:\d\d(?::[\d.]+)?) (\d\d:?\d\d)$")


def period_key(iso: str, period: Period, timezone: str) -> str:
    """The name of the local period that holds a time. Weeks start on Monday."""
    local = datetime.fromisoformat(iso).astimezone(ZoneInfo(timezone))
    if period == "hour":
        return local.replace(minute=0).isoformat(timespec="minutes")
    days_in = {"day": 0, "week": local.weekday(), "month": local.day - 1}[period]
    return (local.date() - timedelta(days=days_in)).isoformat()


def parse_moment(text: str, timezone: str, now: datetime) -> datetime:
    """An age (``24h``), ``today``, ``yesterday``, epoch seconds or ISO 8601, as a time in UTC."""
    text, zone = text.strip(), ZoneInfo(timezone)
    try:
        if age := _AGE.fullmatch(text):
            return now - timedelta(seconds=float(age[1]) * _SECONDS[age[2].lower()])
        if text.lower() in ("today", "yesterday"):
            day = now.astimezone(zone).date() - timedelta(days=text.lower() == "yesterday")
            text = day.isoformat()
        if re.fullmatch(r"\d{10}(\.\d+)?", text):
            return datetime.fromtimestamp(float(text), UTC)
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", text))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInputError(
            f"{text!r} is not a time; write 24h, 7d, 2026-11-05 or 2026-11-05T09:00+08:00"
        ) from None
