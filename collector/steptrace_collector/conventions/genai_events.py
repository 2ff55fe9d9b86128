"""GenAI content that arrives beside its span, as span events or log records."""

from typing import Any

from steptrace_analysis.jsontext import parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_collector.conventions.flattened import parts_if_json
from steptrace_collector.conventions.span import Span

DETAILS = "gen_ai.client.inference.operation.details"

_ATTRIBUTE_CARRIERS = frozenset({DETAILS, "gen_ai.content.prompt", "gen_ai.content.completion"})
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


def event_name(event: dict[str, Any]) -> str:
    return str(event.get("name") or event.get("attributes", {}).get("event.name", ""))


def event_fields(event: dict[str, Any]) -> dict[str, Any]:
    """A log record has its fields in the body, a span event in its attributes."""
    attributes = event.get("attributes", {})
    body = parse_if_json(event.get("body", attributes.get("gen_ai.event.content")))
    if isinstance(body, dict):
        return {**attributes, **body}
    return {**attributes, "content": body} if body else dict(attributes)


def lift_attributes(span: Span) -> None:
    """Some events only hold attributes that the span could have held itself."""
    others = []
    for event in span.events:
        if event_name(event) in _ATTRIBUTE_CARRIERS:
            span.attributes = event_fields(event) | span.attributes
        else:
            others.append(event)
    span.events = others


def read_messages(span: Span) -> None:
    """Before version 1.37 of the convention, each message was an event of its own."""
    found: dict[str, list[Message]] = {"input": [], "output": []}
    others = []
    for event in span.events:
        name = event_name(event)
        field = "output" if name == _CHOICE else "input"
        if (name == _CHOICE or name in _ROLES) and field not in span.step:
            found[field] += _messages(name, event_fields(event))
        else:
            others.append(event)
    span.events = others
    for field, messages in found.items():
        span.set_messages(field, messages)


def _holds_result_blocks(content: Any) -> bool:
    return isinstance(content, str) and content.startswith('[{"toolResult"')


def _messages(name: str, fields: dict[str, Any]) -> list[Message]:
    if name == _CHOICE:
        message = parse_if_json(fields.get("message"))
        # An early version put the calls beside the message.
        fields = fields | (message if isinstance(message, dict) else {"content": message})
    role = _ROLES.get(name, "assistant")
    # Strands writes a turn's results as one message of Bedrock's blocks.
    if "content" in fields and (role != "tool" or _holds_result_blocks(fields["content"])):
        fields["content"] = parts_if_json(fields["content"])
    fields["tool_calls"] = parse_if_json(fields.get("tool_calls"))
    return normalise_messages({"role": role, **fields}) or []
