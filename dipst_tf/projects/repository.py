"""The directory that projects are kept in."""

import contextlib
import itertools
import secrets
import shutil
import threading
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import platformdirs

from dipst_tf.core.atomic import PARTIAL_FILE_PATTERN, write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.core.resources import find_shipped_directory
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import READABLE_SUFFIXES, read_image
from dipst_tf.masks.labels import LOSSES
from dipst_tf.masks.transparency import find_transparent_pixels
from dipst_tf.projects.archives import write_zip
from dipst_tf.projects.drawing import read_label_map
from dipst_tf.projects.project import Project, derive_project_id, lock_project_directory, sanitize_file_name
from dipst_tf.projects.store import DATABASE_FILE, Store
from dipst_tf.projects.worker import Worker

THUMBNAIL_FILE = "thumbnail.jpg"
_STALE_SECONDS = 3600  # after which a temporary directory is deleted


class ProjectSummary(NamedTuple):
    id: str
    directory: Path
    name: str
    modified_seconds: float
    title: str = ""
    number: str = ""
    problem: str = ""
    """Why it cannot be opened, if it cannot."""


def _split_image_name(file_name: str) -> tuple[str, str]:
    """Return the stem and the suffix. Only that of an image format counts, so that 1987.12.3 stays whole."""
    stem, dot, suffix = file_name.rpartition(".")
    return (stem, dot + suffix) if stem and (dot + suffix).lower() in READABLE_SUFFIXES else (file_name, "")


def get_default_directory() -> Path:
    return platformdirs.user_documents_path() / "dipst projects"


