"""What one run of the agent reported."""

from dataclasses import dataclass, field
from typing import Any

from steptrace.event import Step
from steptrace_replay.result import Divergence, Isolation


@dataclass
class Run:
    events: list[Step] = field(default_factory=list)
    pairs: dict[str, str] = field(default_factory=dict)
    """For each answered call's step id, that of the recorded step that answered it."""
    held: dict[str, list[str]] = field(default_factory=dict)
    """By step id, the watched texts that an output held before it was redacted."""
    tools: list[str] = field(default_factory=list)
    """The names of the agent's ``@tool`` functions, called or not."""
    remarks: list[Divergence] = field(default_factory=list)
    """The differences that were seen as they happened, and did not stop the run."""
    miss: Divergence | None = None
    started: bool = False
    ended: bool = False
    declared: bool = True
    """Whether the agent opened a task itself, and so said how it ended."""
    raised: dict[str, str] | None = None
    """The error fields of the exception that left the agent."""
    crash: str | None = None
    """How the process died, if it did so before the agent returned."""
    error: str | None = None
    """Why the replay could not run to an end."""
    framework: bool = False
    """Whether the tools of an agent framework were hooked."""
    isolation: Isolation | None = None
    waiting_for: list[str] = field(default_factory=list)
    """The hosts of the live model calls that have not been answered."""
    providers: list[str] = field(default_factory=list)
    """Every host that a live model call went to."""
    logs: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """The files that the agent logged to, and that it tried to remove."""
    refused: int = 0
    """How many connections failed for lack of a network, unseen by the guard."""
    unseen: list[str] = field(default_factory=list)
    """The tools that the model asked for, and that no mock has under that name."""
    unknown: list[str] = field(default_factory=list)
    """What importing the agent did not show, a sentence each."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What the recorded answers that the agent got may have lacked."""
    printed: str = ""

    def add(self, kind: str, value: Any) -> None:
        """Take in one report. What other threads say after a miss is too late to count."""
        if self.miss:
            return
        if kind == "event":
            self.events.append(value)
        elif kind == "pair":
            self.pairs[value[0]] = value[1]
        elif kind == "held":
            self.held[value[0]] = value[1]
        elif kind == "remark":
            self.remarks.append(value)
        elif kind == "asking":
            self.waiting_for.append(value)
            self.providers += [value] if value not in self.providers else []
        elif kind == "answered":
            self.waiting_for.remove(value)
        elif kind in ("note", "doubt", "log", "removed", "unseen", "unknown"):
            listed = getattr(self, {"note": "notes", "doubt": "doubts", "log": "logs"}.get(kind, kind))
            listed += [value] if value not in listed else []
        else:
            setattr(self, kind, value)
