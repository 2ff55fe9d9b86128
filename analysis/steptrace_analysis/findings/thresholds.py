"""The ``[findings]`` table of ``steptrace.toml``."""

from pydantic import Field

from steptrace_analysis.contract.task import FindingType
from steptrace_analysis.settings.section import Section


class Thresholds(Section):
    disabled: list[FindingType] = Field(default_factory=list)
    """The finding types that are never reported."""
    ignore_tools: list[str] = Field(default_factory=list)
    """The tools whose calls no finding looks at, such as one that only waits."""
    retry_storm_failures: int = Field(default=3, ge=2)
    """How often the same call must fail."""
    loop_rounds: int = Field(default=3, ge=2)
    """How often a cycle of calls must run."""
    loop_max_calls: int = Field(default=8, ge=1, le=100)
    """The number of calls in the longest cycle that is looked for."""
    loop_handoffs: int = Field(default=4, ge=3)
    """How many turns in a row two agents must take without doing anything new."""
    state_stall_steps: int = Field(default=3, ge=1)
    """How many successful steps in a row must leave the state unchanged."""
    context_growth_factor: float = Field(default=3, gt=1)
    """How many times the first call's input tokens a later call must take."""
    context_growth_min_tokens: int = Field(default=8000, ge=0)
    """The input tokens below which growth is not worth reporting."""
    generated_arguments: list[str] = Field(default_factory=list)
    """The names of arguments that hold ids which the agent is meant to make up."""
