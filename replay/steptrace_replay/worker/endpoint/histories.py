"""The messages that OpenAI keeps for ``previous_response_id`` and ``conversation``."""

from typing import Any

from steptrace_analysis.messages import Message, normalise_messages
from steptrace_replay.recorded.conversation import continued_id


class Histories:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[list[Message], bool]] = {}
        """By id: the messages, and whether they go back to the start."""

    def __contains__(self, name: str) -> bool:
        """Whether this run has seen the whole of that history."""
        return self._kept.get(name, ([], False))[1]

    def shown(self, request: dict[str, Any]) -> dict[str, Any]:
        """What the model sees, as arguments of an ``Ask``."""
        sent = normalise_messages(request) or []
        if (link := continued_id(request)) is None:
            return {"messages": sent}
        earlier, whole = self._kept.get(link, ([], False))
        start = bool(request.get("instructions"))
        messages = sent[:start] + earlier + sent[start:]
        return {"messages": messages, "continues": link, "sent": sent, "whole": whole}

    def open(self, name: str, items: Any) -> None:
        self._kept[name] = normalise_messages(items) or [], True

    def add(self, request: dict[str, Any], response_id: str, answer: list[Message]) -> None:
        """A request's ``instructions`` hold for that request alone."""
        seen = self.shown(request)
        messages = seen["messages"][bool(request.get("instructions")) :] + answer
        self._kept[response_id] = messages, seen.get("whole", True)
        if request.get("conversation") and "continues" in seen:
            self._kept[seen["continues"]] = self._kept[response_id]
