"""Ingest requests bypass FastAPI's routing, which costs more than storing a small one."""

from collections.abc import Iterable

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from steptrace_analysis.contract.errors import SteptraceError
from steptrace_app.api.bodies import error_answer


class ShortCut:
    """For routers of POST routes whose endpoints take only the request, and return a response."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        routes = (route for router in routers for route in router.routes)
        self._endpoints = {r.path: r.endpoint for r in routes if isinstance(r, Route)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get(scope["path"]) if scope.get("method") == "POST" else None
        if endpoint is None:
            return await self._app(scope, receive, send)
        try:
            response: Response = await endpoint(Request(scope, receive))
        except SteptraceError as error:
            response = error_answer(error)
        return await response(scope, receive, send)
