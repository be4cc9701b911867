"""The studio's HTTP routes. Each delegates to a project."""

import contextlib
import functools
import io
import mimetypes
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

import fastapi
import numpy as np
from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image
from starlette.background import BackgroundTask

from dipst_tf.core.errors import DipstError, describe_error
from dipst_tf.exports.paths import get_uncertainty_map_path
from dipst_tf.masks.labels import LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.projects import archives, guidance, marking, results, views
from dipst_tf.projects.project import Project
from dipst_tf.projects.pyramids import get_tile, load_image_pyramid
from dipst_tf.projects.repository import THUMBNAIL_FILE, ProjectRepository
from dipst_tf.studio.actions import Action, apply_action
from dipst_tf.studio.controls import format_for_page
from dipst_tf.studio.guard import check_origin

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CHUNK_BYTES = 2**20
Count = Annotated[int, fastapi.Path(ge=0, le=10**6)]


def _get_repository(request: Request) -> ProjectRepository:
    return request.app.state.repository


RepositoryDependency = Annotated[ProjectRepository, Depends(_get_repository)]


def _open_project(project_id: str, repository: RepositoryDependency) -> Project:
    return repository.open_project(project_id)


ProjectDependency = Annotated[Project, Depends(_open_project)]
api = fastapi.APIRouter(prefix="/api/projects")


def build_app(repository: ProjectRepository) -> fastapi.FastAPI:
    app = fastapi.FastAPI(openapi_url=None)
    app.state.repository = repository
    app.middleware("http")(check_origin)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.include_router(api)
    for suffix, media_type in _MEDIA_TYPES.items():  # Windows's registry may map them to text/plain
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    app.get("/")(lambda: FileResponse(_STATIC_DIRECTORY / "home.html"))
    app.get("/projects/{project_id}")(lambda: FileResponse(_STATIC_DIRECTORY / "project.html"))

    def handle_error(_: Request, error: Exception) -> Response:
        status = 422 if isinstance(error, DipstError) else 500
        return JSONResponse({"message": format_for_page(describe_error(error), repository.directory)}, status)

    app.add_exception_handler(DipstError, handle_error)
    app.add_exception_handler(Exception, handle_error)
    return app


@api.get("")
def list_projects(repository: RepositoryDependency) -> dict:
    projects = [
        summary._asdict() | {"directory": summary.directory.name} for summary in repository.list_projects()
    ]
    return {"directory": str(repository.directory), "projects": projects}


@api.post("")
async def create_project(request: Request, repository: RepositoryDependency, file: str | None = None) -> dict:
    """From the scan in the body, or without a `file` name from the example."""
    if file is None:
        return {"id": (await run_in_threadpool(repository.create_example)).id}
    async with _receive_upload(request, repository, file) as path:
        return {"id": (await run_in_threadpool(repository.create_project, path, file)).id}


@api.delete("/{project_id}")
def delete_project(project_id: str, repository: RepositoryDependency) -> None:
    repository.delete_project(project_id)


@api.get("/{project_id}/thumbnail")
def get_thumbnail(project_id: str, repository: RepositoryDependency) -> Response:
    return _send_file(repository.get_project_directory(project_id) / THUMBNAIL_FILE)


@api.get("/{project_id}/rescue")
def download_rescue_archive(project_id: str, repository: RepositoryDependency) -> Response:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    repository.write_rescue_archive(project_id, file)
    file.seek(0)
    chunks = iter(functools.partial(file.read, _CHUNK_BYTES), b"")
    return StreamingResponse(chunks, media_type="application/zip", background=BackgroundTask(file.close))


@api.get("/{project_id}")
def get_state(project: ProjectDependency) -> dict[str, Any]:
    with project.lock:
        state = views.build_state(project)
    state["message"] = format_for_page(state["message"], project.directory.parent)
    if state["job"]:
        state["job"]["notice"] = format_for_page(state["job"]["notice"], project.directory.parent)
    return state


@api.post("/{project_id}")
def post_action(action: Action, project: ProjectDependency) -> dict:
    with project.lock:
        apply_action(action, project)
        return get_state(project)


