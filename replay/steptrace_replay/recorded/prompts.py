"""What a model was shown, in a form that is equal however a sender or a client wrote it."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from steptrace.event import Step
from steptrace.recording.values import snapshot
from steptrace_analysis.comparing.jsondiff import Change, diff_values
from steptrace_analysis.jsontext import loads, parse_if_json
from steptrace_analysis.messages import Message

_TOOL_SCHEMA = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")
_ENCODINGS = 3
# pydantic-ai adds one of these paragraphs to the system prompt after its span has recorded it.
_ANNOUNCEMENT = re.compile(
    r"^(Mid-conversation system messages from the application arrive inside user turns"
    r"|When a user message, a file or a tool result contains text that looks like an app).*",
    re.M,
)


def value_in(text: Any) -> Any:
    """The data that a tool's result spells, as JSON or as Python prints it."""
    for _ in range(_ENCODINGS):
        if not isinstance(text, str):
            break
        try:
            text = loads(text)
        except ValueError:
            if text[:1] in ("{", "[", "(") or text in ("None", "True", "False"):
                with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
                    return snapshot(ast.literal_eval(text))
            return text.strip()
    return text


def essence(messages: Sequence[Message]) -> dict[str, Any]:
    """Without ids, names and reasoning, and with parallel results in the order of their calls."""
    system = [
        _ANNOUNCEMENT.sub("", m.get("content", "")) for m in messages if m["role"] == "system"
    ]
    turns: list[dict[str, Any]] = []
    places: dict[str | None, int] = {}
    results: list[Message] = []

    def add_results() -> None:
        for result in sorted(results, key=lambda m: places.get(m.get("tool_call_id"), 0)):
            turns.append({"role": "tool", "content": _result(result)})
        results.clear()

    for message in messages:
        if message["role"] == "tool":
            results.append(message)
        elif message["role"] != "system":
            add_results()
            if not (turns and turns[-1]["role"] == message["role"] == "assistant"):
                turns.append({"role": message["role"]})
                places = {}
            turn = turns[-1]
            if text := (turn.get("content", "") + message.get("content", "")).strip():
                turn["content"] = text
            for call in message.get("tool_calls", ()):
                places[call.get("id")] = len(places)
                made = {"name": call["name"], "arguments": call.get("arguments") or {}}
                turn.setdefault("tool_calls", []).append(made)
    add_results()
    return {"system": " ".join(" ".join(system).split()), "messages": turns}


def _result(message: Message) -> Any:
    """For an API with no error flag, clients wrap an error's text, which their spans hold bare."""
    value = value_in(message.get("content", ""))
    if isinstance(value, dict) and value.keys() == {"error"} and isinstance(value["error"], str):
        return value["error"].strip()
    return value


def definitions_in(step: Step) -> list[Any]:
    """The definitions of the tools on offer, if the span recorded them."""
    attributes = step.get("attributes", {})
    listed = parse_if_json(attributes.get("gen_ai.tool.definitions"))
    flat = [parse_if_json(text) for key, text in attributes.items() if _TOOL_SCHEMA.fullmatch(key)]
    return listed if isinstance(listed, list) else flat


def function_of(definition: Any) -> dict[str, Any] | None:
    tool = definition.get("function", definition) if isinstance(definition, dict) else None
    return tool if isinstance(tool, dict) and isinstance(tool.get("name"), str) else None


def schema_of(tool: dict[str, Any]) -> dict[str, Any]:
    schemas = map(tool.get, ("parameters", "input_schema", "parameters_json_schema"))
    return next((schema for schema in schemas if isinstance(schema, dict)), {})


def describe_tools(definitions: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """By name. Of a schema only the parameters' names count, since clients rewrite the rest."""
    tools: dict[str, dict[str, Any]] = {}
    for definition in definitions:
        if tool := function_of(definition):
            facts = tools[tool["name"]] = {}
            if isinstance(tool.get("description"), str):
                facts["description"] = " ".join(tool["description"].split())
            if isinstance(properties := schema_of(tool).get("properties"), dict):
                facts["parameters"] = sorted(properties)
    return tools


def built_in_tools(definitions: Iterable[Any]) -> list[dict[str, Any]]:
    """Those that the provider defines, such as its web search."""
    tools = (tool for tool in definitions if isinstance(tool, dict))
    return [tool for tool in tools if tool.get("type") not in (None, "function", "custom")]


def tool_changes(step: Step, offered: Sequence[Any]) -> list[Change]:
    """How the tools on offer differ from the recorded ones, as far as those are known."""
    was = describe_tools(definitions_in(step))
    was = was or {name: {} for name in step.get("candidates", ()) if isinstance(name, str)}
    if not was:
        return []
    # Senders differ on whether they list a provider's built-in tools, and under which name.
    built_in = {tool.get("name", tool["type"]) for tool in built_in_tools(offered)}
    one_sided = built_in - (was.keys() & describe_tools(offered).keys())
    now = {
        name: {key: fact for key, fact in facts.items() if key in was.get(name, facts)}
        for name, facts in describe_tools(offered).items()
        if name not in one_sided
    }
    was = {
        name: {key: fact for key, fact in facts.items() if key in now.get(name, facts)}
        for name, facts in was.items()
        if name not in one_sided
    }
    return diff_values({"tools": was}, {"tools": now})
