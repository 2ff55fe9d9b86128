"""What the endpoint cannot give back as the provider gave it."""

from collections.abc import Iterator, Sequence

from steptrace.event import Step
from steptrace_replay.plan import Plan


def unservable(steps: Sequence[Step], plan: Plan) -> Iterator[str]:
    """A sentence for each recorded model call at which a replay will have to stop."""
    yield from ()
