"""The ``[privacy]`` table of ``steptrace.toml``."""

from typing import Literal

from pydantic import Field, field_validator

from steptrace.redaction.privacy import Content
from steptrace.redaction.rules import own_rule
from steptrace_analysis.settings.section import Section


class PrivacySettings(Section):
    credentials: bool = True
    """Whether keys, tokens, passwords and private keys are redacted."""
    redact: list[Literal["email", "phone", "card", "national_id"]] = Field(default_factory=list)
    """What else is redacted."""
    patterns: list[str] = Field(default_factory=list)
    """Regular expressions to redact. Of one with a group named `secret`, only that group is."""
    callback: str | None = None
    """`module:function`, which gets each text and returns what to store."""
    content: Content = "full"
    """`hash_only` stores no tool arguments, and `none` no text at all."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            own_rule(pattern)
        return patterns
