"""Figures as people read them, the same on a page, in a report and in the terminal."""

from datetime import datetime
from zoneinfo import ZoneInfo

UNKNOWN = "unknown"


def money(usd: float | None) -> str:
    """Cents from ten cents up, and enough decimals below that a real cost never reads as zero."""
    if usd is None:
        return UNKNOWN
    sign, usd = "-" if usd < 0 else "", abs(usd)
    if usd >= 0.1 or usd == 0:
        return f"{sign}${usd:,.2f}"
    if usd < 0.00005:
        return f"{sign}<$0.0001"
    return f"{sign}$" + f"{usd:.4f}".removesuffix("0").removesuffix("0")


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 999.5:
        return f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def percent(rate: float | None) -> str:
    return UNKNOWN if rate is None else f"{rate:.1%}"


def number(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def count(n: int, noun: str, plural: str | None = None) -> str:
    """``1 task``, ``1,200 tasks``."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def words(name: str) -> str:
    """``retry_storm`` as ``retry storm``."""
    return name.replace("_", " ")


def local_time(iso: str, timezone: str) -> str:
    return datetime.fromisoformat(iso).astimezone(ZoneInfo(timezone)).strftime("%Y-%m-%d %H:%M:%S")


def one_line(text: str, limit: int = 120) -> str:
    """The start of a text, with white space folded."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
