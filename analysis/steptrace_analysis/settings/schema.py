"""The contents of ``steptrace.toml``. The field docstrings are the settings reference."""

import re
from datetime import date
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from steptrace_analysis.alerts.rules import AlertSettings
from steptrace_analysis.findings.thresholds import Thresholds
from steptrace_analysis.settings.judges import JudgeSettings, Name
from steptrace_analysis.settings.privacy import PrivacySettings
from steptrace_analysis.settings.section import Section
from steptrace_analysis.settings.server import ReplaySettings, Retention, ServerSettings, Tokens


class ToolSettings(Section):
    side_effect: bool | None = None
    """Whether the tool changes the world, for senders that don't say."""
    returned_errors: bool = True
    """Whether a result that looks like an error counts as a failure."""
    error_pattern: str | None = None
    """A regular expression that replaces the built-in rule. Its first group is the code."""

    @field_validator("error_pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern


class Price(Section):
    """US dollars per million tokens."""

    model: str
    """A model's name, in any letter case; `*` matches any text."""
    input: NonNegativeFloat
    """The price of input that is neither read from nor written to a cache."""
    output: NonNegativeFloat
    """The price of output, reasoning included."""
    cached_input: NonNegativeFloat | None = None
    """The price of cache reads; `input` by default."""
    cache_write: NonNegativeFloat | None = None
    """The price of cache writes; `input` by default."""
    provider: str | None = None
    """Limits the price to one provider's calls."""
    since: date | None = None
    """The first day (UTC) on which the price holds."""


class Settings(Section):
    timezone: str = "UTC"
    """The IANA time zone of all days, weeks, labels and dates typed without a zone."""
    escalated_is_success: bool = False
    """Whether a task that is handed to a person counts as a success."""
    tools: dict[str, ToolSettings] = Field(default_factory=dict)
    """Facts about tools, by name."""
    prices: list[Price] = Field(default_factory=list)
    """Prices that add to the built-in list, or replace its entries."""
    findings: Thresholds = Field(default_factory=Thresholds)
    """When each finding fires."""
    privacy: PrivacySettings = Field(default_factory=PrivacySettings)
    """What is taken out of events before they are stored."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    """Names and limits of the server."""
    tokens: Tokens = Field(default_factory=Tokens)
    """Who may send, read and administer."""
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    """How replays and cases are [isolated](isolation.md)."""
    retention: Retention = Field(default_factory=Retention)
    """How long data is kept."""
    monthly_budget_usd: PositiveFloat | None = None
    """What a calendar month may cost."""
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    """Alert rules, and where their messages go."""
    judges: dict[Name, JudgeSettings] = Field(default_factory=dict)
    """[Judges](judges.md), by name."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is no time zone; use a name like Asia/Shanghai") from None
        return name
