"""Cutting a step's oversized fields, so that the step and its numbers stay."""

from typing import Any

from steptrace.event.fields import TYPES
from steptrace_analysis.jsontext import as_text, is_too_deep
from steptrace_collector.limits import MAX_DEPTH, MAX_FIELD_BYTES


def may_exceed_limits(encoded: bytes) -> bool:
    """A quick test on an event's JSON. When it is false, ``cut_to_limits`` has nothing to do."""
    return len(encoded) > MAX_FIELD_BYTES or encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH


def cut_to_limits(step: dict[str, Any]) -> None:
    """Replace each value that is too long or too deep by the start of its text, and mark it."""
    sizes = {}
    for prefix, values in (("", step), ("attributes.", step.get("attributes", {}))):
        for name, value in values.items():
            if values is step and name in ("attributes", "derived", "truncated"):
                continue
            text = as_text(value).encode()
            if len(text) > MAX_FIELD_BYTES or is_too_deep(value, MAX_DEPTH):
                start = text[:MAX_FIELD_BYTES].decode(errors="ignore")
                values[name] = [start] if values is step and TYPES.get(name) is list else start
                sizes[prefix + name] = len(text)
    if sizes:
        step["truncated"] = sizes | step.get("truncated", {})
