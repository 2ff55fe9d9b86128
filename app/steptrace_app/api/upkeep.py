"""The routes that need ``admin``: delete and back up."""

import logging
import shutil
import tempfile
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from steptrace_analysis.contract.service import Deleted, Deletion, Service
from steptrace_app.api.bodies import Json

audit = logging.getLogger("steptrace.audit")


def upkeep_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/delete", response_model=Deleted, summary="Delete tasks and their replays")
    def delete(deletion: Deletion, request: Request) -> Response:
        if not deletion.dry_run:
            audit.info("deletion asked for from %s", _sender(request))
        return Json(service.delete(deletion))

    @router.get("/backup", summary="Download a consistent copy of the database")
    def backup(request: Request) -> Response:
        audit.info("backup asked for from %s", _sender(request))
        path = Path(tempfile.mkdtemp(prefix="steptrace-backup-"), "backup.duckdb")
        try:
            service.backup(path)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        cleanup = BackgroundTask(shutil.rmtree, path.parent)
        return FileResponse(path, filename=path.name, background=cleanup)

    return router


def _sender(request: Request) -> str:
    return request.client.host if request.client else "an unknown address"
