"""Takes a painting's transparent parts as its losses."""

import logging

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Message, Option
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.morphology import select_seeded_components

_MAX_SAMPLE_COUNT = 10**6

log = logging.getLogger(__name__)


def find_transparent_pixels(painting: ImageData) -> np.ndarray | None:
    """Return a boolean (H, W) mask, True where alpha is under half, or None if there is no such pixel."""
    alpha = painting.alpha
    if alpha is None:
        return None
    transparent_mask = alpha < alpha.max() / 2
    return transparent_mask if transparent_mask.any() else None


def require_transparent_pixels(painting: ImageData) -> np.ndarray:
    """Return the boolean (H, W) hole mask of a painting that has no separate mask, with the holes' soft edges."""
    alpha, core_mask = painting.alpha, find_transparent_pixels(painting)
    if alpha is None or core_mask is None:
        channel_hint = (", or name a saved selection with ", Option("channel")) if painting.extras else ()
        raise InputError(
            f"The {painting.name} has no transparent parts to take as the loss.",
            hint=("Give a mask or ", Option("detect", True), *channel_hint, "."),
            code="mask_missing",
            parameter="mask",
        )
    other_values = alpha[~core_mask]
    levels, counts = np.unique(other_values[:: len(other_values) // _MAX_SAMPLE_COUNT + 1], return_counts=True)
    intact_alpha = levels[counts.argmax()]  # not the maximum, or a translucent layer would be one hole
    hole_mask = alpha < intact_alpha
    if np.count_nonzero(hole_mask) > np.count_nonzero(core_mask):
        hole_mask = select_seeded_components(hole_mask, core_mask)
    log.info(
        Message(
            f"Taking the transparent {hole_mask.mean():.1%} of the {painting.name} as the loss.",
            code="transparency_taken",
        )
    )
    return hole_mask
