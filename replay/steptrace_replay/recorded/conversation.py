"""The conversation in a recording that the SDK's decorators did not make: a trace or transcript."""

import re
from collections.abc import Sequence
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import by_decorator, hook_of, note
from steptrace.redaction.markers import stands_for
from steptrace_analysis.comparing.jsondiff import Change, diff_values
from steptrace_analysis.jsontext import as_text, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages
from steptrace_replay.recorded.answers import Ask
from steptrace_replay.recorded.prompts import essence, tool_changes

_UNSAID = re.compile(r"<(think|thinking)>.*?</\1>|\s", re.S)
"""Clients join the blocks of a model's answer in different ways, and may add its reasoning."""


def is_transcript(steps: Sequence[Step]) -> bool:
    """A transcript holds each message once, where a trace repeats the history in every call."""
    turns = [step for step in steps if step.get("kind") == "model"]
    said = any(step.get("kind") == "message" for step in steps)
    return said and not any("input" in step or by_decorator(step) for step in turns)


def _is_redaction(change: Change) -> bool:
    """Whether the recorded text is the new one with markers in it."""
    was = change.get("before")
    return "after" in change and stands_for([was, change["after"]], [was, was])


def continued_id(request: Any) -> str | None:
    """The response or conversation, kept by the provider, that a request adds to."""
    match request:
        case {"previous_response_id": str(found)} | {
            "conversation": str(found) | {"id": str(found)}
        }:
            return found
    return None


def _differences(was: dict[str, Any], now: dict[str, Any]) -> list[Change]:
    for one, other in zip(was["messages"], now["messages"], strict=False):
        texts = [
            _UNSAID.sub("", side.get("content", ""))
            for side in (one, other)
            if side["role"] == "assistant"
        ]
        if len(texts) == 2 and texts[0] == texts[1]:
            one.pop("content", None)
            other.pop("content", None)
    return [] if was == now else [c for c in diff_values(was, now) if not _is_redaction(c)]


class Conversation:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.turns = [step for step in steps if hook_of(step) == "model" and not by_decorator(step)]
        self.user_turns: list[Step] = []
        """What the user said after the task's input, each as an answer."""
        self._steps = steps
        self._transcript = is_transcript(steps)
        self._history: list[Message] = []
        self._history_sizes: dict[str, int] = {}
        if self._transcript:
            self._read_transcript()
        else:
            self._find_user_turns()

    def _read_transcript(self) -> None:
        greeted = False
        for step in self._steps:
            if step.get("kind") == "model":
                self._history_sizes[step["step_id"]] = len(self._history)
                self._history += normalise_messages(step.get("output")) or ()
            elif step.get("kind") == "message":
                for message in normalise_messages(step.get("input")) or ():
                    self._history.append(message)
                    if message["role"] == "user" and greeted:
                        self._add_user_turn(step["step_id"], message)
                    greeted |= message["role"] == "user"
            elif "tool_result" in step:
                result = Message(role="tool", content=as_text(step["tool_result"]))
                self._history.append(result | {"tool_call_id": step.get("tool_call_id", "")})

    def _find_user_turns(self) -> None:
        for earlier, turn in zip(self.turns, self.turns[1:], strict=False):
            answer = normalise_messages(earlier.get("output"))
            if answer and "tool_calls" not in answer[-1]:
                shown = self._shown(turn)
                if shown and shown[-1]["role"] == "user":
                    self._add_user_turn(f"{turn['step_id']}.user", shown[-1])

    def _add_user_turn(self, step_id: str, message: Message) -> None:
        said = message.get("content", "")
        self.user_turns.append(Step(task_id="", step_id=step_id, name="the user", output=said))

    def _shown(self, turn: Step) -> list[Message] | None:
        if self._transcript:
            return self._history[: self._history_sizes[turn["step_id"]]]
        if "input" in turn.get("truncated", {}):
            return None
        return normalise_messages(turn.get("input"))

    def changes(self, turn: Step, ask: Ask) -> list[Change] | None:
        """How a request differs from what the turn was shown; ``None`` if that is not known."""
        tools = tool_changes(turn, ask.arguments["tools"])
        shown = self._shown(turn)
        if not shown:
            ask.notes.append("A prompt was not recorded whole, so it was not compared.")
            return tools or None
        was, now = essence(shown), essence(ask.arguments["messages"])
        link = ask.arguments.get("continues")
        recorded_link = continued_id(parse_if_json(note(turn, "llm.invocation_parameters")))
        # A conversation that the run creates may get another id. A response keeps its own.
        if recorded_link not in (None, link) and (link is None or link.startswith("resp")):
            return diff_values({"continues": recorded_link}, {"continues": link}) + tools
        if link and len(was["messages"]) < len(now["messages"]):
            now = essence(ask.arguments["sent"])  # The span holds only what was sent.
        elif link and not ask.arguments["whole"] and len(was["messages"]) > len(now["messages"]):
            ask.notes.append("The history that the provider kept from before was not compared.")
            was["messages"] = was["messages"][len(was["messages"]) - len(now["messages"]) :]
            now["system"] = now["system"] or was["system"]
        if now["system"] and not was["system"]:  # Many senders leave it out.
            ask.notes.append("No system prompt was recorded, so the agent's was not compared.")
            now["system"] = ""
        return _differences(was, now) + [change for change in tools if not _is_redaction(change)]

    def text_of(self, call: Step) -> str:
        """A tool's result as the model read it next."""
        if not self._transcript and "tool_call_id" in call:
            later = self._steps[next(i for i, s in enumerate(self._steps) if s is call) :]
            turn = next((step for step in later if hook_of(step) == "model"), None)
            for message in reversed((self._shown(turn) if turn else None) or []):
                if message.get("tool_call_id") == call["tool_call_id"]:
                    return str(message.get("content", ""))
        return as_text(call["tool_result"])
