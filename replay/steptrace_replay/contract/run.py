"""What a worker reports about one run, message by message, and what the messages add up to."""

from dataclasses import dataclass, field
from typing import NotRequired, Protocol, Unpack

from typing_extensions import TypedDict

from steptrace.event import Step
from steptrace.event.fields import ERROR_FIELDS
from steptrace_replay.contract.result import Divergence, Isolation


class Ending(TypedDict):
    declared: bool
    """Whether the agent opened a task itself, and so said how it ended."""
    raised: dict[str, str] | None
    tools: list[str]
    """The names of the agent's ``@tool`` functions, called or not."""
    resumed: NotRequired[bool]
    """Whether replay resumed a paused run after the agent had returned."""


class Report(TypedDict, total=False):
    """One message, which is a line of JSON. Each key adds to the like-named field of ``Run``."""

    started: bool
    framework: bool
    event: Step
    pairs: dict[str, str]
    held: dict[str, list[str]]
    remark: Divergence
    asking: str
    answered: str
    note: str
    doubt: str
    unseen: str
    unknown: str
    log: str
    removed: str
    refused: int
    miss: Divergence
    error: str
    ending: Ending


class Reporter(Protocol):
    def __call__(self, **report: Unpack[Report]) -> None: ...


@dataclass
class Run:
    started: bool = False
    framework: bool = False
    """Whether the tools of an agent framework were hooked."""
    events: list[Step] = field(default_factory=list)
    pairs: dict[str, str] = field(default_factory=dict)
    """For each answered call's step id, that of the recorded step that answered it."""
    held: dict[str, list[str]] = field(default_factory=dict)
    """By step id, the watched texts that an output held before it was redacted."""
    remarks: list[Divergence] = field(default_factory=list)
    """The differences that were seen as they happened, and did not stop the run."""
    providers: list[str] = field(default_factory=list)
    waiting_for: list[str] = field(default_factory=list)
    """The hosts that live model calls went to, and those of the calls that have no answer."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What the recorded answers that the agent got may have lacked."""
    unseen: list[str] = field(default_factory=list)
    """The tools that the model asked for, and that no mock has under that name."""
    unknown: list[str] = field(default_factory=list)
    """What importing the agent did not show, a sentence each."""
    logs: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """The files that the agent logged to, and that it tried to remove."""
    refused: int = 0
    """How many connections failed for lack of a network, unseen by the guard."""
    miss: Divergence | None = None
    error: str | None = None
    """Why the replay could not run to an end."""
    ending: Ending | None = None
    # The host finds the rest out for itself.
    crash: str | None = None
    """How the process died, if it did so before the agent returned."""
    isolation: Isolation | None = None
    printed: str = ""

    @property
    def raised(self) -> dict[str, str] | None:
        """The exception that left the agent, or left its task and was caught further out."""
        if self.ending is None:
            return None
        last = next((event for event in reversed(self.events) if event["kind"] == "task"), None)
        caught = {name: str(last.get(name)) for name in ERROR_FIELDS if last and name in last}
        return self.ending["raised"] or (caught if "error_type" in caught else None)

    def add(self, **report: Unpack[Report]) -> None:
        """What other threads say after a miss is too late to count."""
        if self.miss:
            return
        self.started |= report.get("started", False)
        self.framework |= report.get("framework", False)
        self.events += filter(None, [report.get("event")])
        self.remarks += filter(None, [report.get("remark")])
        self.pairs |= report.get("pairs", {})
        self.held |= report.get("held", {})
        self.waiting_for += filter(None, [report.get("asking")])
        if "answered" in report:
            self.waiting_for.remove(report["answered"])
        for texts, text in (
            (self.providers, report.get("asking")),
            (self.notes, report.get("note")),
            (self.doubts, report.get("doubt")),
            (self.unseen, report.get("unseen")),
            (self.unknown, report.get("unknown")),
            (self.logs, report.get("log")),
            (self.removed, report.get("removed")),
        ):
            texts += [text] if text and text not in texts else []
        self.refused = report.get("refused", self.refused)
        self.miss = report.get("miss")
        self.error = report.get("error", self.error)
        self.ending = report.get("ending", self.ending)
