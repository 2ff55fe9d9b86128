"""OTLP over gRPC, which Python's exporter uses unless it is told otherwise."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

from steptrace_analysis.errors import SteptraceError, UnavailableError
from steptrace_analysis.jsontext import clean
from steptrace_app.api.otlp_answers import export_response
from steptrace_app.service.local import LocalService
from steptrace_collector.limits import MAX_REQUEST_BYTES
from steptrace_collector.otlp.decode import Signal, decode_protobuf

_Export = Callable[[bytes, grpc.ServicerContext], bytes]

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # By default two servers can share the port, and each would get half of the spans.
    ("grpc.so_reuseport", 0),
)


def start_grpc(service: LocalService, address: str) -> grpc.Server:
    """Raises ``RuntimeError`` when the address cannot be bound."""

    def drop_metrics(body: bytes, context: grpc.ServicerContext) -> bytes:
        service.intake.count("metrics/grpc")
        return b""

    handlers = [
        grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{name}",
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )
        for name, export in (
            ("trace.v1.TraceService", _export(service, "traces")),
            ("logs.v1.LogsService", _export(service, "logs")),
            ("metrics.v1.MetricsService", drop_metrics),
        )
    ]
    server = grpc.server(ThreadPoolExecutor(8, "steptrace-grpc"), handlers, options=_OPTIONS)
    server.add_insecure_port(address)
    server.start()
    return server


def _export(service: LocalService, signal: Signal) -> _Export:
    """Takes bytes, so that a bad request gets our message and is counted."""
    source = f"{signal}/grpc"

    def export(body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            receipt = service.accept(source, decode_protobuf(signal, body))
        except SteptraceError as error:
            service.intake.count(source, reasons=[str(error)])
            may_pass = isinstance(error, UnavailableError)
            code = grpc.StatusCode.UNAVAILABLE if may_pass else grpc.StatusCode.INVALID_ARGUMENT
            context.abort(code, clean(str(error)))
        return export_response(signal, receipt["rejected"]).SerializeToString()

    return export
