"""Fills the interior of a lacuna, where no paint is near enough to be evidence, with an even colour and grain.

A band along the boundary is left as a hole. The method fills it, and so joins the interior to the paint.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from dipst_tf.imaging.background import estimate_background
from dipst_tf.imaging.coarse_field import CoarseField
from dipst_tf.imaging.filters import compute_distance_to
from dipst_tf.imaging.grain import PlainGrain
from dipst_tf.imaging.regions import Box, reduce_to_cells
from dipst_tf.imaging.tiling import find_masked_tiles
from dipst_tf.methods.job import Job

_MIN_DEPTH = 88  # pixels from intact paint
_MIN_RELATIVE_DEPTH = 0.05  # of the image's longer side, since a finer scan has the same loss in more pixels
_OPENING_RADIUS = 0.55  # of the least depth; an arm of a lacuna that is narrower than twice this is imitated
_BAND_WIDTH_RANGE = 10, 44  # pixels: beside a figure, and beside paint of the interior's own colour
_AGREEMENT_RANGE = 0.3, 0.8
_GRID_SIZE = 1024  # cells along the image's longer side, at most
_TILE_SIZE = 1024  # pixels


def inpaint_lacuna_interiors(job: Job) -> None:
    """Fill in place the interior of each unguided hole that is too deep to be predicted."""
    masked_image = job.masked_image
    fills = []
    for box, inset in _find_interiors(masked_image.get_unguided_mask()):
        grain = job.source_texture or PlainGrain(
            masked_image, box.expand(max(box.height, box.width) // 2, masked_image.frame), job.seed
        )
        fills.append((box, inset, grain, estimate_background(masked_image, box, inset.values[..., 0] > 0)))
    for box, inset, grain, background in fills:  # afterwards, so that no fill is another's source
        for tile in find_masked_tiles(masked_image.hole_mask, _TILE_SIZE, grain.patch_size, regions=[box]):
            rgb, agreement = np.split(background.sample_region(tile.window), [3], axis=-1)
            band_width = np.interp(agreement, _AGREEMENT_RANGE, _BAND_WIDTH_RANGE)
            interior_mask = (inset.sample_region(tile.window) > band_width)[..., 0]
            rgb += grain.synthesize(rgb, interior_mask, tile.window, job.seed)
            masked_image.write_region(tile.box, rgb[tile.inner_slices], interior_mask[tile.inner_slices])


def _find_interiors(hole_mask: np.ndarray) -> Iterator[tuple[Box, CoarseField]]:
    """Yield for each lacuna of `hole_mask` (H, W) its box, and the signed distance into it, in pixels."""
    side = max(hole_mask.shape)
    min_depth = max(_MIN_DEPTH, _MIN_RELATIVE_DEPTH * side)
    if np.count_nonzero(hole_mask) < min_depth**2 / 2:
        return
    factor = math.ceil(side / _GRID_SIZE)
    solid_cells = reduce_to_cells(hole_mask, np.logical_and, factor)
    solid_cells[0, 0] &= not solid_cells.all()  # the distance transform needs one cell that is not a hole
    depths = factor * compute_distance_to(~solid_cells)
    if depths.max() <= min_depth:
        return
    radius = _OPENING_RADIUS * min_depth
    core_ids = scipy.ndimage.label(depths > radius)[0]
    for core_id, (rows, columns) in enumerate(scipy.ndimage.find_objects(core_ids), 1):
        cells = Box(rows.start, columns.start, rows.stop, columns.stop)
        cells = cells.expand(math.ceil(radius / factor), Box(0, 0, *depths.shape))
        core_mask = core_ids[cells.slices] == core_id
        if depths[cells.slices][core_mask].max() > min_depth:
            box = Box(*(factor * edge for edge in cells)).expand(0, Box(0, 0, *hole_mask.shape))
            inset = radius - factor * compute_distance_to(core_mask)
            yield box, CoarseField(inset[..., None].astype(np.float32), box, factor)
