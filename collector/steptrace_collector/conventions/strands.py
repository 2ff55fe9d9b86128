"""Strands Agents, whose tool spans hold Bedrock's content blocks, and mostly in events."""

from typing import Any

from steptrace_analysis.jsontext import parse_if_json
from steptrace_collector.conventions.genai_events import event_fields, event_name
from steptrace_collector.conventions.span import Span

_NAME = "strands-agents"
_PROVIDER_KEYS = ("gen_ai.provider.name", "gen_ai.system")
_OUTPUT_TOOL = "IMPORTANT: This StructuredOutputTool"
_CONTENT_EVENTS = {"gen_ai.tool.message": "content", "gen_ai.choice": "message"}


def recognises(attributes: dict[str, Any]) -> bool:
    return any(attributes.get(key) == _NAME for key in _PROVIDER_KEYS)


def classify(span: Span) -> str | None:
    """An answer in the form of a call is not a call."""
    is_answer = str(span.attributes.get("gen_ai.tool.description")).startswith(_OUTPUT_TOOL)
    return "span" if is_answer else None


def read(span: Span) -> None:
    for key in _PROVIDER_KEYS:  # The framework is not the model's provider.
        if span.attributes.get(key) == _NAME:
            del span.attributes[key]
    if span.kind == "tool":
        _read_tool(span)


def _read_tool(span: Span) -> None:
    held = {
        field: event_fields(event).get(field)
        for event in span.events
        if (field := _CONTENT_EVENTS.get(event_name(event)))
    }
    span.events = [event for event in span.events if event_name(event) not in _CONTENT_EVENTS]
    if isinstance(arguments := parse_if_json(held.get("content")), dict):
        span.step.setdefault("tool_args", arguments)
    span.content("gen_ai.input.messages")  # It repeats the arguments.
    blocks = parse_if_json(span.content("gen_ai.tool.call.result") or held.get("message"))
    match parse_if_json(span.content("gen_ai.output.messages")):
        case [{"parts": [{"response": list(told)}]}]:
            blocks = told
    if isinstance(blocks, list):
        raised = any(event_name(event) == "exception" for event in span.events)
        refused = span.attributes.get("gen_ai.tool.status") == "error" and not raised
        span.step.setdefault("tool_result", _returned(blocks, "error" if refused else "success"))


def _returned(blocks: list[Any], status: str) -> Any:
    """What a tool returns for Strands to make these blocks of it."""
    match blocks:
        case [{"text": str(text)}] if status == "success":
            return parse_if_json(text)
    return {"status": status, "content": blocks}
