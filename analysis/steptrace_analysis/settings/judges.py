"""The ``[judges.NAME]`` tables of ``steptrace.toml``."""

import re
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from steptrace_analysis.settings.section import Section

_Personal = Literal["email", "phone", "card", "national_id"]
_PROMPT_ROOM_TOKENS = 1000


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", text):
        raise ValueError("use up to 40 lower-case letters, digits, - and _, such as wrong_amount")
    return text


Name = Annotated[str, AfterValidator(_name)]


class JudgeSettings(Section):
    """Give either `function`, or `checklist` with `model` and `base_url`."""

    function: str | None = None
    """`module:function`, which gets a task and returns its verdict."""
    checklist: dict[Name, str] = Field(default_factory=dict)
    """What must hold of a good run, each under the cause to report when it does not."""
    model: str | None = None
    """The model that reads the checklist."""
    base_url: str | None = None
    """An OpenAI-compatible address, without `/chat/completions`."""
    api_key_env: str | None = None
    """The environment variable that holds the key. Without it, no key is sent."""
    score: Name = "success"
    """The name of the score to write. Only `success` changes the success rate."""
    sample: float = Field(default=0, ge=0, le=1)
    """The share of new tasks that a server judges."""
    query: str = ""
    """A search that limits which tasks the server samples."""
    max_cost_usd: NonNegativeFloat = 1
    """What one command may spend, and a server in any 24 hours."""
    context_tokens: int = 16_000
    """What a request and its answer may take together. A longer run is shortened."""
    answer_tokens: int = Field(default=500, ge=16)
    """The longest answer, reasoning included."""
    timeout_s: PositiveFloat = 60
    """How long to wait for the model."""
    redact: list[_Personal] = Field(default=list(get_args(_Personal)))
    """What is taken out of the model's text, besides credentials and what `[privacy]` names."""

    @field_validator("checklist", mode="before")
    @classmethod
    def _is_a_table(cls, checklist: object) -> object:
        if not isinstance(checklist, dict):
            raise ValueError('name each item, as in checklist.wrong_amount = "The sum is right."')
        return checklist

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if not is_sound or parts.username or len(url.split()) != 1 or not url.isascii():
            raise ValueError("write an address like https://api.openai.com/v1, with no user name")
        return url

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        parts = {"checklist": self.checklist, "model": self.model, "base_url": self.base_url}
        if self.function and any(parts.values()):
            raise ValueError("give either function, or checklist with model and base_url")
        if not self.function and (missing := [name for name in parts if not parts[name]]):
            raise ValueError(f"add {' and '.join(missing)}, or give a function instead")
        if self.context_tokens < (least := self.answer_tokens + _PROMPT_ROOM_TOKENS):
            raise ValueError(f"context_tokens leaves no room for a run; give at least {least}")
        return self
