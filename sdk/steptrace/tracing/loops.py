"""Makes one trace of a loop's model calls, when no task or span encloses them.

A call continues the loop whose last answer asked for a tool call that it answers.
"""

import re
from collections.abc import Iterator
from typing import Any

Span = dict[str, Any]

_INPUT, _OUTPUT = (
    ("llm.input_", "gen_ai.input.", "gen_ai.prompt."),
    (
        "llm.output_",
        "gen_ai.output.",
        "gen_ai.completion.",
    ),
)
_FLAT_ID = re.compile(r"tool_call_id\Z|tool_calls?\.(?:\d+\.)?id\Z")
_ID_IN_JSON = re.compile(r'"id": ?"([^"]+)"')
_MOST_WAITING = 10_000


class Loops:
    def __init__(self) -> None:
        self._waiting: dict[str, Span] = {}
        """By the id of a tool call that has no result yet, its loop's root."""

    def enclose(self, call: Span, below: list[Span]) -> list[Span]:
        """The spans under their loop's root, which is sent again, each time with a later end."""
        if not any(key.startswith(_INPUT) for key in call["attributes"]):
            return [*below, call]
        answered = [self._waiting.pop(call_id, None) for call_id in _call_ids(call, _INPUT)]
        root = next(filter(None, answered), None) or _root_over(call)
        root = root | {"endTimeUnixNano": call["endTimeUnixNano"]}
        self._waiting |= dict.fromkeys(_call_ids(call, _OUTPUT), root)
        while len(self._waiting) > _MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]
        spans = [*below, call | {"parentSpanId": root["spanId"]}, root]
        return [span | {"traceId": root["traceId"]} for span in spans]


def _root_over(call: Span) -> Span:
    return {
        **{key: call[key] for key in ("traceId", "startTimeUnixNano", "resource")},
        "spanId": call["traceId"][16:],
        "name": "agent loop",
        "scope": {"name": "steptrace"},
        "events": [],
        "status": {},
    }


def _call_ids(call: Span, side: tuple[str, ...]) -> Iterator[str]:
    for key, value in call["attributes"].items():
        if key.startswith(side) and isinstance(value, str):
            if _FLAT_ID.search(key):
                yield value
            elif key.endswith(".messages"):
                yield from _ID_IN_JSON.findall(value)
