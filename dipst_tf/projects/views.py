"""What a view needs to show a project."""

import dataclasses
import functools
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dipst_tf.core.atomic import write_atomically
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import CRACKS, LOSSES
from dipst_tf.projects.marking import get_sketch_palette
from dipst_tf.projects.options import PRESETS
from dipst_tf.projects.project import IMAGE_ROLES, Project
from dipst_tf.projects.pyramids import TILE_SIZE, count_levels, get_file_version, get_tile, load_image_pyramid
from dipst_tf.projects.results import get_selected_number
from dipst_tf.projects.runs import build_faded_treatment
from dipst_tf.treatment.renderer import Renderer

# RGBA for each value from 1. Marks are in colours that paintings seldom have.
_TINTS = {
    "proposal": [(0, 255, 170, 170), (0, 255, 170, 130), (40, 60, 255, 170)],
    "marks": [(0, 190, 255, 200), (255, 0, 200, 140), (40, 60, 255, 120)],
    "dabs": [(255, 255, 255, 255), (0, 0, 0, 255)],
    "source": [(255, 140, 0, 110)],
    "patch": [(255, 230, 0, 90)],
    "patch_sketch": [(0, 0, 0, 255)],
}
_OUTSIDE_REGION_TINT = 0, 0, 0, 150
_THUMBNAIL_SIZE = 160  # pixels
_PREVIEW_LOCK = threading.Lock()
_preview_renderers: dict[tuple, Renderer] = {}
"""The renderer of the last preview, by what it depends on."""


def build_state(project: Project) -> dict[str, Any]:
    """Return the project's state as JSON values, for the page."""
    layers, proposal = project.layers, project.proposal
    images = {
        role: (item := project.metadata.get(role)) and item | {"name": Path(item["file"]).name}
        for role in IMAGE_ROLES
    }
    return images | {
        "id": project.id,
        "name": project.metadata["name"],
        "description": project.metadata["description"],
        "size": project.shape[::-1],
        "tile": TILE_SIZE,
        "levels": count_levels(project.shape),
        "drawn": project.render_token,
        "marked": int(layers["marks"].counts[[CRACKS, LOSSES]].sum()),
        "proposal": proposal
        and {
            "kind": proposal.kind,
            "revision": proposal.revision,
            "name": proposal.file_name,
            "fraction": proposal.compute_fraction(project.options.sensitivity),
        },
        "usedLayers": [name for name, layer in layers.items() if not layer.is_empty],
        "edit": project.store.get_last_edit(),
        "redo": project.store.can_redo(),
        "choices": project.options.model_dump(),
        "recipes": {key: preset.title for key, preset in PRESETS.items()},
        "results": [
            metadata
            | {
                "number": number,
                "changed": [name for name in ("marks", "sketch") if metadata[name] != layers[name].checksum],
            }
            for number, metadata in project.store.read_results().items()
        ],
        "packed": any((project.directory / "scratch").glob("*.zip")),
        "selected": get_selected_number(project),
        "job": project.job and dataclasses.asdict(project.job),
        "message": project.message,
        "failed": project.failed,
    }


def get_thumbnail_path(result_path: Path) -> Path:
    """Return the path of a result's thumbnail, which is written on first use."""
    path = result_path.with_name("thumbnail.jpg")
    if not path.exists():
        thumbnail = Image.fromarray(load_image_pyramid(result_path)[-1])
        thumbnail.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
        with write_atomically(path) as file:
            thumbnail.save(file, "JPEG", quality=88)
    return path


def render_faded_tile(project: Project, result_number: int, amount: float, row: int, column: int) -> np.ndarray:
    """Return uint8 sRGB (H, W, 3): a full-size tile of the result that fading by `amount` would make."""
    with _PREVIEW_LOCK:  # a view asks for many tiles at once, which share one renderer
        with project.lock:
            checksums = tuple(project.layers[name].checksum for name in ("marks", "region"))
            key = project.id, result_number, amount, checksums
            treatment = (
                None if key in _preview_renderers else build_faded_treatment(project, result_number, amount)
            )
        if treatment:
            _preview_renderers.clear()
            _preview_renderers[key] = Renderer(treatment, _load_scan(project.scan, get_file_version(project.scan)))
        renderer = _preview_renderers[key]
    box = Box(0, 0, TILE_SIZE, TILE_SIZE).translate(row * TILE_SIZE, column * TILE_SIZE)
    if not box.intersects(project.frame):
        return np.zeros((0, 0, 3), np.uint8)
    tile = dataclasses.replace(renderer.canvas.scan, pixels=renderer.render(box.expand(0, project.frame)))
    return np.asarray(render_for_display(tile, renderer.canvas.encoding))


@functools.lru_cache(1)
def _load_scan(path: Path, _version: tuple[int, int]) -> ImageData:
    return read_image(path, "scan")


def render_overlay(project: Project, names: Collection[str], sensitivity: float, *tile_address: int) -> np.ndarray:
    """Return uint8 RGBA (H, W, 4) of the layers `names`, for the tile at a level, row and column."""
    tints = _TINTS | {"sketch": [(*rgb, 255) for rgb in get_sketch_palette(project)]}
    rgba = np.zeros((*get_tile(project.layers["marks"].levels, *tile_address).shape, 4), np.uint8)
    if "region" in names and not project.layers["region"].is_empty:
        rgba[get_tile(project.layers["region"].levels, *tile_address) == 0] = _OUTSIDE_REGION_TINT
    tiles = {
        name: get_tile(layer.levels, *tile_address) for name, layer in project.layers.items() if name in tints
    }
    if proposal := project.proposal:
        tiles = {
            "proposal": proposal.build_table(sensitivity)[get_tile(proposal.layer.levels, *tile_address)]
        } | tiles
    for name in filter(names.__contains__, tiles):
        values = tiles[name].copy()  # an edit may run meanwhile
        rgba[values > 0] = np.array(tints[name], np.uint8)[values[values > 0] - 1]
    return rgba
