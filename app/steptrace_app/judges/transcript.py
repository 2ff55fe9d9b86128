"""A run as lines of JSON that fit a model's context."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_tool_call, step_numbers
from steptrace_analysis.jsontext import as_text, dumps, parse_if_json
from steptrace_analysis.messages import Message, normalise_messages

Entry = dict[str, Any]

# Verdicts and attributes are left out, since they may hold the answer that the judge is to find.
_FIELDS = (
    *("agent_id", "selected", "reason_summary", "policy_result", "approval_result"),
    *("tool_name", "tool_args", "tool_result", "tool_receipt"),
    *("error_code", "error_type", "error_message"),
)
_CONTENT = ("input", "output", "tool_args", "tool_result", "reason_summary", "selected")
_SHORTEST_CHARS = 160
_WORDY = re.compile("[A-Za-z ]+")


@dataclass(frozen=True)
class Transcript:
    text: str
    step_ids: dict[int, str]
    """The steps that are shown, by the numbers that the Task page gives them."""
    shortened: bool
    steps_left_out: int


def has_content(steps: Sequence[Step]) -> bool:
    return any(name in step for step in steps for name in _CONTENT)


def estimate_tokens(text: str) -> int:
    """Errs on the high side, since each server has a tokenizer of its own."""
    rest = _WORDY.sub("", text)
    return math.ceil((len(text) - len(rest)) / 4 + (len(rest) + len(rest.encode())) / 2.5)


def transcript(steps: Sequence[Step], tokens: int) -> Transcript:
    """The longest texts lose their middle first. If that is not enough, steps are left out."""
    numbers = step_numbers(steps)
    entries = list(_entries(steps, numbers))
    everything = range(len(entries))
    longest = max((len(as_text(value)) for entry in entries for value in entry.values()), default=0)

    def overflows(kept: Sequence[int], chars: int) -> bool:
        return estimate_tokens(_lines(entries, kept, chars)) > tokens

    kept: Sequence[int] = everything
    chars = longest
    if longest > tokens * 4 or overflows(everything, longest):
        chars = _SHORTEST_CHARS
        if overflows(everything, chars):
            order = _by_importance(entries)
            sizes = range(1, len(order) + 1)
            kept = sorted(
                order[: bisect_left(sizes, True, key=lambda n: overflows(order[:n], chars))]
            )
        else:
            limits = range(chars + 1, min(longest, tokens * 4))
            chars += bisect_left(limits, True, key=lambda limit: overflows(everything, limit))
    shown = {entries[index].get("step") for index in kept}
    listed = {entry["step"] for entry in entries if "step" in entry}
    return Transcript(
        text=_lines(entries, kept, chars),
        step_ids={number: step_id for step_id, number in numbers.items() if number in shown},
        shortened=chars < longest or len(kept) < len(entries),
        steps_left_out=len(listed - shown),
    )


def _entries(steps: Sequence[Step], numbers: dict[str, int]) -> Iterator[Entry]:
    """Each model call repeats the history, so only what it adds is told."""
    own = [step for step in steps if step["kind"] == "task"]
    yield from ({"request": step["input"]} for step in own if "input" in step)
    has_tool_steps = any(map(is_tool_call, steps))
    told: set[tuple[str, int]] = set()
    for step in steps:
        if step["step_id"] not in numbers and step["kind"] != "message":
            continue
        entry: Entry = {k: parse_if_json(v) for k, v in step.items() if k in _FIELDS}
        history = None if step["kind"] == "tool" else normalise_messages(step.get("input"))
        said = [_told(message, has_tool_steps) for message in history or ()]
        repeats: dict[str, int] = {}
        for message in filter(None, said):
            # A user may say "yes" twice, so a message is known by its text and its occurrence.
            key = as_text(message)
            repeats[key] = repeats.get(key, 0) + 1
            if (key, repeats[key]) not in told:
                told.add((key, repeats[key]))
                yield message
        if history is None and "input" in step and "tool_args" not in step:
            entry["input"] = step["input"]
        if "output" in step and "tool_result" not in step:
            answers = None if step["kind"] == "tool" else normalise_messages(step["output"])
            parts = [_told(message, has_tool_steps) for message in answers or ()]
            entry |= parts[0] if len(parts) == 1 else {"output": parts or step["output"]}
            for key in map(as_text, parts):
                repeats[key] = repeats.get(key, 0) + 1
                told.add((key, repeats[key]))
        if step["kind"] == "message":
            if entry:
                yield {"kind": "message"} | entry
            continue
        marks = {"failed": has_failed(step), "writes": step.get("side_effect")}
        head = {"step": numbers[step["step_id"]], "kind": step["kind"]}
        yield head | {name: True for name in marks if marks[name]} | entry
    yield from ({"final_answer": step["output"]} for step in own if "output" in step)
    yield from ({"ended_as": step["terminal"]} for step in steps if "terminal" in step)


def _told(message: Message, has_tool_steps: bool) -> Entry:
    """Calls and results are told by their own steps, if the run has any."""
    entry: Entry = {}
    if "content" in message and not (has_tool_steps and message["role"] == "tool"):
        entry = {"role": message["role"], "text": message["content"]}
    if "tool_calls" in message and not has_tool_steps:
        entry["calls"] = [[call["name"], call.get("arguments")] for call in message["tool_calls"]]
    return entry


def _by_importance(entries: Sequence[Entry]) -> list[int]:
    """The two ends, then writes, failures and the user's words, then the rest from the ends in."""

    def rank(index: int) -> tuple[bool, bool, int]:
        entry, from_end = entries[index], min(index, len(entries) - 1 - index)
        matters = "writes" in entry or "failed" in entry or entry.get("role") == "user"
        return from_end > 2, not matters, from_end

    return sorted(range(len(entries)), key=rank)


def _lines(entries: Sequence[Entry], kept: Sequence[int], chars: int) -> str:
    lines: list[Entry] = []
    expected = 0
    for index in [*sorted(kept), len(entries)]:
        if index > expected:
            lines.append({"lines_left_out": index - expected})
        if index < len(entries):
            lines.append({name: _cut(value, chars) for name, value in entries[index].items()})
        expected = index + 1
    # As JSON, no text can start a line. Without "<", none can close the run or hold a chat token.
    return "\n".join(dumps(line).decode() for line in lines).replace("<", "\\u003c")


def _cut(value: Any, chars: int) -> Any:
    if len(text := as_text(value)) <= chars:
        return value
    half = chars // 2
    return f"{text[:half]}[… {len(text) - 2 * half} characters left out …]{text[-half:]}"
