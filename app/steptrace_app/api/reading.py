"""The routes that read tasks and figures."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from steptrace_analysis.contract.service import (
    STEPS_PER_PAGE,
    GroupBy,
    Selection,
    Service,
    Sort,
    Stats,
    TaskPage,
)
from steptrace_analysis.contract.task import Task
from steptrace_analysis.explain.shapes import Explanation
from steptrace_analysis.jsontext import dumps
from steptrace_app.api.bodies import Json
from steptrace_collector.exporting.archive import record_to_json

Selected = Annotated[Selection, Depends()]
TaskId = Annotated[str, Query(alias="id", description="A task id or a trace id.")]
Offset = Annotated[int, Query(ge=0, description="The first step, from `next_offset`.")]
StepLimit = Annotated[int, Query(ge=0, description="How many steps; 0 for all.")]


def reading_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/tasks", response_model=TaskPage, summary="Search for tasks")
    def find_tasks(
        selection: Selected,
        sort: Sort = "newest",
        limit: Annotated[int, Query(ge=1, le=10_000)] = 50,
        cursor: str | None = None,
    ) -> Response:
        return Json(service.find_tasks(selection, sort=sort, limit=limit, cursor=cursor))

    @router.get(
        "/tasks/{task_id:path}", response_model=Task, summary="Get a task by its id or a trace id"
    )
    def get_task(task_id: str, offset: Offset = 0, limit: StepLimit = STEPS_PER_PAGE) -> Response:
        return Json(service.get_task(task_id, offset=offset, limit=limit or None))

    @router.get("/task", response_model=Task, summary="Get a task whose id doesn't fit in a path")
    def get_any_task(
        task_id: TaskId, offset: Offset = 0, limit: StepLimit = STEPS_PER_PAGE
    ) -> Response:
        return get_task(task_id, offset, limit)

    @router.get("/explain", response_model=Explanation, summary="Say why a task failed")
    def explain(task_id: TaskId) -> Response:
        return Json(service.explain(task_id))

    @router.get("/records", summary="Export source records, as JSON Lines")
    def export(selection: Selected) -> Response:
        return json_lines(map(record_to_json, service.export(selection)))

    @router.get("/stats", response_model=Stats, summary="Get totals and rates")
    def stats(selection: Selected, group_by: GroupBy | None = None) -> Response:
        return Json(service.stats(selection, group_by=group_by))

    return router


def json_lines(items: Iterator[Any]) -> Response:
    chunks = iter(lambda: b"".join(dumps(item) + b"\n" for item in islice(items, 100)), b"")
    first = next(chunks, b"")  # A failure here can still have its own status.
    return StreamingResponse(chain([first], chunks), media_type="application/x-ndjson")
