"""What every finding reads, what each returns, and the tests that several share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import arguments_hash, has_failed, is_tool_call
from steptrace_analysis.findings.thresholds import Thresholds
from steptrace_analysis.findings.waste import Spending

CallKey = tuple[str, str]


@dataclass(slots=True)
class Hit:
    """A finding before its waste is priced."""

    message: str
    steps: list[Step]
    """The one to look at first comes first."""
    wasted: list[Step] = field(default_factory=list)
    """The steps that a sound run would not have taken."""
    shares: list[tuple[Step, float]] = field(default_factory=list)
    """Steps that were needed, each with the part of its cost that was not."""


class Run:
    """A task's steps, with the selections that findings start from."""

    def __init__(self, steps: Sequence[Step], outcome: str, thresholds: Thresholds) -> None:
        self.steps = steps
        self.outcome = outcome
        self.thresholds = thresholds
        ignored = thresholds.ignore_tools
        named = (step for step in steps if "tool_name" in step and is_tool_call(step))
        self.calls = [call for call in named if call["tool_name"] not in ignored]
        self.failures = [call for call in self.calls if has_failed(call)]
        self.writes = [call for call in self.calls if call.get("side_effect")]

    @cached_property
    def spending(self) -> Spending:
        return Spending(self.steps)


def call_key(call: Step) -> CallKey | None:
    """What equal calls have in common, or ``None`` when the arguments were not recorded."""
    return (call["tool_name"], digest) if (digest := arguments_hash(call)) else None


def answer(call: Step) -> tuple[Any, ...]:
    """All that came back from a call, to compare with another's."""
    return (
        call.get("tool_result"),
        call.get("tool_receipt"),
        call.get("error_code"),
        call.get("error_message"),
    )
