"""JSON text to values and back: exact for big integers, and always valid on the way out."""

import json
import math
import re
from typing import Any

import msgspec

_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def loads(text: str | bytes) -> Any:
    """Parse JSON as senders write it, bare ``NaN`` and half emoji included. See ``clean``.

    Raises ``ValueError`` (a ``json.JSONDecodeError`` when the position is known).
    """
    try:
        try:
            return _decode(text)
        except (msgspec.DecodeError, UnicodeError):
            return clean(json.loads(text))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    """Write compact UTF-8 JSON, with no ``\\u`` escapes."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(clean(value))


def clean(value: Any) -> Any:
    """Replace what JSON cannot hold: a lone surrogate by U+FFFD, NaN and infinity by text."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def parse_if_json(value: Any) -> Any:
    """Unwrap a string that holds a JSON object or array. Return anything else unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except ValueError:
            pass
    return value


def as_text(value: Any) -> str:
    """A string as it is, any other value as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()