class ProjectRepository:
    def __init__(self, directory: Path) -> None:
        self.directory, self.worker = directory.resolve(), Worker()
        self._open_projects: dict[str, Project] = {}
        self._directories: dict[str, Path] = {}
        self._problems: dict[str, str] = {}
        self._lock = threading.RLock()
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep projects in {directory}: {error.strerror}. Name another folder.",
                code="write_failed",
                parameter="directory",
                value=directory,
            ) from error
        for leftover in self.directory.glob(PARTIAL_FILE_PATTERN):
            if leftover.is_dir() and time.time() - leftover.stat().st_mtime > _STALE_SECONDS:
                shutil.rmtree(leftover, ignore_errors=True)

    def close(self) -> None:
        for project in self._open_projects.values():
            with project.lock:
                project.close()
        self.worker.stop()

    def list_projects(self) -> list[ProjectSummary]:
        """Return the projects, the latest changed first. One that cannot be read is listed with its problem."""
        databases = sorted(self.directory.glob(f"[!.]*/{DATABASE_FILE}"), key=lambda path: -path.stat().st_mtime)
        summaries = [self._summarize_project(path.parent) for path in databases]
        self._directories = {summary.id: summary.directory for summary in summaries}
        return summaries

    def _summarize_project(self, directory: Path) -> ProjectSummary:
        modified_seconds = (directory / DATABASE_FILE).stat().st_mtime
        try:
            with contextlib.closing(Store(directory)) as store:
                metadata = store.read_metadata()
            title, number = (metadata.get("choices", {}).get(key, "") for key in ("title", "number"))
            project_id = derive_project_id(directory, metadata)
            problem = self._problems.get(project_id, "")
            return ProjectSummary(
                project_id, directory, metadata["name"], modified_seconds, title, number, problem
            )
        except (InputError, KeyError) as error:
            problem = str(error) if isinstance(error, InputError) else f"Its database has no {error}."
            return ProjectSummary(
                derive_project_id(directory, {}), directory, directory.name, modified_seconds, problem=problem
            )

    def find_project(self, project_id: str) -> ProjectSummary:
        for summary in self.list_projects():
            if summary.id == project_id:
                return summary
        raise InputError(
            "This project is no longer there. Go back to the list of projects.",
            code="project_missing",
            parameter="project",
            value=project_id,
        )

    def get_project_directory(self, project_id: str) -> Path:
        """Like `find_project`, but the last listing answers if it can, since each thumbnail asks."""
        return self._directories.get(project_id) or self.find_project(project_id).directory

    def open_project(self, project_id: str) -> Project:
        with self._lock:
            return self._open_projects.get(project_id) or self.open_directory(
                self.find_project(project_id).directory
            )

    def open_directory(self, directory: Path) -> Project:
        with self._lock:
            try:
                project = Project(directory, self.worker)
            except InputError as error:
                if error.code != "locked":  # damage that only shows once the edits are read
                    self._problems[self._summarize_project(directory).id] = str(error)
                raise
            self._open_projects[project.id] = project
            return project

    def close_project(self, project: Project) -> None:
        with self._lock, project.lock:
            self._open_projects.pop(project.id).close()

    def write_rescue_archive(self, project_id: str, file: BinaryIO) -> None:
        """Write a zip of the project's scan, inputs and results, which needs no readable database."""
        directory = self.find_project(project_id).directory
        write_zip(file, directory.parent, [directory / name for name in ("scan", "inputs", "results")])

    @contextlib.contextmanager
    def reserve_upload_path(self, name: str) -> Iterator[Path]:
        """Yield a temporary path with a sanitised `name`.

        The file is deleted afterwards, unless it has been moved.
        """
        stem, suffix = _split_image_name(name)
        with self._create_temporary_directory() as directory:
            yield directory / (sanitize_file_name(stem) + suffix)

    def create_project(self, scan: Path, file_name: str | None = None) -> Project:
        """Create and open a project with a copy of `scan`. It is named after `file_name`, or else the scan."""
        name = unicodedata.normalize("NFC", _split_image_name(file_name or scan.name)[0])
        image = read_image(scan, "scan")
        with (
            self._create_temporary_directory() as directory,
            contextlib.closing(Store(directory, new=True)) as store,
        ):
            with scan.open("rb") as source, write_atomically(directory / "scan" / scan.name) as copy:
                shutil.copyfileobj(source, copy)
            thumbnail = render_for_display(image)
            thumbnail.thumbnail((480, 480))
            thumbnail.save(directory / THUMBNAIL_FILE, quality=88)
            colours = {1: "grey", 3: "colour", 4: "CMYK"}[image.colour_count]
            description = f"{image.size.replace('x', ' × ')} pixels, {8 * image.pixels.itemsize}-bit {colours}"  # noqa: RUF001
            store.update_metadata(scan=f"scan/{scan.name}", shape=image.pixels.shape[:2], description=description)
            store.update_metadata(id=secrets.token_hex(16), name=name, selections=[])
            store.close()
            with self._lock:
                stem = sanitize_file_name(name)
                paths = (
                    self.directory / (stem if count == 1 else f"{stem} {count}") for count in itertools.count(1)
                )
                project = self.open_directory(directory.rename(next(path for path in paths if not path.exists())))
        if (transparent_mask := find_transparent_pixels(image)) is not None:
            with project.lock:
                project.edit_layer("marks", project.frame, transparent_mask * np.uint8(LOSSES))
        return project

    def create_example(self) -> Project:
        with self.reserve_upload_path("example.png") as copy:
            project = self.create_project(
                shutil.copyfile(find_shipped_directory("examples") / "damaged.png", copy)
            )
        with project.lock:
            mask = find_shipped_directory("examples") / "mask.png"
            project.edit_layer("marks", project.frame, read_label_map(mask, project.shape))
            project.set_message("The example's losses are already marked. Go on to Restore.")
        return project

    def delete_project(self, project_id: str) -> None:
        with self._lock, self._create_temporary_directory() as temporary_directory:
            directory = self.find_project(project_id).directory
            for project in [item for item in self._open_projects.values() if item.directory == directory]:
                with project.lock:
                    project.require_idle()
                    self.close_project(project)
            self._directories.pop(project_id, None)
            lock_project_directory(directory).release()  # another studio may have it open
            directory.rename(temporary_directory / "deleted")  # so that a partly deleted project is never listed

    @contextlib.contextmanager
    def _create_temporary_directory(self) -> Iterator[Path]:
        directory = self.directory / PARTIAL_FILE_PATTERN.replace("*", secrets.token_hex(6))
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
