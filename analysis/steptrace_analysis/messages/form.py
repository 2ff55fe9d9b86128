"""The normal form of a message. A field that is not known, or is empty, is absent."""

from typing import Any, Required

from typing_extensions import TypedDict


class ToolCall(TypedDict, total=False):
    id: str
    name: Required[str]
    arguments: Any
    """Parsed. It stays text only when the model wrote something that is not JSON."""
    args_hash: str
    """The hash of the arguments as they were sent, when redaction changed or removed them."""


class Message(TypedDict, total=False):
    role: Required[str]
    """``system``, ``user``, ``assistant`` or ``tool``. Any other role is kept as it came."""
    content: str
    """The text. On a ``tool`` message it is the one result, as JSON if it was structured."""
    reasoning: str
    tool_calls: list[ToolCall]
    """The calls that the agent has to run."""
    tool_call_id: str
    name: str
    """The speaker or, on a ``tool`` message, the tool."""
    is_error: bool
    """The sender flagged this tool result as an error."""
    finish_reason: str
    stop_sequence: str
    other_parts: list[Any]
    """Images, files, signed reasoning, tools that the provider ran and the like, as they came."""
    layout: list[dict[str, Any]]
    """An answer's blocks in order, unless that is: reasoning or other parts, one text, calls.

    A ``text``, ``refusal`` or ``reasoning`` entry holds its ``text``. A ``call`` stands for the
    next of ``tool_calls``, and an ``other`` for the next of ``other_parts``.
    """
