"""Looking for a text in what an agent said."""

from steptrace.event import Step
from steptrace_analysis.jsontext import as_text
from steptrace_analysis.messages import normalise_messages


def said_in(step: Step) -> object:
    """A step's output; of a model call, only its words."""
    if step["kind"] != "model":
        return step.get("output")
    turn = normalise_messages(step.get("output")) or ()
    return "\n".join(message["content"] for message in turn if "content" in message) or None


def contains(response: object, text: str) -> bool:
    return any(text in part for part in _texts(response))


def _texts(output: object) -> list[str]:
    """A structured response as JSON, and its strings as they are. A stream's also as one."""
    if not isinstance(output, dict | list):
        return [] if output is None else [as_text(output)]
    members = list(output.values()) if isinstance(output, dict) else output
    streamed = isinstance(output, list) and all(isinstance(item, str) for item in output)
    inner = ["".join(members)] if streamed else [t for item in members for t in _texts(item)]
    return [as_text(output), *inner]
