"""Tells lacunae, the losses too wide to be imitated, from the other damage."""

import math

import numpy as np

from dipst_tf.imaging.morphology import dilate_disk, select_seeded_components

_DEFAULT_RELATIVE_SIZE = 0.1  # of the image's longer side
_CRACK_RADIUS = 5  # pixels; a branch of up to twice this width is a crack, and no part of a lacuna
_CORNER_REACH = 6  # pixels by which a lacuna is dilated further than it was eroded, into its corners


def compute_default_lacuna_size(shape: tuple[int, ...]) -> int:
    """Return the width in pixels over which a loss in an image of `shape` (H, W) is a lacuna."""
    return math.ceil(_DEFAULT_RELATIVE_SIZE * max(shape[:2]))


def find_lacunae(
    damage_mask: np.ndarray, size: float, crack_mask: np.ndarray | None = None, margin: int = 0
) -> np.ndarray:
    """Return the losses of boolean `damage_mask` (H, W) in which a disk of a diameter over `size` pixels fits.

    The frame's edge does not bound a disk, since the loss may go on beyond it.

    Args:
        damage_mask: True at damage of any kind. The result has the same shape.
        size: In pixels.
        crack_mask: Boolean (H, W), True at labelled cracks. They belong to a lacuna only within such a disk.
        margin: The pixels by which all damage has been widened.
    """
    core_radius = min(int(size / 2), max(damage_mask.shape))
    core_mask = ~dilate_disk(~damage_mask, core_radius)
    if not core_mask.any():
        return core_mask
    if crack_mask is not None and crack_mask.any():
        core_mask = select_seeded_components(core_mask, ~crack_mask)
        damage_mask = damage_mask & (~crack_mask | dilate_disk(core_mask, core_radius))
    crack_radius = min(_CRACK_RADIUS + margin, core_radius)
    wide_mask = select_seeded_components(~dilate_disk(~damage_mask, crack_radius), core_mask)
    near_mask = damage_mask & dilate_disk(wide_mask, crack_radius + max(_CORNER_REACH, crack_radius // 2))
    return select_seeded_components(near_mask, wide_mask)  # without the specks beside it
