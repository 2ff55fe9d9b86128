"""Run an agent's real code again, with its tools and models answered from a recording."""

from typing import TYPE_CHECKING

from steptrace_analysis.contract.errors import SteptraceError
from steptrace_replay.contract.plan import Fault, Plan
from steptrace_replay.contract.result import Divergence, ReplayResult

if TYPE_CHECKING:
    from steptrace_replay.host.replayer import replay, replay_file

__all__ = ["Divergence", "Fault", "Plan", "ReplayResult", "SteptraceError", "replay", "replay_file"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The worker imports this package too, and must not load the host."""
        if name not in __all__:
            raise AttributeError(f"module 'steptrace_replay' has no attribute {name!r}")
        from steptrace_replay.host import replayer

        return getattr(replayer, name)
