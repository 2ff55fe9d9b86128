"""Run an agent's real code again, with its tools and models answered from a recording."""

from steptrace_replay.api import replay, replay_stored, replay_task
from steptrace_replay.plan import Fault, Plan
from steptrace_replay.readiness import check_replayable
from steptrace_replay.result import Divergence, Readiness, ReplayResult

__all__ = [
    "Divergence",
    "Fault",
    "Plan",
    "Readiness",
    "ReplayResult",
    "check_replayable",
    "replay",
    "replay_stored",
    "replay_task",
]
