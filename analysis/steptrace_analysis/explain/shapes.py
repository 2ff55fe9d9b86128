"""What ``/v1/explain`` returns."""

from typing import Any, Literal

from typing_extensions import TypedDict

Kind = Literal["wrong_action", "missing_action", "wrong_answer", "error", "finding"]
Basis = Literal["expected", "contrast", "habit", "rule", "judge", "label", "guess"]


class Suspect(TypedDict):
    kind: Kind
    step_id: str | None
    """The tool step of a wrong action. For a missing one, the step by which it was due."""
    tool_name: str | None
    """The tool that was misused or left out."""
    message: str
    basis: Basis
    confidence: Literal["likely", "possible"]
    evidence: list[str]
    """The ids of the tasks that show it."""
    arguments: dict[str, Any] | None
    """The arguments that the call should have had, as far as they are known."""


class Explanation(TypedDict):
    task_id: str
    suspects: list[Suspect]
    """At most three, the likeliest first."""
