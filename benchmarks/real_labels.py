"""Scores against the sparse labels of DATA/real, in which each connected component is one feature."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from dipst_tf.training.detector.head_data import CRACK_LINE, LOSS_INTERIOR, PAINTED_FEATURE, PLAIN_PAINT


def average_features(values: np.ndarray, feature_mask: np.ndarray) -> np.ndarray:
    """Return the mean of `values` (H, W) over each connected component of `feature_mask` (H, W)."""
    ids, count = ndimage.label(feature_mask, np.ones((3, 3)))
    return np.array(ndimage.mean(values, ids, range(1, count + 1)) if count else [])


def score_detection(found_mask: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, list[float]]]:
    """Yield each score's name, and its values for one picture: one for each feature, or one for the picture."""
    near_mask = ndimage.binary_dilation(found_mask, np.ones((3, 3)))
    yield "Painted features marked", list(average_features(found_mask, labels == PAINTED_FEATURE) > 0.25)
    yield "Intact paint marked", [found_mask[labels == PLAIN_PAINT].mean()] if PLAIN_PAINT in labels else []
    yield "Losses found", list(average_features(found_mask, labels == LOSS_INTERIOR) > 0.5)
    yield "Their area found", [found_mask[labels == LOSS_INTERIOR].mean()] if LOSS_INTERIOR in labels else []
    yield "Cracks found", list(average_features(near_mask, labels == CRACK_LINE) > 0.5)


def compute_detail_power(rgb: np.ndarray) -> np.ndarray:
    """Return the square (H, W) of the grey image of `rgb` (H, W, 3) less its Gaussian blur of sigma 2."""
    grey = rgb.mean(axis=-1)
    return np.square(grey - ndimage.gaussian_filter(grey, 2))
