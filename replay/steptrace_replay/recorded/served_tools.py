"""The tools of an agent's MCP servers. No trace holds a server's list, so it is inferred."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import hook_of, note
from steptrace_analysis.jsontext import parse_if_json
from steptrace_replay.recorded.prompts import definitions_in, function_of, schema_of
from steptrace_replay.recorded.steps import own_steps

Tool = dict[str, Any]
"""An entry of ``tools/list``."""

_CALL = re.compile(r"(?:MCP send )?tools/call (.+)")
_FENCE = re.compile(r"\n?<<<(BEGIN|END)_UNTRUSTED_\w+>>>\n?")
"""Google ADK puts a server's descriptions between these."""


def called_on_servers(steps: Sequence[Step]) -> set[str]:
    """By the servers' own names for them."""
    return {found[1] for step in steps if (found := _CALL.fullmatch(step.get("name", "")))}


def served_tools(
    steps: Sequence[Step], mocked: Sequence[str], is_local: Callable[[str], bool]
) -> list[list[Tool]]:
    """For each server in order, the tools on offer that the agent does not have itself.

    Tools are taken to share a server if they have the same prefix and were first offered together.
    """
    called = called_on_servers(steps)
    offers = [*_offers(steps), {name: {} for name in mocked}]
    ran = {step["tool_name"] for step in steps if "tool_name" in step}
    prefixes = {
        name.removesuffix(own)
        for name in ran - called
        for own in called - ran
        if re.fullmatch(f".+[-_.]{re.escape(own)}", name)
    }
    servers: dict[tuple[int, str], list[Tool]] = {}
    seen: set[str] = set()
    for number, offer in enumerate(offers):
        for name in [name for name in offer if name not in seen]:
            seen.add(name)
            prefix = max((p for p in prefixes if name.startswith(p)), key=len, default="")
            if (own := name.removeprefix(prefix)) in called or not is_local(name):
                servers.setdefault((number, prefix), []).append(_listed(own, offer[name]))
    return list(servers.values())


def _offers(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """Definitions by name, from each step that lists tools. Last come the tools that were run."""
    own = own_steps(steps)
    for step in own:
        # Strands lists only names, on the agent's span.
        on_agent = parse_if_json(note(step, "gen_ai.agent.tools"))
        names = step.get("candidates") if hook_of(step) == "model" else on_agent
        defined = {
            tool["name"]: tool for tool in filter(None, map(function_of, definitions_in(step)))
        }
        yield defined or {name: {} for name in names or () if isinstance(name, str)}
    yield {step["tool_name"]: {} for step in own if hook_of(step) == "tool"}


def _listed(name: str, definition: dict[str, Any]) -> Tool:
    schema = schema_of(definition) or {"additionalProperties": True}
    tool: Tool = {"name": name, "inputSchema": {"properties": {}} | schema | {"type": "object"}}
    if isinstance(definition.get("description"), str):
        tool["description"] = _FENCE.sub("", definition["description"])
    return tool
