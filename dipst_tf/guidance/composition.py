"""Combines a guide and a sketch into one guidance map for the whole image."""

import logging
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.guidance.colour_transfer import transfer_guide_colours
from dipst_tf.guidance.contours import diffuse_sketch
from dipst_tf.guidance.control_points import Points, read_points
from dipst_tf.guidance.damage import find_damage_in_guide
from dipst_tf.guidance.guides import Guide, read_guide
from dipst_tf.guidance.registration import Registration, register_guide, warp_guide
from dipst_tf.guidance.sketches import Sketch, read_sketch
from dipst_tf.guidance.stains import remove_stains
from dipst_tf.imaging import guidance_map
from dipst_tf.imaging.colour import Encoding, detect_encoding
from dipst_tf.imaging.files import ImageSource, read_image
from dipst_tf.imaging.filters import apply_ramp
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.imaging.regions import Box, find_contexts
from dipst_tf.imaging.tiling import find_masked_tiles

_REGION_MARGIN = 96  # pixels
_TILE_SIZE = 1280  # pixels
_TILE_OVERLAP = 64  # pixels
_PREVIEW_SIZE = 1600  # pixels
_CONTROL_POINTS_HINT = ("If it does show it, name matching points with ", Option("guide_points"), ".")

log = logging.getLogger(__name__)


class Guidance(NamedTuple):
    packed_map: np.ndarray
    """A packed `GuidanceMap`, float16 (H, W, 7). Only the pages near holes take memory."""
    guide_weight: np.ndarray
    sketch_weight: np.ndarray
    """The weight of each source at each hole pixel, (N,) in row-major order, on [0, 1]."""
    stroke_weight: np.ndarray
    """`sketch_weight` at those hole pixels that lie under a stroke."""
    inlier_ratio: float | None
    preview: Image.Image | None
    """The registered guide, reduced for display."""


