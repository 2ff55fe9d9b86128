"""What every kind of judge offers, and what it answers."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from steptrace_analysis.contract.task import Task

ErrorCode = Literal["BAD_ANSWER", "NO_ANSWER", "FUNCTION_RAISED"]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str = ""
    cause: str | None = None
    step_id: str | None = None


@dataclass(frozen=True)
class Fault:
    """Why there is no verdict, although there should be one."""

    code: ErrorCode
    message: str


@dataclass(frozen=True)
class Attempt:
    result: Verdict | Fault | None
    """``None`` when the judge cannot tell."""
    call: dict[str, Any] = field(default_factory=dict)
    """The step fields of what may be billed: the model and its tokens, or a cost."""
    cost_usd: float | None = 0


@dataclass(frozen=True)
class Estimate:
    input_tokens: int | None = None
    cost_usd: float | None = None
    ceiling_usd: float | None = None
    """What the call costs at worst, which is held against the cap before it is made."""
    shortened: bool = False


class Question(Protocol):
    """One task, ready to be judged. Making it sends nothing and costs nothing."""

    @property
    def estimate(self) -> Estimate: ...

    def ask(self) -> Attempt: ...


class Judge(Protocol):
    def check_ready(self) -> None:
        """Raises ``BadInputError`` if something is missing that only a real run needs."""

    def prepare(self, task: Task) -> Question | None:
        """``None`` if the task has nothing to read."""

    def ceiling_usd(self) -> float:
        """What to assume for an earlier call whose cost is not known."""
