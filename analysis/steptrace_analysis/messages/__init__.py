"""Chat messages in one normal form, whichever provider or framework wrote them."""

from steptrace_analysis.messages.form import Message, ToolCall
from steptrace_analysis.messages.normalise import normalise_messages

__all__ = ["Message", "ToolCall", "normalise_messages"]
