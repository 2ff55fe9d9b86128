"""Reads lists that a convention spreads over many keys, such as ``prompt.0.role``."""

from typing import Any

from steptrace_analysis.jsontext import parse_if_json
from steptrace_collector.conventions import marks
from steptrace_collector.conventions.span import REDACTED, Span


def take_list(span: Span, prefix: str) -> list[dict[str, Any]]:
    """Remove the list under ``prefix`` from the span, leaving out hidden values."""
    keys = [key for key in span.attributes if key.startswith(prefix)]
    found = {}
    for key in keys:
        if span.attributes[key] == REDACTED:
            span.attributes[marks.HIDDEN] = True
        elif key[len(prefix) : len(prefix) + 1].isdecimal():
            found[key] = span.attributes.pop(key)
    return read_list(found, prefix)


def read_list(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The items in order of their numbers, each with its own keys still flat.

    >>> read_list({"m.10.a.b": 1, "m.9.a.b": 2}, "m.")
    [{'a.b': 2}, {'a.b': 1}]
    """
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def parts_if_json(content: Any) -> Any:
    """Where a value cannot nest, a message's list of parts arrives as JSON text."""
    match parse_if_json(content):
        case [{"type": _} | {"text": _} | {"toolUse": _} | {"toolResult": _}, *_] as parts:
            return parts
    return content
