"""Finds the holes whose damage the guide shows too, as an infrared image taken today does.

Paint runs on across a hole's boundary, so steps there have random signs. Damage has the hole's own outline, so the
guide steps in one direction all along it.
"""

import cv2
import numpy as np

from dipst_tf.imaging.filters import (
    average_channels,
    blur,
    blur_masked,
    compute_distance_to,
    dilate_square,
    inpaint_harmonic,
)

_BAND_WIDTH = 14  # pixels inside a hole that are tested, since a mask is wider than its damage
_MIN_RELATIVE_DEPTH = 0.4  # of the depth nearby
_WINDOW_SIGMA = 40  # pixels
_MIN_STEP = 0.01  # on [0, 1]
_MIN_Z_SCORE = 1.6
_MAX_THRESHOLD = 0.75
_RIM_WIDTH = 2  # pixels


def find_damage_in_guide(guide: np.ndarray, guide_valid_mask: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Return a boolean (H, W) mask, True in and beside the holes that are damaged in the guide.

    `guide` is float (H, W, C), registered to the painting. Both masks are boolean (H, W).
    """
    depth = compute_distance_to(~hole_mask)
    nearby_depth = cv2.dilate(np.minimum(depth, _BAND_WIDTH), np.ones((2 * _BAND_WIDTH + 1,) * 2, np.uint8))
    band_mask = (
        hole_mask & guide_valid_mask & (depth >= _MIN_RELATIVE_DEPTH * nearby_depth) & (depth <= _BAND_WIDTH)
    )
    intact_mask = guide_valid_mask & ~dilate_square(hole_mask, 1)
    if not band_mask.any() or not intact_mask.any():
        return np.zeros_like(hole_mask)
    grey = average_channels(guide)
    steps = blur(grey, 0.7) - inpaint_harmonic(blur_masked(grey, intact_mask, 2), ~intact_mask)
    noise = blur_masked(abs(grey - blur_masked(grey, intact_mask, 4)), intact_mask, _WINDOW_SIGMA)
    votes = np.tanh(steps / (noise + _MIN_STEP))
    # Within a window and not over a whole hole, since dark cracks may run into a pale loss.
    count, hole_ids = cv2.connectedComponents(hole_mask.view(np.uint8))
    hole_ids = np.asarray(hole_ids, np.int32)
    consistency = abs(blur_masked(votes, band_mask, _WINDOW_SIGMA))[..., 0]
    # Steps are correlated over about a hole's depth, so the few in a window may agree by chance.
    sample_density = blur((band_mask / np.square(nearby_depth + 1))[..., None], _WINDOW_SIGMA)[..., 0]
    sample_counts = 2 * np.pi * _WINDOW_SIGMA**2 * sample_density[band_mask]
    thresholds = np.minimum(_MIN_Z_SCORE / np.sqrt(sample_counts), _MAX_THRESHOLD)
    margins = np.bincount(hole_ids[band_mask], consistency[band_mask] - thresholds, count)
    return dilate_square((margins > 0)[hole_ids], _RIM_WIDTH)
