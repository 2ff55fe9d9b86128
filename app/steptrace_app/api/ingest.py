"""The routes that take step events, scores and exported records."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from steptrace_analysis.errors import BadInputError
from steptrace_analysis.records import Decoded
from steptrace_analysis.service import Receipt
from steptrace_app.api.bodies import Json
from steptrace_app.api.receiving import receive
from steptrace_app.service.local import LocalService
from steptrace_collector.events.decode import Unreadable, split_body
from steptrace_collector.files.archive import record_from_json

_Add = Callable[[Sequence[Any]], Receipt]

_BODY = {
    "requestBody": {
        "description": "One object, an array of them, or JSON Lines.",
        "content": {"application/json": {}, "application/x-ndjson": {}},
    }
}


def ingest_routes(service: LocalService) -> APIRouter:
    def add_records(items: Sequence[Any]) -> Receipt:
        return service.accept("records", _decode_records(items))

    router = APIRouter()
    for source, add, summary in (
        ("steps", service.add_steps, "Store step events"),
        ("scores", service.add_scores, "Store scores and verdicts"),
        ("records", add_records, "Store the records of an export"),
    ):
        router.post(
            f"/v1/{source}",
            name=f"add_{source}",
            summary=summary,
            response_model=Receipt,
            openapi_extra=_BODY,
        )(_endpoint(service, source, add))
    return router


def _endpoint(
    service: LocalService, source: str, add: _Add
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        receipt = await receive(service, request, source, lambda body: add(split_body(body)))
        if receipt["rejected"] and not receipt["accepted"]:
            first = receipt["rejected"][0]
            message = f"nothing was stored; item {first['position']}: {first['reason']}"
            return Json({"error": message, **receipt}, 400)
        return Json(receipt)

    return endpoint


def _decode_records(items: Sequence[Any]) -> Decoded:
    decoded = Decoded()
    for position, item in enumerate(items):
        try:
            if isinstance(item, Unreadable):
                raise BadInputError(item.reason)
            decoded.records.append(record_from_json(item))
        except BadInputError as error:
            decoded.rejected.append({"position": position, "reason": str(error)})
    return decoded
