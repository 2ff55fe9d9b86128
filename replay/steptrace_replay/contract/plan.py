"""The description of one run. It is plain JSON, since it crosses into the agent's process."""

import os
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict

from steptrace.event import Step

JOB_FILE, REPORT_FILE = "job.json", "report.jsonl"

StepRef = int | str
"""A step's number among the counted steps, from 1, or its id."""
FaultType = Literal["timeout", "error", "empty", "malformed", "lost"]


class Fault(TypedDict, total=False):
    """What a call gets in place of its answer. ``lost`` is a success whose reply never came."""

    type: Required[FaultType]
    tool: str
    """It hits the calls of this tool, or else…"""
    step: StepRef
    """…this call, and the equal ones that follow it."""
    times: int
    """How many calls it hits. By default one for ``lost``, and all for the others."""
    code: str
    message: str
    error_type: str
    """The exception's class, which the agent must have imported."""


class Replacement(TypedDict):
    step: StepRef
    value: Any


class Plan(TypedDict, total=False):
    """How a run departs from the recording. The empty plan is a plain replay."""

    model: Literal["recorded", "live"]
    from_step: int
    """Model calls up to this step are recorded, and the later ones live."""
    results: list[Replacement]
    faults: list[Fault]
    on_miss: Literal["stop", "error", "stub"]
    """What a tool call with no recorded answer gets. The stub is null."""
    stubs: dict[str, Any]
    """By tool, the result of a call with no recorded answer."""
    real_tools: list[str]
    """The tools that run for real when a call has no recorded answer."""
    volatile: list[str]
    """Arguments that matching ignores: ``name``, ``name.inner`` or ``tool.name``."""
    on_prompt_change: Literal["stop", "continue"]
    allow_hosts: list[str]
    """``host`` or ``host:port`` that the agent may connect to."""
    allow_write: list[str]
    """The files and folders that the agent may change for real."""
    policy: str
    """The path of a policy file to enforce."""
    clock: Literal["recorded", "real"]
    """By default the agent's clock starts at the time of the recording."""


class SourceSpec(TypedDict):
    factory: str
    """``module:callable``. It is given the job, and returns an ``answers.Source``."""
    data: Any


class Job(TypedDict):
    agent: str
    task_id: str
    """The id that the agent sees."""
    replay_task_id: str
    """The id of the run's events."""
    input: Any
    steps: list[Step]
    plan: Plan
    source: NotRequired[SourceSpec]
    """Answers in place of ``steps``. It names code, so it must never come from a recording."""
    mocked_tools: NotRequired[list[str]]
    """The tools that ``source`` has answers for."""
    watch: NotRequired[list[str]]
    """Texts to look for in outputs that are about to be redacted."""
    history: NotRequired[list[Any]]
    """The earlier messages, in any provider's format, in place of those that ``steps`` show."""
    state: NotRequired[dict[str, Any]]
    """Likewise, a graph's state before this turn."""
    inspect: NotRequired[bool]
    """Import the agent and say which tools are covered, but do not call it."""


class Confinement(TypedDict):
    """What a worker is told of its sandbox."""

    by_os: bool
    scratch: str
    """A folder that the worker and the host share."""
    diverted: str
    """Where copies take the changes that no overlay does."""
    allowed: list[str]
    """The paths that are changed for real."""
    kept: NotRequired[list[str]]
    """Allowed paths that do not exist yet, and that the host moves into place afterwards."""
    overlaid: list[str]
    gateway: NotRequired[str]


def new_job(
    agent: str, task_id: str, input: Any, steps: Sequence[Step] = (), plan: Plan | None = None
) -> Job:
    return Job(
        agent=agent,
        task_id=task_id,
        replay_task_id=f"replay-{os.urandom(8).hex()}",
        input=input,
        steps=list(steps),
        plan=plan or {},
    )


def is_live(plan: Plan) -> bool:
    """Whether the real model may be called."""
    return plan.get("model") == "live" or "from_step" in plan
