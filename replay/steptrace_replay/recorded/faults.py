"""The faults that can be injected, as text and as answers."""

import re
from typing import Any, cast, get_args

from steptrace.event import Step
from steptrace.event.step import Hook
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import as_text
from steptrace_replay.contract.plan import Fault, FaultType
from steptrace_replay.recorded.answers import answer_step
from steptrace_replay.recorded.steps import result_of

FAULT_TYPES: tuple[FaultType, ...] = get_args(FaultType)
_CODE = re.compile(r"[A-Z0-9_]+")
_DEFAULT_CODE = "UNAVAILABLE"


def parse_fault(text: str) -> Fault:
    """Read ``timeout``, ``error:CODE``, ``CODE``, …, then any of ``,times=N`` and ``,as=Class``."""
    head, *options = (part.strip() for part in text.split(","))
    kind, _, code = head.partition(":")
    if kind.lower() not in FAULT_TYPES and _CODE.fullmatch(head):
        kind, code = "error", head
    if kind.lower() not in FAULT_TYPES or (code and kind.lower() != "error"):
        raise BadInputError(
            f"{head!r} is no fault; use timeout, error, error:CODE, empty, malformed or lost"
        )
    fault = Fault(type=cast(FaultType, kind.lower()))
    if code:
        fault["code"] = code
    for option in options:
        name, _, value = option.partition("=")
        if name == "times" and value.isdecimal() and int(value) > 0:
            fault["times"] = int(value)
        elif name == "as" and value.isidentifier():
            fault["error_type"] = value
        else:
            raise BadInputError(f"{option!r} is no option of a fault; use times=N or as=ClassName")
    return fault


def fault_label(fault: Fault) -> str:
    return f"{fault['type']}:{fault['code']}" if "code" in fault else fault["type"]


def fault_step(fault: Fault, normal: Step | None = None, hook: Hook = "tool") -> Step:
    """The answer under a fault, given the one that the call would have had."""
    value = result_of(normal) if normal else None
    if fault["type"] == "empty":
        return answer_step(hook, type(value)() if isinstance(value, str | list | dict) else None)
    if fault["type"] == "malformed":
        text = as_text(value if isinstance(value, dict | list) and value else {"result": value})
        return answer_step(hook, text[: len(text) // 2])
    fields: dict[str, Any]
    if fault["type"] == "error":
        code = fault.get("code", _DEFAULT_CODE)
        fields = {"error_type": "ToolError", "error_code": code, "error_message": code}
    else:  # The caller cannot tell a lost reply from a request that never arrived.
        fields = {"error_type": "TimeoutError", "error_message": "The call timed out."}
    fields["error_type"] = fault.get("error_type", fields["error_type"])
    fields["error_message"] = fault.get("message", fields["error_message"])
    return cast(Step, fields)
