"""Run an agent's real code again, with its tools and models answered from a recording."""

from steptrace_analysis.errors import SteptraceError
from steptrace_replay.api import replay, replay_file
from steptrace_replay.plan import Fault, Plan
from steptrace_replay.result import Divergence, ReplayResult

__all__ = ["Divergence", "Fault", "Plan", "ReplayResult", "SteptraceError", "replay", "replay_file"]
