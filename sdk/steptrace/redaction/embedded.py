"""JSON that is held in a string, as tool arguments and results often are."""

import json
import math
import re
from typing import Any

_START = re.compile(r'\s*+[\[{"]')
_INDENT = re.compile(r"\s*+[\[{]\r?\n([ \t]+)")


def parse_embedded(text: str) -> Any:
    """The object, array or string that the text holds, else ``None``.

    JSON that could not be written back with the same meaning counts as plain text.
    """
    if not _START.match(text):
        return None
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return None


def write_like(original: str, value: Any) -> str:
    """JSON in the original's style, so that a text that the agent writes again still matches."""
    indent = _INDENT.match(original)
    spaced = indent or '": ' in original or ('":' not in original and ", " in original)
    return json.dumps(
        value,
        ensure_ascii=original.isascii(),
        indent=indent[1] if indent else None,
        separators=("," if indent or not spaced else ", ", ": " if spaced else ":"),
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a repeated key would hide its first value")
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("too large for a double")
    return number


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite).decode
