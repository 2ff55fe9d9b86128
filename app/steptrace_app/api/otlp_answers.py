"""OTLP's responses, which are the same over HTTP and gRPC."""

from collections.abc import Sequence

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from steptrace_analysis.contract.records import Rejection
from steptrace_collector.otlp.decode import Signal

_REASONS_SHOWN = 5


def export_response(signal: Signal, rejected: Sequence[Rejection]) -> Message:
    """Empty for a full success."""
    response = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if rejected:
        counter = "rejected_spans" if signal == "traces" else "rejected_log_records"
        setattr(response.partial_success, counter, len(rejected))
        response.partial_success.error_message = "; ".join(
            f"item {item['position']}: {item['reason']}" for item in rejected[:_REASONS_SHOWN]
        )
    return response
