"""What every ingest route does around its own decoding."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from steptrace_analysis.errors import SteptraceError
from steptrace_analysis.service import Receipt
from steptrace_app.api.bodies import read_body, unpack
from steptrace_app.service.local import LocalService

# Threads of their own, so that senders never queue behind slow reads.
_threads = CapacityLimiter(64)


async def receive(
    service: LocalService, request: Request, source: str, store: Callable[[bytes], Receipt]
) -> Receipt:
    """Read the body within the limits, store it off the event loop, and count a refusal."""
    encoding = request.headers.get("content-encoding", "")
    try:
        with service.admission.request() as claim:
            body = await read_body(request, claim)
            return await to_thread.run_sync(
                lambda: store(unpack(body, encoding, claim)), limiter=_threads
            )
    except SteptraceError as error:
        service.intake.count(source, reasons=[str(error)])
        raise
