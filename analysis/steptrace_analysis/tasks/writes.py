"""Which tool calls change the world."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from steptrace.event import Step
from steptrace.event.facts import is_tool_call
from steptrace_analysis.jsontext import parse_if_json
from steptrace_analysis.settings.schema import Settings
from steptrace_analysis.tasks.merge import mark_derived
from steptrace_analysis.tasks.verbs import claims_read_only, description_writes, name_writes

# OpenTelemetry has no attribute for MCP's annotations, so each sender spells them its own way.
_HINT = re.compile(r"(?:^|(?:tool|annotations?)\.)(?:(read_?only)|destructive)(?:_?hint)?$", re.I)
_DESCRIPTIONS = ("gen_ai.tool.description", "tool.description", "mcp.tool.description")
_OFFERS = ("gen_ai.tool.definitions", "ai.prompt.tools", "tools")
_NUMBERED = ("llm.tools.", "llm.request.functions.")
_MAX_CACHED_CHARS = 100_000


class _Definition(NamedTuple):
    writes: bool | None = None
    """What the MCP annotations say."""
    description: str = ""


def mark_writes(steps: Sequence[Step], settings: Settings) -> None:
    """Set ``side_effect`` on the calls whose sender did not, unless nothing tells."""
    tools = Tools(steps)
    for step in filter(is_tool_call, steps):
        if "side_effect" in step and "side_effect" not in step.get("derived", ()):
            continue
        configured = settings.tools.get(step.get("tool_name", ""))
        writes = configured.side_effect if configured else None
        if writes is None:
            # An earlier guess may rest on a definition that was not kept, as in a replay.
            writes = step["side_effect"] if "side_effect" in step else tools.guess(step)
        if writes is not None:
            step["side_effect"] = writes
            mark_derived(step, "side_effect")


class Tools:
    """What the steps of one task say about its tools."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

    def guess(self, call: Step) -> bool | None:
        """Whether the call writes: by MCP annotations, else its name, else its description."""
        name, attributes = call.get("tool_name", ""), call.get("attributes", {})
        offered = self._offered.get(name, _Definition())
        for hinted in (_hinted(attributes), offered.writes):
            if hinted is not None:
                return hinted
        own = (attributes.get(key) for key in _DESCRIPTIONS)
        description = next((text for text in own if isinstance(text, str)), offered.description)
        if description and claims_read_only(description):
            return False
        named = name_writes(name)
        return description_writes(description) if named is None and description else named

    @cached_property
    def _offered(self) -> dict[str, _Definition]:
        found: dict[str, _Definition] = {}
        seen = None
        for step in self._steps:
            attributes = step.get("attributes")
            if not attributes or step["kind"] == "tool":
                continue
            # An agent offers the same tools with every call.
            if (offers := _offers(attributes)) and offers != seen:
                found = dict(_definitions(offers)) | found
                seen = offers
        return found


def _offers(attributes: Mapping[str, Any]) -> list[Any]:
    offers = [attributes[key] for key in _OFFERS if key in attributes]
    for key in attributes:
        if not key.startswith(_NUMBERED):
            continue
        if key.endswith(".json_schema"):
            offers.append(attributes[key])
        elif key.endswith(".name"):
            description = attributes.get(f"{key.removesuffix('name')}description")
            offers.append({"name": attributes[key], "description": description})
    return offers


def _definitions(offer: Any) -> Iterator[tuple[str, _Definition]]:
    match offer:
        case str():
            small = len(offer) < _MAX_CACHED_CHARS
            yield from (_in_text if small else _in_text.__wrapped__)(offer)
        case list(group) | {"function_declarations": group} | {"functionDeclarations": group}:
            for item in group if isinstance(group, list) else ():
                yield from _definitions(item)
        case {"function": dict(tool)} | {"toolSpec": dict(tool)}:
            yield from _definitions(tool)
        case {"name": str(name)}:
            description = offer.get("description")
            yield name, _Definition(_hinted(offer), description if type(description) is str else "")


@lru_cache(maxsize=128)
def _in_text(text: str) -> tuple[tuple[str, _Definition], ...]:
    offer = parse_if_json(text)
    return () if isinstance(offer, str) else tuple(_definitions(offer))


def _hinted(fields: Mapping[str, Any]) -> bool | None:
    """As in MCP, ``destructiveHint`` counts only for a tool that is not read-only."""
    hints: dict[str, Any] = {}
    for key, value in fields.items():
        if key.endswith("annotations") and isinstance(inner := parse_if_json(value), dict):
            hints |= inner
        elif isinstance(value, bool) or value in ("true", "false"):
            hints[key] = value
    writes = None
    for key, value in hints.items():
        if (hint := _HINT.search(key)) and value in (True, False, "true", "false"):
            if hint[1]:
                return value in (False, "false")
            writes = value in (True, "true") or None
    return writes
