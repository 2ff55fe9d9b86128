"""What the endpoint cannot give back as the provider gave it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_span, note, side_call_of
from steptrace_analysis.messages import normalise_messages
from steptrace_replay.contract.plan import Plan, is_live
from steptrace_replay.recorded import side_calls
from steptrace_replay.recorded.prompts import built_in_tools
from steptrace_replay.recorded.steps import own_steps
from steptrace_replay.wire import messages, responses
from steptrace_replay.wire.failures import failure_of
from steptrace_replay.wire.turn import Turn, turn_of

_OPENLLMETRY = (
    "opentelemetry.instrumentation.anthropic",
    "opentelemetry.instrumentation.openai.v1",
)


def unservable(steps: Sequence[Step], plan: Plan) -> Iterator[str]:
    """A sentence for each recorded model call at which a replay will have to stop."""
    for step in () if is_live(plan) else own_steps(steps):
        kind = side_call_of(step)
        if (
            kind in side_calls.NAMES
            and kind != "conversations"
            and not side_calls.is_servable(step)
        ):
            lost = "vectors" if kind == "embeddings" else "answer"
            yield (
                f"A replay stops at {side_calls.NAMES[kind]} that was recorded without its "
                f"{lost}. {side_calls.FIX}"
            )


def doubts(step: Step, api: str, request: dict[str, Any]) -> Iterator[str]:
    """A sentence for each sign that a span holds less than the provider answered."""
    if is_span(step) is None:
        return
    if has_failed(step):
        if "error_message" not in step and not failure_of(step).transport:
            yield "The trace lacks the message of a model call's error."
        return
    turn = turn_of(step, "")
    if note(step, "otel.scope") in _OPENLLMETRY and built_in_tools(request.get("tools") or ()):
        yield "The trace's instrumentation leaves out the blocks of tools that the provider ran."
    if api != "chat":
        write = messages.block_of if api == "messages" else responses.item_of
        for block in turn.blocks:
            if block["type"] != "provider_result" and write(block, turn) is None:
                kind = block.get("name") or block["part"]["type"]
                yield f"The trace lacks the content of a {kind} block in the model's answer."
    if api == "messages":
        yield from _anthropic_doubts(step, turn, request)


def _anthropic_doubts(step: Step, turn: Turn, request: dict[str, Any]) -> Iterator[str]:
    thoughts = [b for b in turn.blocks if b["type"] == "reasoning"]
    hidden = any(
        "redacted_thinking" in b["part"]["type"] for b in turn.blocks if b["type"] == "other"
    )
    # After a tool's result, the model goes on without thinking again.
    opening = all(m["role"] != "tool" for m in (normalise_messages(request) or [])[-1:])
    asked = (request.get("thinking") or {}).get("type") == "enabled" and opening
    if ((asked or turn.reasoning_tokens) and not thoughts and not hidden) or any(
        not (block["text"] or block.get("part", {}).get("signature")) for block in thoughts
    ):
        yield "The trace lacks the thinking blocks of the model's answer."
    kinds = [block["type"] for block in turn.blocks]
    if "provider_result" in kinds and ("text", "text") in pairwise(kinds):
        yield "The trace lacks the citations of the model's answer."
    if {"type": "anthropic_redacted_thinking"} in (block.get("part") for block in turn.blocks):
        yield "The trace lacks the content of the model's redacted thinking."
    if note(step, "anthropic.content.truncated"):
        yield "The Anthropic client cut the content of its span, so blocks may be missing."
    if note(step, "otel.joined_text") and turn.texts("text"):
        yield "The trace holds the model's answer as one text, and not block for block."
    several = len(request.get("stop_sequences") or ()) > 1
    if turn.finish_reason == "stop_sequence" and not turn.stop_sequence and several:
        yield "The trace does not say which stop sequence ended the model's answer."
