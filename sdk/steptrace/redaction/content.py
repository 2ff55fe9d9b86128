"""The modes that leave out whole fields: tool arguments, or every text."""

import json
import re
from typing import Any

from steptrace.event import notes
from steptrace.event.fields import FIELDS, with_privacy
from steptrace.event.returned import failure_in
from steptrace.hashing import args_hash
from steptrace.redaction.embedded import parse_embedded, write_like
from steptrace.redaction.markers import ARGUMENTS, MARKER, OPENING, is_withheld, marker

Fields = dict[str, Any]

_LABEL = re.compile(r"[\w.:/-]{1,64}", re.ASCII)
_MAY_HOLD_CALLS = with_privacy("label", "content")
_KEPT_NOTES = (notes.ARGS_HASH, notes.SHAPE)
_ARGUMENT_KEY = re.compile(r"(?:\A|[._])(?:arguments(?:_json)?|tool_args|partial_json)\Z")
_CALL_NAMES = ("name", "toolName", "tool_name")
_CALL_IN_REPR = re.compile(r"""\b(?:arguments|args)\\*+["']?(?:=|: ?)\\*+["']?\{""")


def without_arguments(value: Any) -> Any:
    """A copy in which each tool call that a message holds has a hash for its arguments."""
    if isinstance(value, list):
        return list(map(without_arguments, value))
    if isinstance(value, dict):
        named = any(name in value for name in _CALL_NAMES)
        streamed = str(value.get("type")).endswith("arguments.delta")
        return {
            key: _hashed(item)
            if _ARGUMENT_KEY.search(key)
            or (named and key in ("args", "input"))
            or (streamed and key == "delta")
            else without_arguments(item)
            for key, item in value.items()
        }
    if not isinstance(value, str):
        return value
    if (inner := parse_embedded(value)) is None:
        return marker("arguments") if _CALL_IN_REPR.search(value) else value
    hidden = without_arguments(inner)
    return value if hidden == inner else write_like(value, hidden)


def _hashed(arguments: Any) -> Any:
    """Arguments that came as JSON text stay JSON text, which the agent can parse in a replay."""
    parsed = parse_embedded(arguments) if isinstance(arguments, str) else arguments
    if not arguments or parsed in ({}, []) or arguments == ARGUMENTS:
        return arguments
    if parsed is None:
        return ARGUMENTS
    kept = parsed.get(ARGUMENTS) if isinstance(parsed, dict) else None
    stand_in = {ARGUMENTS: kept or args_hash(parsed)}
    return json.dumps(stand_in) if isinstance(arguments, str) else stand_in


def withheld(value: Any) -> Any:
    """A fingerprint tells whether two values were equal, which is what loops and stalls need."""
    if value is None or value == "" or is_withheld(value):
        return value
    return f"{OPENING}content:{args_hash(value)[-8:]}]"


def withheld_result(result: Any) -> Any:
    """A result that says it is an error still does."""
    if is_withheld(result):
        return result
    parsed = parse_embedded(result) if isinstance(result, str) else None
    failure = failure_in(parsed if isinstance(parsed, dict) else result)
    if failure is None:
        return withheld(result)
    code = {"code": failure.code} if failure.code and _LABEL.fullmatch(failure.code) else {}
    return {"error": {**code, "message": withheld(result)}}


def label(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(label, value))
    if isinstance(value, dict) and numbers_only(value) == value:
        return value
    if isinstance(value, str) and (_LABEL.fullmatch(value) or MARKER.fullmatch(value)):
        return value
    return value if isinstance(value, int | float) else withheld(value)


def numbers_only(attributes: Fields) -> Fields:
    return {
        key: value
        for key, value in attributes.items()
        if _LABEL.fullmatch(key) and (isinstance(value, int | float) or key in _KEPT_NOTES)
    }


def hash_only(step: Fields) -> Fields:
    kept = _with_hash(step)
    return kept | {name: without_arguments(kept[name]) for name in kept.keys() & _MAY_HOLD_CALLS}


def no_content(step: Fields) -> Fields:
    """Only what the table of fields allows is kept, so a new field cannot leak by default."""
    kept = _with_hash(step)
    kept["attributes"] = numbers_only(kept.get("attributes", {}))
    for name in kept.keys() - {"attributes", *with_privacy("fixed", "id", "personal", "name")}:
        is_label = name in FIELDS and FIELDS[name].privacy == "label"
        hide = withheld_result if name == "tool_result" else label if is_label else withheld
        kept[name] = hide(kept[name])
    return {name: value for name, value in kept.items() if name != "attributes" or value}


def _with_hash(step: Fields) -> Fields:
    kept = dict(step)
    if "tool_args" in kept:
        arguments = kept.pop("tool_args")
        if "tool_args_hash" not in kept and "tool_args" not in kept.get("truncated", ()):
            kept["tool_args_hash"] = args_hash(arguments)
    return kept
