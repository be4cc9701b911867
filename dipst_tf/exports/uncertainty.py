"""The uncertainty map: where several fills of one painting differ."""

from collections.abc import Sequence

import numpy as np

from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.filters import blur
from dipst_tf.imaging.tiling import find_masked_tiles

FULL_SCALE_UNCERTAINTY = 1 / 8
"""The standard deviation, as a fraction of full scale, that the saved map shows as white."""
_SMOOTHING_SIGMA = 2  # pixels; the variance of a few samples is noisy
_TILE_SIZE = 1024  # pixels


def compute_uncertainty_map(fills: Sequence[np.ndarray], hole_mask: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return the smoothed standard deviation of `fills` as float32 (H, W), in fractions of full scale.

    Each fill holds the stored values (N, C) at the True pixels of `hole_mask` (H, W).
    """
    variance = np.zeros(hole_mask.shape, np.float32)
    smoothed = np.zeros(hole_mask.shape, np.float32)
    variance[hole_mask] = np.var([encoding.to_rgb(fill) for fill in fills], axis=0, ddof=1).mean(axis=-1)
    for tile in find_masked_tiles(hole_mask, _TILE_SIZE, 3 * _SMOOTHING_SIGMA):
        tile_mask = hole_mask[tile.box.slices]
        sums = blur(np.dstack([variance[tile.window.slices], hole_mask[tile.window.slices]]), _SMOOTHING_SIGMA)
        total, weight = sums[tile.inner_slices][tile_mask].T
        smoothed[tile.box.slices][tile_mask] = np.sqrt(total / weight)
    return smoothed
