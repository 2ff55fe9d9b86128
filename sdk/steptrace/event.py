"""The step event in its normal form, as the SDK sends it and the API returns it."""

from typing import Any, Literal, Required

from typing_extensions import TypedDict

Kind = Literal["decision", "model", "tool", "approval", "handoff", "task", "message", "span"]

COUNTED_KINDS = frozenset({"decision", "model", "tool", "approval", "handoff"})
"""The kinds that count as steps. The others only give a task its structure."""

TOKEN_FIELDS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)


class Step(TypedDict, total=False):
    """A sparse dictionary of JSON values: a field that is not known is absent.

    Only ``tool_result``, ``input`` and ``output`` may hold ``None``, which then means that the
    value really was null.
    """

    # Identity
    task_id: Required[str]
    step_id: Required[str]
    parent_id: str
    trace_id: str
    """The OpenTelemetry trace, in lower-case hex. Its spans join this step's task."""
    seq: int
    kind: Kind
    name: str
    """The span's or the function's name."""
    started_at: str
    """UTC, always as written by ``steptrace.times.to_iso``, so text order is time order."""
    latency_ms: float

    # Context
    project: str
    goal: str
    agent_id: str
    version: str
    user_id: str
    conversation_id: str
    case_id: str
    origin: str
    replay_of: str

    # Decision
    state_before: Any
    state_after: Any
    candidates: list[Any]
    selected: Any
    reason_summary: str
    budget: Any

    # Policy
    policy_result: str
    policy_reason: str
    policy_rule: str
    policy_version: str
    risk_score: float
    approval_result: str
    approved_by: str

    # Tool
    tool_name: str
    tool_call_id: str
    tool_args: Any
    tool_args_hash: str
    tool_result: Any
    tool_receipt: Any
    side_effect: bool

    # Model. On a ``task`` step, ``input`` and ``output`` are those of the whole task.
    provider: str
    model: str
    request_model: str
    response_id: str
    input: Any
    output: Any
    input_tokens: int
    cached_input_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost_usd: float

    # Failure. A step failed if it has any of these.
    error_code: str
    error_message: str
    error_type: str

    # End
    terminal: str
    terminal_reason: str
    success: bool

    # Replay
    hook: Literal["tool", "model", "observe"]
    """The SDK decorator that recorded the call."""
    replayed: bool
    """The answer came from a recording or a mock, so it cost nothing."""

    # About the record itself
    attributes: dict[str, Any]
    """Whatever the sender said that has no field of its own."""
    derived: list[str]
    """The fields that steptrace inferred, as opposed to those that the sender stated."""
    truncated: dict[str, int]
    """The fields that were cut, each with its full size in bytes."""
    redacted: list[str]
    """The fields that hold a redaction marker, and so are not what the agent saw."""
    sources: list[str]
    """The keys of all the source records that are needed to make this step again."""


def has_failed(step: Step) -> bool:
    return "error_code" in step or "error_message" in step or "error_type" in step
