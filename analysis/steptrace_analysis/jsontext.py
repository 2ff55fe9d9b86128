"""JSON text to values and back: exact for big integers, and always valid on the way out."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

MAX_DEPTH = 100
"""Levels of nesting inside one field or attribute."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_encode: Callable[[Any], bytes]
_decode: Callable[[str | bytes], Any]
try:
    import msgspec

    _encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode
    _UNREAD: tuple[type[Exception], ...] = (msgspec.DecodeError, UnicodeError)
except ImportError:  # Replay's worker runs in the agent's environment, which may lack it.
    _plain = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
    _encode, _decode = lambda v: _plain(clean(v)).encode(), lambda text: clean(json.loads(text))
    _UNREAD = ()


def loads(text: str | bytes) -> Any:
    """Parse JSON as senders write it, bare ``NaN`` and half emoji included. See ``clean``.

    Raises ``ValueError`` (a ``json.JSONDecodeError`` when the position is known).
    """
    try:
        try:
            return _decode(text)
        except _UNREAD:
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
    """Unwrap a string that holds a JSON object or array. Return anything else unchanged.

    Text that is nested too deeply to be worked on safely stays text.
    """
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    try:
        parsed = loads(value)
    except ValueError:
        return value
    opens_late = value.find("{", MAX_DEPTH) >= 0 or value.find("[", MAX_DEPTH) >= 0
    may_be_deep = opens_late and value.count("[") + value.count("{") > MAX_DEPTH
    return value if may_be_deep and is_too_deep(parsed) else parsed


def is_too_deep(value: Any, limit: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return True


def as_text(value: Any) -> str:
    """A string as it is, any other value as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def leaves(value: Any, depth: int = 6) -> Iterator[Any]:
    """The texts, numbers and flags in a value, also inside JSON text. Other objects are skipped."""
    value = parse_if_json(value) if type(value) is str else value
    if type(value) in (dict, list, tuple) and depth:
        for item in value.values() if type(value) is dict else value:
            yield from leaves(item, depth - 1)
    elif type(value) in (str, int, float, bool):
        yield value
