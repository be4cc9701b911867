"""A project's guide and style image."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import read_image
from dipst_tf.masks.labels import INTACT
from dipst_tf.projects import tasks
from dipst_tf.projects.marking import get_sketch_palette
from dipst_tf.projects.project import Project
from dipst_tf.projects.worker import Job

OVERVIEW_FILE = "overview.png"
_OVERVIEW_SIZE = 1600  # pixels


def add_input_image(project: Project, role: str, upload: Path) -> None:
    """Move `upload` into the project as its style or as a guide to align. A replaced file stays for results."""
    project.require_idle()
    image = render_for_display(read_image(upload, role))
    directory = project.create_directory("inputs")
    (directory / role).mkdir()
    file = Path(shutil.move(upload, directory / role)).relative_to(project.directory).as_posix()
    metadata = {"file": file, "size": image.size, "points": None, "fit": None, "aligned": None}
    if role == "style":
        return project.update_metadata(style=metadata)
    image.thumbnail((_OVERVIEW_SIZE, _OVERVIEW_SIZE))
    with write_atomically(directory / OVERVIEW_FILE) as overview:
        image.save(overview, "PNG", compress_level=1)
    project.update_metadata(unaligned_guide=metadata)
    align_guide(project, None)


def remove_input_image(project: Project, role: str) -> None:
    project.require_idle()
    project.update_metadata(**{role: None})


def get_guide_to_align(project: Project) -> dict[str, Any]:
    if not (guide := project.metadata.get("unaligned_guide") or project.metadata.get("guide")):
        raise InputError("Add a guide first.", code="guide_missing", parameter="guide")
    return guide


def align_guide(project: Project, points: list[list[float]] | None) -> None:
    """Start registering the newest guide, through `points` if there are any. Only a success replaces the guide."""
    project.require_idle()
    guide: dict[str, Any] = get_guide_to_align(project) | {"points": points or None}
    if project.metadata.get("unaligned_guide"):  # so that its points can be corrected
        project.update_metadata(unaligned_guide=guide)
    preview = project.create_directory("inputs") / "aligned.png"
    invalid_mask = project.layers["marks"].values > INTACT

    def store_registration(_: Job, fit: float) -> None:
        aligned = preview.relative_to(project.directory).as_posix()
        project.update_metadata(guide=guide | {"fit": fit, "aligned": aligned}, unaligned_guide=None)

    arguments = project.scan, invalid_mask, project.directory / guide["file"], guide["points"], preview
    project.start_task("Aligning the guide", tasks.register_guide, *arguments, on_success=store_registration)


def collect_guidance_files(project: Project, directory: Path, patch_mask: np.ndarray | None) -> dict[str, Any]:
    """Return the guidance inputs by their request fields.

    Those that are not yet files are written to `directory`. For a patch, whose pixels are True in the
    (H, W) `patch_mask`, its own contours join the sketch, and a sketch that does not reach it is left out.
    """
    files = {
        role: project.directory / item["file"]
        for role in ("guide", "style")
        if (item := project.metadata.get(role))
    }
    if "guide" in files and (points := project.metadata["guide"]["points"]):
        files["guide_points"] = directory / "points.csv"
        with write_atomically(files["guide_points"]) as file:
            np.savetxt(file, points, "%.2f", ",", header="x,y,guide x,guide y", comments="")
    strokes = project.layers["sketch"].values
    if patch_mask is not None and not project.layers["patch_sketch"].is_empty:
        strokes = np.where(project.layers["patch_sketch"].values, project.layers["patch_sketch"].values, strokes)
    if (
        strokes if patch_mask is None else strokes[patch_mask] | project.layers["patch_sketch"].values.max()
    ).any():
        files["sketch"], sketch = directory / "sketch.png", Image.fromarray(strokes)
        sketch.putpalette(bytes([255] * 3 + np.ravel(get_sketch_palette(project)).tolist()))
        with write_atomically(files["sketch"]) as file:
            sketch.save(file, "PNG", transparency=0, compress_level=1)
    return files
