"""`dipst studio`: the whole job in a browser, on this machine only."""

import contextlib
import logging
import os
import socket
from pathlib import Path

from dipst_tf.core.errors import InputError

log = logging.getLogger(__name__)


def serve_studio(path: Path | None, port: int) -> None:
    """Serve until interrupted. `path` is a project, a directory of projects, or a scan to start one from."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port.",
            code="port_unavailable",
            parameter="port",
            value=port,
        ) from error
    try:
        import uvicorn

        from dipst_tf.studio.app import build_app
    except ModuleNotFoundError as error:
        text = f'The studio needs {error.name}. From the clone, run: pip install ".[studio]"'
        raise InputError(text, code="package_missing", parameter="studio", value=error.name) from error
    from dipst_tf.imaging.files import READABLE_SUFFIXES
    from dipst_tf.projects.repository import ProjectRepository, get_default_directory
    from dipst_tf.projects.store import DATABASE_FILE

    is_project = path and (path / DATABASE_FILE).is_file()
    is_scan = path and (path.is_file() or (path.suffix.lower() in READABLE_SUFFIXES and not path.is_dir()))
    if not path or is_scan:
        directory = get_default_directory()
    elif is_project:
        directory = path.resolve().parent
    else:
        directory = path
    with listener, contextlib.closing(ProjectRepository(directory)) as repository:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        if path and (is_project or is_scan):
            project = repository.create_project(path) if is_scan else repository.open_directory(path.resolve())
            address += f"/projects/{project.id}"
        log.info("The studio is at %s and keeps its projects in %s", address, repository.directory)
        config = uvicorn.Config(build_app(repository), log_level="critical", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])