class _RegisteredGuide(NamedTuple):
    guide: Guide
    registration: Registration

    def warp_region(self, box: Box, size: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        return warp_guide(self.guide.values, self.guide.valid_mask, self.registration, box, size)


def build_guidance(
    masked_image: MaskedImage,
    painting: ImageData,
    encoding: Encoding,
    guide: ImageSource | None,
    points: Points | None,
    sketch: ImageSource | None,
    progress: ProgressCallback,
) -> Guidance:
    """Register `guide`, optionally through `points`, and predict the holes from it and from `sketch`, tile by
    tile.
    """
    parsed_sketch = None if sketch is None else read_sketch(sketch, painting)
    guide_image = None if guide is None else read_image(guide, "guide")
    is_self_guided = guide_image is not None and _is_same_scan(guide_image, painting, masked_image.hole_mask)
    registered_guide = (
        _read_and_register_guide(masked_image, painting, guide_image, points)
        if guide_image and not is_self_guided
        else None
    )

    packed_map = np.zeros((*masked_image.hole_mask.shape, guidance_map.CHANNEL_COUNT), np.float16)
    weights = np.zeros((*masked_image.hole_mask.shape, 2), np.float16)
    tiles = [
        (region, tile)
        for region in find_contexts(masked_image.hole_mask, masked_image.invalid_mask, _REGION_MARGIN)
        for tile, _ in find_masked_tiles(masked_image.hole_mask, _TILE_SIZE, regions=[region])
    ]

    def compute_tile(task: tuple[Box, Box]) -> tuple[Box, Box, list[np.ndarray]]:
        region, tile = task
        window = _expand_to_intact_paint(tile.expand(2 * _TILE_OVERLAP, region), masked_image)
        (painting_rgb, invalid_mask), sketch_crop = (
            masked_image.read_region(window),
            parsed_sketch and parsed_sketch.crop(window),
        )
        guided = None
        if is_self_guided:
            stain_mask = masked_image.hole_mask[window.slices]
            guided = remove_stains(encoding.to_rgb(painting.pixels[window.slices]), stain_mask, invalid_mask)
        elif registered_guide and registered_guide.guide.is_drawing:
            guide_values, guide_valid_mask = registered_guide.warp_region(window)
            guided = diffuse_sketch(
                painting_rgb,
                invalid_mask,
                Sketch(
                    guide_valid_mask & (guide_values[..., 0] < 0.6), np.zeros_like(guide_valid_mask), painting_rgb
                ),
            )
        elif registered_guide:
            guide_values, guide_valid_mask = registered_guide.warp_region(window)
            guide_valid_mask &= ~find_damage_in_guide(
                guide_values, guide_valid_mask, masked_image.hole_mask[window.slices]
            )
            guided = transfer_guide_colours(
                painting_rgb, invalid_mask, guide_values, guide_valid_mask, sketch_crop
            )
        sketched = diffuse_sketch(painting_rgb, invalid_mask, sketch_crop) if sketch_crop else None
        overlap_box = tile.expand(_TILE_OVERLAP, region)
        parts = _blend_guidance_maps(guided, sketched) if guided or sketched else ()
        return tile, overlap_box, [part[overlap_box.relative_to(window).slices] for part in parts]

    with ThreadPool(2) as pool, threadpool_limits(1, "blas"):  # more threads would only add memory
        for done_count, (tile, overlap_box, parts) in enumerate(pool.imap(compute_tile, tiles), 1):
            for target, part in zip((packed_map, weights), parts, strict=False):
                target[overlap_box.slices] += _compute_blend_weights(overlap_box, tile) * (
                    part - target[overlap_box.slices]
                )
            progress(done_count / len(tiles))

    guide_weight, sketch_weight = weights[masked_image.hole_mask].astype(np.float32).T
    if guide_image and len(guide_weight):
        log.info("%.0f%% of the fill rests on the %s.", 100 * guide_weight.mean(), guide_image.name)
    stroke_weight = sketch_weight[:0]
    if parsed_sketch:
        stroke_weight = sketch_weight[
            (parsed_sketch.contour_mask | parsed_sketch.colour_mask)[masked_image.hole_mask]
        ]
    return Guidance(
        packed_map,
        guide_weight,
        sketch_weight,
        stroke_weight,
        registered_guide.registration.inlier_ratio if registered_guide else None,
        registered_guide and _render_preview(registered_guide, masked_image.frame),
    )


def render_registration_preview(
    masked_image: MaskedImage, painting: ImageData, guide: ImageData, points: Points | None
) -> tuple[Image.Image, float]:
    """Return the guide warped onto the painting and reduced for display, and its inlier ratio."""
    registered_guide = _read_and_register_guide(masked_image, painting, guide, points)
    return _render_preview(registered_guide, masked_image.frame), registered_guide.registration.inlier_ratio


def create_guide_reader(
    painting: ImageData, excluded_mask: np.ndarray | None, guide: ImageSource, points: Points | None
) -> Callable[[Box], np.ndarray]:
    """Register `guide`, and return a function from a box of the painting to its float32 values (h, w, C) there.

    The boolean (H, W) `excluded_mask` is left out of the registration. Where the guide ends, its median stands in.
    """
    invalid_mask = np.zeros(painting.pixels.shape[:2], bool) if excluded_mask is None else excluded_mask
    masked_image = MaskedImage(painting.pixels, invalid_mask, None, detect_encoding(painting))
    registered_guide = _read_and_register_guide(masked_image, painting, read_image(guide, "guide"), points)
    median = np.median(registered_guide.guide.values[registered_guide.guide.valid_mask], axis=0)

    def read_region(box: Box) -> np.ndarray:
        values, valid_mask = registered_guide.warp_region(box)
        return np.where(valid_mask[..., None], np.atleast_3d(values), median).astype(np.float32)

    return read_region


def _is_same_scan(guide: ImageData, painting: ImageData, hole_mask: np.ndarray) -> bool:
    """Return whether the guide is the scan itself.

    Earlier fills may have changed pixels outside `hole_mask` (H, W).
    """
    if guide.pixels.shape != painting.pixels.shape:
        return False
    hole_values = painting.pixels[hole_mask]
    is_blanked = bool((hole_values == hole_values[:1]).all())  # then any image that is blanked alike would match
    return np.array_equal(guide.pixels[hole_mask], hole_values) and (
        not is_blanked or bool((guide.pixels[::7, ::7] == painting.pixels[::7, ::7]).mean() > 0.4)
    )


def _read_and_register_guide(
    masked_image: MaskedImage, painting: ImageData, image: ImageData, points: Points | None
) -> _RegisteredGuide:
    pairs = None if points is None else read_points(points, painting, image)
    guide = read_guide(image)
    if not (registration := register_guide(masked_image, guide.values.mean(axis=-1), guide.valid_mask, pairs)):
        has_points = points is not None
        raise InputError(
            f"The {image.name} does not match the intact paint of the {painting.name}.",
            hint=("Check the points.",) if has_points else _CONTROL_POINTS_HINT,
            code="control_points_rejected" if has_points else "registration_failed",
            parameter="guide_points" if has_points else "guide",
            value=image.name,
        )
    log.info(
        "Aligned the %s: it matches %.0f%% of the intact paint that it shows.",
        image.name,
        100 * registration.inlier_ratio,
    )
    return _RegisteredGuide(guide, registration)


def _expand_to_intact_paint(window: Box, masked_image: MaskedImage) -> Box:
    while window != masked_image.frame and masked_image.invalid_mask[window.slices].mean() > 0.9:
        window = window.expand(2 * _TILE_OVERLAP, masked_image.frame)
    return window


def _compute_blend_weights(part: Box, tile: Box) -> np.ndarray:
    """Return weights (H, W, 1) for `part` that rise from 0 across its overlap with the tiles above and to the
    left.
    """
    y_weight, x_weight = (
        apply_ramp(np.arange(length) + 1, 0, max(overlap, 1))
        for length, overlap in ((part.height, tile.top - part.top), (part.width, tile.left - part.left))
    )
    return np.minimum.outer(y_weight, x_weight)[..., None].astype(np.float32)


def _blend_guidance_maps(
    guided: GuidanceMap | None, sketched: GuidanceMap | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the packed blend (H, W, 7) and each source's weight (H, W, 2).

    A confident guide overrides the sketch.
    """
    first, second = (item.to_array() if item else np.float32(0) for item in (guided, sketched))
    guide_weight = guided.confidence if guided else np.float32(0)
    sketch_weight = (1 - guide_weight) * (sketched.confidence if sketched else np.float32(0))
    confidence = guide_weight + sketch_weight
    packed_map = (guide_weight * first + sketch_weight * second) / np.maximum(confidence, 1e-6)
    packed_map[..., 3:4] = confidence
    return packed_map, np.dstack(np.broadcast_arrays(guide_weight, sketch_weight))


def _render_preview(registered_guide: _RegisteredGuide, frame: Box) -> Image.Image:
    scale = min(1, _PREVIEW_SIZE / max(frame.height, frame.width))
    guide_values, guide_valid_mask = registered_guide.warp_region(
        frame, (max(1, round(frame.height * scale)), max(1, round(frame.width * scale)))
    )
    return Image.fromarray(np.dstack([to_uint8(guide_values), guide_valid_mask * np.uint8(255)]))
