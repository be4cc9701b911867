"""What the worker's process does. None of it touches a project's database."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.detection.damage import Scribbles
from dipst_tf.detection.inference import TiledDetector
from dipst_tf.detection.interactive import PixelClassifier
from dipst_tf.detection.sensitivity_map import compute_sensitivity_map
from dipst_tf.exports.paths import get_uncertainty_map_path
from dipst_tf.exports.uncertainty import FULL_SCALE_UNCERTAINTY
from dipst_tf.guidance.composition import create_guide_reader, render_registration_preview
from dipst_tf.imaging.colour import detect_encoding
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.run import run
from dipst_tf.projects.pyramids import get_file_version

DAMAGE_SCRIBBLE = 1
INTACT_SCRIBBLE = 2

GuideInput = tuple[Path, list | None]
"""A guide's file and its control points."""


@functools.lru_cache(1)
def _load_detector(scan: Path, _version: tuple[int, int]) -> tuple[ImageData, PixelClassifier]:
    image = read_image(scan, "scan")
    return image, PixelClassifier(TiledDetector(image))


def detect_preview(
    scan: Path, scribble_map: np.ndarray | None, guide: GuideInput | None, progress: ProgressCallback
) -> np.ndarray:
    """Return the scan's sensitivity map. `scribble_map` is uint8 (H, W), or None for automatic detection."""
    image, classifier = _load_detector(scan, get_file_version(scan))
    if guide:
        classifier = PixelClassifier(classifier.detector, create_guide_reader(image, None, *guide))
    scribbles = (
        None
        if scribble_map is None
        else Scribbles(scribble_map == DAMAGE_SCRIBBLE, scribble_map == INTACT_SCRIBBLE)
    )
    return compute_sensitivity_map(classifier, scribbles, progress)


def register_guide(
    scan: Path, invalid_mask: np.ndarray, guide: Path, points: list | None, preview: Path, _: ProgressCallback
) -> float:
    """Write the registered guide to `preview` and return its inlier ratio.

    `invalid_mask` (H, W) is True at the marks.
    """
    image_data = read_image(scan, "scan")
    masked_image = MaskedImage(image_data.pixels, invalid_mask, None, detect_encoding(image_data, invalid_mask))
    image, inlier_ratio = render_registration_preview(masked_image, image_data, read_image(guide, "guide"), points)
    with write_atomically(preview) as file:
        image.save(file, "PNG", compress_level=1)
    return inlier_ratio


class Summary(NamedTuple):
    """What a run did."""

    steps: dict[str, str]
    """Each step's label."""
    options: dict[str, Any]
    """The steps' settings, for their controls."""
    inputs: list[str]
    """The roles of the evidence that shaped a new fill."""
    notices: list[str]


def restore_variants(request: Request, outputs: list[Path], progress: ProgressCallback) -> Summary:
    """Each variant goes to its own output, and stands alone there."""
    _load_detector.cache_clear()  # a large scan is not held twice
    result = run(request, scale_progress(progress, 0, 0.95))
    for variant, output in zip(result.variants, outputs, strict=True):
        variant.save(output)
    if result.disagreement is not None:
        from matplotlib import colormaps

        colours = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
        heat_map = colours[to_uint8(result.disagreement / FULL_SCALE_UNCERTAINTY)]
        heat_map[~result.lost] = 128
        for output in outputs:
            with write_atomically(get_uncertainty_map_path(output)) as file:
                Image.fromarray(heat_map).save(file, "PNG", compress_level=1)
    treatment = result.record.treatment
    steps, new_fills = treatment.steps, treatment.fills[-1:] if request.has_marks else ()
    notices = [notice for fill in new_fills for notice in fill.notices]
    notices += [notice for step in steps.values() for notice in step.outcome.notices]
    return Summary(
        steps={name: step.outcome.label for name, step in steps.items()},
        options={name: value for step in steps.values() for name, value in step.get_option_values().items()},
        inputs=[role for fill in new_fills for role in fill.list_used_inputs()],
        notices=[notice.text for notice in notices],
    )
