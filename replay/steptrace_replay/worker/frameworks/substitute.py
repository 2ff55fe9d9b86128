"""A framework's tool call as a call of the SDK, which the session then answers."""

from collections.abc import Callable, Sequence
from typing import Any

from steptrace.event import Step
from steptrace.recording.calls import Call
from steptrace.recording.running import run
from steptrace.recording.runtime import Shape
from steptrace.recording.targets import Target
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import parse_if_json


def _any_result() -> Any: ...
def _text_result() -> str:
    return ""


class FrameworkCall(Call):
    def __init__(self, name: str, arguments: Any, call_id: str | None, *, as_text: bool) -> None:
        """``arguments`` are the model's own, which is how spans record them."""
        named = parse_if_json(arguments) or {}
        signature = _text_result if as_text else _any_result
        target = Target(signature, None, "tool", name, frozenset(), {})
        super().__init__(target, (), named if isinstance(named, dict) else {"input": named})
        self.call_id = call_id
        self.answered_by: Step | None = None
        self.record(tool_call_id=call_id)


def require(owner: Any, names: Sequence[str], tested: str) -> None:
    """Refuse a version of a library that lacks private attributes on which a patch leans."""
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise BadInputError(
            f"Replay cannot mock the tools of this version, which has no {', '.join(missing)}. "
            f"It was tested with {tested}."
        )


def substitute(
    name: str,
    arguments: Any,
    call_id: str | None,
    real: Callable[[], Any],
    shape: Shape,
    *,
    as_text: bool = False,
) -> Any:
    """The call's answer. ``real`` runs only for a tool that the user named."""
    return run(FrameworkCall(name, arguments, call_id, as_text=as_text), real, shape)
