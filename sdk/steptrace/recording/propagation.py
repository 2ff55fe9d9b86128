"""Sharing a trace with the host's OpenTelemetry instrumentation and with other processes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry import baggage, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_TASK_ID = "steptrace.task_id"
# `traceparent` may name a span of the host's that never reaches the collector.
_STEP_ID = "steptrace.step_id"
_INSIDE_CALL = "steptrace.inside_call"
_PROPAGATORS = (TraceContextTextMapPropagator(), W3CBaggagePropagator())


class Caller(NamedTuple):
    """The place in a task from which work was handed on."""

    task_id: str
    step_id: str | None
    inside_call: bool


class _StepSpan(Span):
    """Has the step's ids. Whatever the host writes to its current span goes to the host's span."""

    def __init__(self, context: SpanContext, host: Span) -> None:
        self._context = context
        self._host: Span = host._host if type(host) is _StepSpan else host

    def get_span_context(self) -> SpanContext:
        return self._context

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_host"), name)

    def is_recording(self) -> bool:
        return self._host.is_recording()

    def end(self, *args: Any, **kwargs: Any) -> None:
        self._host.end(*args, **kwargs)

    def set_attribute(self, *args: Any, **kwargs: Any) -> None:
        self._host.set_attribute(*args, **kwargs)

    def set_attributes(self, *args: Any, **kwargs: Any) -> None:
        self._host.set_attributes(*args, **kwargs)

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self._host.add_event(*args, **kwargs)

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        self._host.add_link(*args, **kwargs)

    def update_name(self, *args: Any, **kwargs: Any) -> None:
        self._host.update_name(*args, **kwargs)

    def set_status(self, *args: Any, **kwargs: Any) -> None:
        self._host.set_status(*args, **kwargs)

    def record_exception(self, *args: Any, **kwargs: Any) -> None:
        self._host.record_exception(*args, **kwargs)


def trace_of(context: Context, fresh_id: str, name: str) -> SpanContext:
    """The host's current trace, or a new one that the host's own sampler has ruled on."""
    current = trace.get_current_span(context).get_span_context()
    if current.is_valid:
        return current
    trace_id = int(fresh_id, 16)
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    sampled = not sampler or sampler.should_sample(context, trace_id, name).decision.is_sampled()
    flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
    return SpanContext(trace_id, trace.INVALID_SPAN_ID, is_remote=False, trace_flags=flags)


def with_step(context: Context, within: SpanContext, caller: Caller) -> Context:
    """The context in which spans become children of the caller's step."""
    span_id = int(caller.step_id or "0", 16)
    ids = SpanContext(within.trace_id, span_id, False, within.trace_flags, within.trace_state)
    context = trace.set_span_in_context(_StepSpan(ids, trace.get_current_span(context)), context)
    entries = baggage.get_all(context)
    if entries.get(_TASK_ID) != caller.task_id:
        context = baggage.set_baggage(_TASK_ID, caller.task_id, context)
    if caller.inside_call:
        context = baggage.set_baggage(_INSIDE_CALL, "1", context)
    elif _INSIDE_CALL in entries:
        context = baggage.remove_baggage(_INSIDE_CALL, context)
    return baggage.set_baggage(_STEP_ID, caller.step_id, context)


def caller_in(context: Context) -> Caller | None:
    entries = baggage.get_all(context)
    if not entries.get(_TASK_ID):
        return None
    step_id = str(entries.get(_STEP_ID, "")) or None
    return Caller(str(entries[_TASK_ID]), step_id, _INSIDE_CALL in entries)


def to_headers(context: Context) -> dict[str, str]:
    headers: dict[str, str] = {}
    for propagator in _PROPAGATORS:
        propagator.inject(headers, context)
    return headers


def from_headers(headers: Mapping[str, str], context: Context) -> Context:
    carrier = {name.lower(): value for name, value in headers.items()}
    host = trace.get_current_span(context)
    for propagator in _PROPAGATORS:
        context = propagator.extract(carrier, context)
    remote = trace.get_current_span(context).get_span_context()
    return trace.set_span_in_context(_StepSpan(remote, host), context)
