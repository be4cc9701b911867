"""Tells lacunae, the losses too wide to be imitated, from the other damage."""

import math

import numpy as np

from dipst_tf.imaging.morphology import dilate_disk, select_seeded_components

_DEFAULT_RELATIVE_SIZE = 0.1  # of the image's longer side
_CRACK_RADIUS = 3  # pixels; a crack that runs into a lacuna is not part of it


def compute_default_lacuna_size(shape: tuple[int, ...]) -> int:
    """Return the width in pixels over which a loss in an image of `shape` (H, W) is a lacuna."""
    return math.ceil(_DEFAULT_RELATIVE_SIZE * max(shape[:2]))


def find_lacunae(damage_mask: np.ndarray, size: float) -> np.ndarray:
    """Return the losses of boolean `damage_mask` (H, W) in which a disk of a diameter over `size` pixels fits.

    The result has the same shape. The frame's edge does not bound a disk, since the loss may go on beyond it.
    """
    core_radius = min(int(size / 2), max(damage_mask.shape))
    core_mask = ~dilate_disk(~damage_mask, core_radius)
    if not core_mask.any():
        return core_mask
    crack_radius = min(_CRACK_RADIUS, core_radius)
    wide_mask = select_seeded_components(~dilate_disk(~damage_mask, crack_radius), core_mask)
    return damage_mask & dilate_disk(wide_mask, 3 * crack_radius)  # further than it was eroded, into its corners
