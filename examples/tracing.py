"""An ordinary OpenTelemetry set-up. It exports to OTEL_EXPORTER_OTLP_ENDPOINT."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def ticket(task_id: str):
    """Encloses a run, so that it can be found by this id."""
    return trace.get_tracer("shop").start_as_current_span("ticket", attributes={"task.id": task_id})
