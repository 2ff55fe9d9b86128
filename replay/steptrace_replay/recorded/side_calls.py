"""Requests that are no turn of the conversation: embeddings, token counts and the like."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed, note, side_call_of
from steptrace.redaction.markers import stands_for
from steptrace_analysis.jsontext import parse_if_json
from steptrace_replay.recorded.steps import own_steps

NAMES = {
    "embeddings": "an embedding",
    "count_tokens": "a token count",
    "moderations": "a moderation",
    "conversations": "a new conversation",
}
FIX = "Put @steptrace.tool on the function that asks for it, and record the task again."


class SideCalls:
    """Each answer is given in order among equal requests, and the last one again."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = [step for step in own_steps(steps) if side_call_of(step)]
        self._used: set[str] = set()

    def take(self, kind: str, request: dict[str, Any]) -> Step | None:
        fitting = [s for s in self._steps if side_call_of(s) == kind and _fits(s, request)]
        unused = [step for step in fitting if step["step_id"] not in self._used]
        # Without the request on record, nothing shows that another one would get the same answer.
        for step in unused or [step for step in fitting[-1:] if _input(step) is not None]:
            self._used.add(step["step_id"])
            return step if is_servable(step) else None
        return None


def is_servable(step: Step) -> bool:
    return has_failed(step) or answer_of(step) is not None


def answer_of(step: Step) -> dict[str, Any] | None:
    """The body that the provider sent, if the step holds enough of it."""
    tokens = note(step, "anthropic.message.count_tokens.input_tokens")
    if isinstance(tokens, int):
        return {"input_tokens": tokens} | (
            {"inputTokens": tokens} if step.get("provider") == "aws.bedrock" else {}
        )
    body = _payload(step, "output")
    if side_call_of(step) != "embeddings" or (body and _are_vectors(_vectors_in(body))):
        return body
    if not _are_vectors(vectors := _flat(step, "vector")):
        return None
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), step.get("input_tokens", 0))
    return {"object": "list", "data": data, "model": step.get("model"), "usage": usage}


def _vectors_in(body: dict[str, Any]) -> list[Any]:
    data = body.get("data")
    return [d.get("embedding") for d in data if isinstance(d, dict)] if type(data) is list else []


def _are_vectors(vectors: list[Any]) -> bool:
    """Lists of numbers, or the same in base64. A sender may put a marker in their place."""
    return bool(vectors) and all(
        isinstance(v, list) or (isinstance(v, str) and v.isascii() and not set(v) & set("_[< "))
        for v in vectors
    )


def _fits(step: Step, request: dict[str, Any]) -> bool:
    was, now = _input(step), request.get("input", request.get("messages"))
    if was is None:
        return True
    was, now = (side if isinstance(side, list) else [side] for side in (was, now))
    return bool(was == now or stands_for([was, now], [was, was]))


def _input(step: Step) -> Any:
    request = _payload(step, "input") or {}
    return request.get("input", request.get("messages")) or _flat(step, "text") or None


def _payload(step: Step, field: str) -> dict[str, Any] | None:
    """An embedding's span leaves the body in an attribute."""
    if field in step.get("truncated", {}):
        return None
    value = parse_if_json(note(step, f"{field}.value") or step.get(field))
    return value if isinstance(value, dict) else None


def _flat(step: Step, field: str) -> list[Any]:
    """Each embedding's ``text`` or ``vector``, as pydantic-ai or OpenInference lists them."""
    listed = parse_if_json(note(step, "inputs" if field == "text" else "embeddings"))
    if isinstance(listed, list):
        return listed
    values = (note(step, f"embedding.embeddings.{n}.embedding.{field}") for n in count())
    return list(takewhile(lambda value: value is not None, values))
