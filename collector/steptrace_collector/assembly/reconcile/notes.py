"""What a reader should know about how a task was recorded, and how to record more."""

from steptrace.event import Step
from steptrace.event.facts import has_failed, is_span
from steptrace_collector.conventions import marks

_CONTENT_OFF = "Content capture is off, so messages, tool arguments and results were not recorded. "
_SWITCHES = {
    "pydantic-ai": "Use InstrumentationSettings(include_content=True).",
    "openinference": "Unset the agent's OPENINFERENCE_HIDE_* variables.",
    "opentelemetry.instrumentation.langchain": "Set TRACELOOP_TRACE_CONTENT=true for the agent.",
}
_VERCEL_SWITCH = "Leave recordInputs and recordOutputs on in the AI SDK's telemetry settings."
_GENAI_SWITCH = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT for the agent: to SPAN_ONLY, or with "
    "an older instrumentation to true. The older ones send content as logs, so export those too."
)


def recording_notes(steps: list[Step]) -> list[str]:
    spans = [step for step in steps if is_span(step)]
    calls = [s for s in spans if s["kind"] == "model" and marks.EMBEDDING not in s["attributes"]]
    notes = []
    if any(marks.HIDDEN in step["attributes"] for step in spans):
        notes.append(
            "The sender hid some content as __REDACTED__, so it cannot be shown or replayed. "
            f"To record it: {_SWITCHES['openinference']}"
        )
    elif not any(_has_content(call) for call in calls) and not all(map(has_failed, calls)):
        notes.append(_CONTENT_OFF + _switch(calls[0]))
    if cut := [step for step in spans if marks.DROPPED in step["attributes"]]:
        notes.append(
            f"The sender dropped attributes or events from {len(cut)} of the spans, so messages or "
            "usage may be missing. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and "
            "OTEL_SPAN_EVENT_COUNT_LIMIT for the agent; both are 128 by default."
        )
    return notes


def _has_content(call: Step) -> bool:
    return any(
        "content" in message or "other_parts" in message
        for message in (*call.get("input", ()), *call.get("output", ()))
    )


def _switch(call: Step) -> str:
    attributes = call["attributes"]
    scope = str(attributes.get(marks.SCOPE, ""))
    if "ai.operationId" in attributes or scope in ("ai", "gen_ai"):
        return _VERCEL_SWITCH
    if "llm.request.type" in attributes:
        scope = "opentelemetry.instrumentation.langchain"
    return next((text for name, text in _SWITCHES.items() if scope.startswith(name)), _GENAI_SWITCH)
