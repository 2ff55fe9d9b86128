"""What-ifs as people type them, on the command line or in the dashboard."""

from pathlib import Path
from typing import Any

from steptrace.text import decode
from steptrace_analysis.contract.errors import BadInputError
from steptrace_analysis.jsontext import loads
from steptrace_replay.contract.plan import Fault, Replacement, StepRef
from steptrace_replay.recorded.faults import parse_fault


def parse_value(text: str) -> Any:
    """JSON, or else text. What opens like JSON has to be JSON, so that a typo is not run."""
    try:
        return loads(text)
    except ValueError as error:
        if text.lstrip()[:1] in ("{", "[", '"'):
            raise BadInputError(
                f"{text[:80]!r} is not valid JSON ({error}); for text, write a JSON string"
            ) from None
        return text


def parse_replacement(text: str) -> Replacement:
    """``STEP=VALUE``, or ``STEP=@FILE``."""
    step, value = _split(text, 'STEP=VALUE, as in 3=\'{"status": "PAID"}\'')
    return Replacement(step=_step(step), value=_value(value))


def parse_stub(text: str) -> tuple[str, Any]:
    tool, value = _split(text, "TOOL=VALUE, as in notify=null")
    return tool, _value(value)


def parse_aimed_fault(text: str) -> Fault:
    """``TOOL=FAULT`` or ``STEP_NUMBER=FAULT``."""
    target, what = _split(text, "TOOL=FAULT or STEP=FAULT, as in pay=timeout")
    fault = parse_fault(what)
    if target.isdecimal():
        fault["step"] = int(target)
    else:
        fault["tool"] = target
    return fault


def _split(text: str, form: str) -> tuple[str, str]:
    target, equals, value = text.partition("=")
    if not (target.strip() and equals):
        raise BadInputError(f"cannot read {text!r}; write {form}")
    return target.strip(), value


def _step(text: str) -> StepRef:
    return int(text) if text.isdecimal() and len(text) < 10 else text


def _value(text: str) -> Any:
    if not text.startswith("@"):
        return parse_value(text)
    try:
        return parse_value(decode(Path(text[1:]).read_bytes()))
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"could not read {text[1:]} as UTF-8 text: {error}") from None