@api.post("/{project_id}/{role}")
async def upload_file(
    role: Literal["mask", "exclusions", "guide", "style"],
    file: str,
    action_id: Annotated[str, Query(alias="id", max_length=64)],
    project: ProjectDependency,
    repository: RepositoryDependency,
    request: Request,
) -> dict:
    def import_file(path: Path) -> dict:
        with project.lock:
            if role in ("guide", "style"):
                project.apply_once(action_id, lambda: guidance.add_input_image(project, role, path))
            else:
                project.apply_once(action_id, lambda: marking.propose_mask(project, path, role))
            return get_state(project)

    async with _receive_upload(request, repository, file) as path:
        return await run_in_threadpool(import_file, path)


@api.get("/{project_id}/tiles/{picture}/{level}/{row}/{column}")
def get_image_tile(
    project: ProjectDependency,
    picture: Literal["result", "disagreement", "faded"],
    level: Count,
    row: Count,
    column: Count,
    number: int = 0,
    amount: Annotated[float, Query(ge=0, le=1)] = 1,
) -> Response:
    """Result 0 is the scan."""
    if picture == "faded":
        return _send_image(views.render_faded_tile(project, number, amount, row, column), "BMP")
    with project.lock:
        path = results.get_result_path(project, number) if number else project.scan
    levels = load_image_pyramid(path if picture == "result" else get_uncertainty_map_path(path))
    return _send_image(
        get_tile(levels, level, row, column), "BMP"
    )  # over loopback, compressing costs more than it saves


@api.get("/{project_id}/overlay/{level}/{row}/{column}")
def get_overlay(
    project: ProjectDependency,
    level: Count,
    row: Count,
    column: Count,
    layers: str,
    sensitivity: Annotated[float, Query(ge=0, le=1)],
) -> Response:
    return _send_image(views.render_overlay(project, layers.split(","), sensitivity, level, row, column), "PNG")


@api.get("/{project_id}/guide/{which}")
def get_guide(project: ProjectDependency, which: Literal["aligned", "overview"]) -> Response:
    if which == "overview":
        guide_path = project.directory / guidance.get_guide_to_align(project)["file"]
        return _send_file(guide_path.parents[1] / guidance.OVERVIEW_FILE)
    return _send_file(project.directory / ((project.metadata.get("guide") or {}).get("aligned") or ""))


@api.get("/{project_id}/marks")
def get_marks(project: ProjectDependency) -> Response:
    with project.lock:
        return Response(encode_mask_png(LabelMap(project.layers["marks"].values)), media_type="image/png")


@api.get("/{project_id}/results/{number}/thumbnail")
def get_result_thumbnail(project: ProjectDependency, number: Count) -> Response:
    with project.lock:
        path = results.get_result_path(project, number)
    return _send_file(views.get_thumbnail_path(path))


@api.get("/{project_id}/results/{number}/{what}")
def download_result(project: ProjectDependency, number: Count, what: Literal["picture", "archive"]) -> Response:
    with project.lock:
        results.require_selected(project, number)
        path = (results.get_result_path if what == "picture" else archives.get_archive_path)(project, number)
    return _send_file(path, results.get_download_name(project, number) + path.suffix)


@contextlib.asynccontextmanager
async def _receive_upload(request: Request, repository: ProjectRepository, name: str) -> AsyncIterator[Path]:
    with repository.reserve_upload_path(name) as path:
        with path.open("wb") as file:
            async for part in request.stream():
                file.write(part)
        yield path


def _send_file(path: Path, name: str | None = None) -> Response:
    if not path.is_file():
        raise HTTPException(404)
    return FileResponse(path, filename=name, headers={"Cache-Control": "no-cache"})


def _send_image(pixels: np.ndarray, kind: str) -> Response:
    """Encode uint8 `pixels` (H, W, 3 or 4) in the format `kind`. An empty tile is a 404."""
    if not pixels.size:
        raise HTTPException(404)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, compress_level=0)
    return Response(file.getvalue(), media_type=f"image/{kind.lower()}", headers={"Cache-Control": "no-store"})
