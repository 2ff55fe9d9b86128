"""The ``[findings]`` table of ``steptrace.toml``."""

from pydantic import Field

from steptrace_analysis.section import Section


class Thresholds(Section):
    disabled: list[str] = Field(default_factory=list)
    """The finding types that are never reported."""
