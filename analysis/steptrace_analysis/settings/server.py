"""The tables of ``steptrace.toml`` that concern running a server."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, SecretStr

from steptrace_analysis.settings.section import Section


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_Secrets = Annotated[list[SecretStr], BeforeValidator(_as_list)]


class Tokens(Section):
    """Once any token is set, everything but `/healthz` needs one. Each may be a list."""

    ingest: _Secrets = Field(default_factory=list)
    """May send steps, OTLP and scores. Also `STEPTRACE_INGEST_TOKEN`."""
    read: _Secrets = Field(default_factory=list)
    """May read the API and use the dashboard. Also `STEPTRACE_READ_TOKEN`."""
    admin: _Secrets = Field(default_factory=list)
    """May do both, and replay, delete, back up and rebuild. Also `STEPTRACE_ADMIN_TOKEN`."""


class ServerSettings(Section):
    allowed_hosts: list[str] = Field(default_factory=list)
    """Further names under which the server is reached, such as a proxy's."""
    query_timeout_s: PositiveFloat = 30
    """When a search or a figure's query is cut off."""
    database_memory_mb: int = Field(default=512, ge=128)
    """What the database engine may keep in memory. Larger queries spill to disk."""
    assembly_processes: int = Field(default=2, ge=0)
    """Helpers that heavy ingest may start, at most one for each core. They end when it is over."""


class ReplaySettings(Section):
    isolation: Literal["auto", "required", "python"] = "auto"
    """`required` refuses to run without bubblewrap; `python` never uses it. Also
    `STEPTRACE_ISOLATION`, which wins."""


class Retention(Section):
    """A running server applies these every hour. Both are off by default."""

    days: PositiveFloat | None = Field(default=None, le=36_500)
    """Delete tasks that started longer ago than this."""
    payload_days: PositiveFloat | None = Field(default=None, le=36_500)
    """Remove messages, arguments, results and states from tasks older than this; figures stay."""
