"""Inpaints very deep holes at a reduced scale, then adds the scan's own high-frequency detail.

Each patch of the reduced fill finds the most similar intact patch, and takes the detail that downsampling removed
from it. A boundary band is left for the method at full resolution, which joins the fill to the paint.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from dipst_tf.imaging.filters import apply_ramp, compute_distance_to
from dipst_tf.imaging.masked_image import MaskedImage, downsample_masked
from dipst_tf.imaging.patch_synthesis import OverlapAddBuffer, ReusePenalty
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.imaging.regions import CELL_SIZE, Box, reduce_to_cells
from dipst_tf.methods.job import Job

_MAX_DIRECT_DEPTH = 128  # pixels from intact paint; a deeper hole is downsampled
_REDUCED_DEPTH = 64  # pixels; its depth after downsampling
_MIN_INTERIOR_DEPTH = 6  # cells; thinner parts are left for the method at full resolution
_CONTEXT = 112  # downsampled pixels
_PATCH_SIZE = 8  # downsampled pixels
_PATCH_STRIDE = 6  # downsampled pixels
_PATCH_MARGIN = 2  # downsampled pixels
_MAX_SOURCE_COUNT = 30_000
_CANDIDATE_COUNT = 5
_MEDIAN_FILTER_SIZE = 13  # downsampled pixels
_MAX_RESIDUAL = 0.025  # on [0, 1]


class HoleInterior(NamedTuple):
    """The inside of a deep hole: its box, its boolean mask there, and its downsampling factor."""

    box: Box
    mask: np.ndarray
    factor: int


def find_hole_interiors(hole_mask: np.ndarray) -> list[HoleInterior]:
    """Return the interiors of the holes in `hole_mask` (H, W) that are too deep to inpaint directly."""
    solid_cells = reduce_to_cells(hole_mask, np.logical_and)
    if np.count_nonzero(solid_cells) * CELL_SIZE**2 < _MAX_DIRECT_DEPTH**2 / 2:
        return []
    solid_cells[0, 0] &= not solid_cells.all()  # the distance transform needs one cell that is not a hole
    depths = scipy.ndimage.distance_transform_edt(solid_cells)
    labels = scipy.ndimage.label(depths > _MIN_INTERIOR_DEPTH)[0]
    interiors = []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        cells = Box(rows.start, columns.start, rows.stop, columns.stop).expand(
            _MIN_INTERIOR_DEPTH, Box(0, 0, *solid_cells.shape)
        )
        component_mask = labels[cells.slices] == label
        if (depth := depths[cells.slices][component_mask].max() * CELL_SIZE) > _MAX_DIRECT_DEPTH:
            box = Box(*(CELL_SIZE * edge for edge in cells)).expand(0, Box(0, 0, *hole_mask.shape))
            mask = (
                (scipy.ndimage.distance_transform_edt(~component_mask) <= _MIN_INTERIOR_DEPTH - 1)
                .repeat(CELL_SIZE, 0)
                .repeat(CELL_SIZE, 1)
            )
            interiors.append(HoleInterior(box, mask[: box.height, : box.width], math.ceil(depth / _REDUCED_DEPTH)))
    return interiors


def inpaint_hole_interior(
    job: Job, interior: HoleInterior, solve: Callable[[Job], None], textured: bool
) -> np.ndarray:
    """Return float RGB (H, W, 3) for the interior's box. `solve` inpaints the downsampled job in place."""
    factor = interior.factor
    window = interior.box.expand(_CONTEXT * interior.factor, job.masked_image.frame)
    downsampled, valid_fraction = job.masked_image.downsample_region(window, factor)
    invalid_mask = valid_fraction <= valid_fraction.max() / 2
    frame = Box(0, 0, *valid_fraction.shape)
    inner = interior.box.relative_to(window)
    box = Box(*(edge // factor for edge in inner)).expand(_PATCH_MARGIN + 1, frame)
    hole_mask = np.zeros_like(invalid_mask)
    hole_mask[box.slices] = invalid_mask[box.slices]
    style = (
        job.style
        if job.style is None
        else downsample_masked(job.style, np.zeros(job.style.shape[:2], bool), factor)[0]
    )
    guidance = None
    if job.masked_image.guidance is not None:  # from the middle of each block
        centres = (
            np.minimum(np.arange(start, end, factor) + factor // 2, end - 1)
            for start, end in (window[::2], window[1::2])
        )
        guidance = job.masked_image.guidance[np.ix_(*centres)]
    depth_weight = apply_ramp(compute_distance_to(~invalid_mask), _PATCH_MARGIN, 3 * _PATCH_MARGIN)[..., None]
    solve(
        dataclasses.replace(
            job, masked_image=MaskedImage(downsampled, hole_mask, invalid_mask, guidance=guidance), style=style
        )
    )

    # At this scale a copied patch can be a whole object, so far from intact paint its contrast is limited.
    residual = downsampled - cv2.medianBlur(to_uint8(downsampled), _MEDIAN_FILTER_SIZE) / np.float32(255)
    downsampled += depth_weight * (_MAX_RESIDUAL * np.tanh(residual / _MAX_RESIDUAL) - residual)
    rgb = _upsample(downsampled[box.slices], factor)
    if job.source_texture:
        window_box = Box(*(edge * factor for edge in box)).translate(window.top, window.left)
        rgb += job.source_texture.synthesize(rgb, np.ones(rgb.shape[:2], bool), window_box, job.seed)
    elif textured:
        rgb += _synthesize_detail(job, window, downsampled, valid_fraction, box, factor)
    return rgb[inner.translate(-box.top * factor, -box.left * factor).slices]


def _upsample(rgb: np.ndarray, factor: int) -> np.ndarray:
    """Enlarge float `rgb` (H, W, 3) by `factor`, bicubically."""
    return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def _synthesize_detail(
    job: Job, window: Box, downsampled: np.ndarray, valid_fraction: np.ndarray, box: Box, factor: int
) -> np.ndarray | float:
    """Return the detail that upsampling `box` lacks. `downsampled` (H, W, 3) is `window` with its holes filled."""
    padded_size = _PATCH_SIZE + 2 * _PATCH_MARGIN
    size = _PATCH_SIZE * factor
    rng = np.random.default_rng(job.seed)
    if min(box.height, box.width) < padded_size:
        return 0
    valid_corners = np.argwhere(
        sliding_window_view(valid_fraction == 1, (padded_size, padded_size)).all(axis=(2, 3))
    )
    if not len(valid_corners):
        return 0
    sources = rng.permutation(valid_corners)[:_MAX_SOURCE_COUNT] + _PATCH_MARGIN
    patches = sliding_window_view(downsampled, (_PATCH_SIZE, _PATCH_SIZE), (0, 1))
    keys = patches[*sources.T].reshape(len(sources), -1)
    squared_norms = np.square(keys).sum(axis=1)
    reuse_penalty = ReusePenalty(valid_fraction.shape, 2)

    def extract_detail(y: int, x: int) -> np.ndarray:
        source = Box(0, 0, size, size).translate(window.top + y * factor, window.left + x * factor)
        smooth = _upsample(
            downsampled[
                y - _PATCH_MARGIN : y + _PATCH_SIZE + _PATCH_MARGIN,
                x - _PATCH_MARGIN : x + _PATCH_SIZE + _PATCH_MARGIN,
            ],
            factor,
        )
        return (
            job.masked_image.read_region(source)[0]
            - smooth[_PATCH_MARGIN * factor :, _PATCH_MARGIN * factor :][:size, :size]
        )

    detail = OverlapAddBuffer(
        (box.height * factor, box.width * factor, 3), size, (_PATCH_SIZE - _PATCH_STRIDE) * factor
    )
    starts = (
        [*range(0, length - _PATCH_SIZE, _PATCH_STRIDE), length - _PATCH_SIZE]
        for length in (box.height, box.width)
    )
    for top, left in itertools.product(*starts):
        query = patches[box.top + top, box.left + left].ravel()
        costs = (squared_norms - 2 * keys @ query + query @ query + 1e-4) * reuse_penalty.penalties[*sources.T]
        nearest = sources[np.argpartition(costs, min(_CANDIDATE_COUNT, len(costs) - 1))[:_CANDIDATE_COUNT]]
        details = [extract_detail(y, x) for y, x in nearest]
        # The detail may also contain an object, so a candidate of below-median contrast is used.
        chosen_index = np.argsort([np.square(np.square(item)).mean() for item in details])[len(details) // 3]
        reuse_penalty.record_use(*nearest[chosen_index])
        detail.add_patch(
            Box(0, 0, size, size).translate(top * factor, left * factor).slices, details[chosen_index]
        )
    return detail.normalize()
