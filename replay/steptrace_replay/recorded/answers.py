"""What the agent asks for during a run, and what may answer it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, cast

from steptrace.event import Step
from steptrace.event.step import Hook
from steptrace_analysis.comparing.jsondiff import Change
from steptrace_replay.contract.result import DivergenceType

Via = Literal["decorator", "framework", "endpoint", "pause"]

AS_TEXT = "steptrace.as_text"
"""An answer's attribute: the result as a model read it, when its type was not recorded."""
ARTIFACT = "steptrace.artifact"
"""An answer's attribute: what a LangChain tool returned beside its content."""


@dataclass(frozen=True)
class Miss:
    """A difference from the recording. As an answer, it means that there is none."""

    type: DivergenceType
    reason: str
    """Continues a sentence that names the call."""
    nearest: Step | None = None
    changes: Sequence[Change] = ()


@dataclass
class Ask:
    hook: Hook
    name: str
    arguments: Any
    """From the endpoint: ``messages`` in the normal form, ``tools``, ``tool_choice``, ``model``.

    A request that continues a history kept by the provider also has ``continues``, its id;
    ``sent``, the messages that the request itself held; and ``whole``, whether ``messages`` goes
    back to the start of that history.
    """
    args_hash: str
    via: Via = "decorator"
    call_id: str | None = None
    given_hash: str | None = None
    """The hash of the arguments as they were passed, without defaults."""
    after_what_if: bool = False
    """Whether the agent has already been given something that was not recorded."""
    remarks: list[Miss] = field(default_factory=list)
    """Where a source puts the differences that don't stop the run."""
    notes: list[str] = field(default_factory=list)
    """Where it says what it could not check."""


class Source(Protocol):
    def take(self, ask: Ask) -> Step | Miss | None:
        """The answer, in the fields of a step. ``None`` lets a model or an observation be real.

        A ``step_id`` pairs the call with that recorded step. One thread calls this at a time.
        """


def answer_step(hook: Hook, value: Any) -> Step:
    return cast(Step, {"tool_result" if hook == "tool" else "output": value})
