"""What a replay reports. Everything here is plain JSON."""

from typing import Literal

from typing_extensions import TypedDict

from steptrace_analysis.comparing.jsondiff import Change
from steptrace_analysis.contract.task import Outcome

Verdict = Literal["identical", "diverged", "error"]
Effect = Literal["better", "worse", "same", "inconclusive"]
DivergenceType = Literal[
    "unrecorded_call",
    "used_up",
    "no_answer",
    "prompt",
    "blocked",
    "unmocked_tool",
    "provider",
    "retry_limit",
    "what_if",
    "unused_call",
    "order",
    "decision",
    "state",
    "outcome",
    "output",
    "crash",
]


class Divergence(TypedDict):
    type: DivergenceType
    message: str
    """One plain sentence. It quotes the agent's own text, so show it literally."""
    step_id: str | None
    """The step in the replayed run, if it has one."""
    recorded_step_id: str | None
    """The step in the original: the counterpart, or for a miss the nearest recorded call."""
    step_number: int | None
    """That step's place among the original's counted steps, from 1."""
    name: str | None
    """The tool, model function or observation concerned."""
    changes: list[Change]
    """The differing arguments or fields: ``before`` as recorded, ``after`` as replayed."""


class RunFigures(TypedDict):
    success: bool | None
    judged: bool
    """Whether ``success`` is a judge's verdict, and not read from how the run ended."""
    steps: int
    tool_failures: int
    cost_usd: float | None
    """What the run would cost in production: a recorded answer counts at its recorded price."""


class Isolation(TypedDict):
    """What stood between the agent and the world."""

    level: Literal["os", "python"]
    """``os`` is bubblewrap's namespaces. ``python`` holds only for what goes through Python."""
    summary: str
    """For people: what was in force, and what it cannot see."""
    files: list[str]
    """The files that the agent tried to change, and that were left as they are."""
    opened: list[str]
    """What the run was let reach: hosts, paths and real tools, a phrase each."""


class ReplayResult(TypedDict):
    task_id: str
    replay_task_id: str | None
    """The new task that holds the replayed run; ``None`` when the agent never started."""
    agent: str
    verdict: Verdict
    effect: Effect | None
    """``None`` when the verdict is ``error``."""
    summary: str
    """For people, such as ``better: retry storm gone``; for ``error``, the cause and the fix."""
    first_divergence: Divergence | None
    divergences: list[Divergence]
    """In the order of the original's steps."""
    stopped_on_miss: bool
    outcome_before: Outcome
    outcome_after: Outcome | None
    """``None`` when the replay was stopped, or could not run."""
    findings_gone: list[str]
    """Finding types."""
    findings_new: list[str]
    before: RunFigures
    after: RunFigures | None
    """``None`` when the run was stopped short of the original's end, or shows nothing."""
    spent_usd: float | None
    """What this replay's live model calls cost; ``None`` if one of them has no price."""
    notes: list[str]
    """What the recording lacks, and what the guard refused without stopping the run."""
    isolation: Isolation | None
    """``None`` when no process was started."""
    printed: str
    """The end of what the agent wrote to stdout and stderr, with its traceback if it raised."""


class Readiness(TypedDict):
    """Whether a task can be replayed, known before running anything."""

    replayable: bool
    lacks: list[str]
    """What the recording is missing, a sentence each. A replayable task may lack some answers."""
    whole: bool
    """False if the replay is known to stop before the original's end."""
    unknown: list[str]
    """What could not be checked, a sentence each."""
