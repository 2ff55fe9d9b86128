"""How a plan departs from the recording, in words that are stored with the replayed run."""

from collections.abc import Sequence

from steptrace.event import Step
from steptrace_replay.plan import Plan


def departures(steps: Sequence[Step], plan: Plan) -> list[str]:
    """A sentence for each what-if. ``steps`` are the original's."""
    return []
