"""Canonical JSON (RFC 8785, with integers kept exact) and the arguments hash built on it.

The published RFC 8785 libraries refuse integers beyond 2**53, and order ids are often that big.
"""

import hashlib
import math
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any


def args_hash(arguments: Any) -> str:
    """The ``tool_args_hash`` of a JSON value."""
    text = canonical_json(arguments)
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


class LateHash:
    """Stands for ``args_hash`` of a snapshot, which ``str`` computes once, on any thread."""

    __slots__ = ("_arguments", "_text")

    def __init__(self, arguments: Any) -> None:
        self._arguments, self._text = arguments, ""

    def __str__(self) -> str:
        self._text = self._text or args_hash(self._arguments)
        return self._text


def canonical_json(value: Any) -> str:
    """Write a JSON value so that equal values give equal text.

    >>> canonical_json({"b": 129.0, "a": [1e21, "订单"]})
    '{"a":[1e+21,"订单"],"b":129}'
    """
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        keys = sorted(value, key=None if "".join(value).isascii() else _utf16_units)
        members = [f"{encode_basestring(key)}:{canonical_json(value[key])}" for key in keys]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical_json, value)) + "]"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _number(value)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def _utf16_units(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def _number(value: float) -> str:
    """Write a double as ECMAScript does. JSON has no NaN or infinity, so those become text."""
    if not math.isfinite(value):
        return '"NaN"' if math.isnan(value) else '"Infinity"' if value > 0 else '"-Infinity"'
    if value == 0:
        return "0"
    shortest = repr(value)
    if "e" not in shortest:
        return shortest.removesuffix(".0")
    if 1e-6 <= abs(value) < 1e21:
        return format(Decimal(shortest), "f")
    digits, exponent = shortest.split("e")
    return f"{digits}e{int(exponent):+d}"
