"""Hysteresis thresholding of the detector's probabilities.

A false positive destroys paint, so it is conservative.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.detection.inference import quantize_probability
from dipst_tf.imaging.filters import apply_ramp, blur
from dipst_tf.imaging.morphology import select_seeded_components
from dipst_tf.masks.labels import CRACKS, LOSSES


class _Thresholds(NamedTuple):
    low_logit: float
    """A component extends down to this logit."""
    isolated_high_logit: float
    clustered_high_logit: float
    """The logits that make a pixel a seed: in otherwise intact paint, and amid clear damage."""
    min_seed_count: int
    """The number of seeds that a component needs."""


_THRESHOLDS = {CRACKS: _Thresholds(-1.0, 1.7, -0.3, 6), LOSSES: _Thresholds(0.0, 4.0, 1.5, 3)}
_CLEAR_DAMAGE_LOGIT = 2.0
_DENSITY_RANGE = (2e-4, 3e-3)  # of clear damage nearby, over which the high threshold falls
_CELL_SIZE = 32  # pixels
_DENSITY_SIGMA = 5  # cells
_SENSITIVITY_SPAN = 6  # logits between sensitivities 0 and 1


def compute_logit_bias(sensitivity: float) -> float:
    """Return what a `sensitivity` from 0 to 1 adds to every logit."""
    return (sensitivity - 0.5) * _SENSITIVITY_SPAN


def threshold_probabilities(probabilities: np.ndarray, sensitivity: float) -> np.ndarray:
    """Map uint8 `probabilities` (2, H, W) of cracks and losses to a uint8 (H, W) label map."""
    label_map = np.zeros(probabilities.shape[1:], np.uint8)
    for probability, (label, thresholds) in zip(probabilities, _THRESHOLDS.items(), strict=True):
        seeds = (
            thresholds.isolated_high_logit
            + (thresholds.clustered_high_logit - thresholds.isolated_high_logit)
            * _estimate_damage_density(probability)
            - compute_logit_bias(sensitivity)
        )
        seeds = probability >= cv2.resize(quantize_probability(seeds), probability.shape[::-1])
        low_logit = thresholds.low_logit - compute_logit_bias(sensitivity) / 2
        candidate_mask = probability >= quantize_probability(np.array(low_logit))
        label_map[select_seeded_components(candidate_mask, seeds, thresholds.min_seed_count)] = label
    return label_map


def _estimate_damage_density(probability: np.ndarray) -> np.ndarray:
    """Return the nearby damage density of each cell of `probability` (H, W), on [0, 1]. An isolated mark is more
    often paint.
    """
    clear_mask = (probability >= quantize_probability(np.array(_CLEAR_DAMAGE_LOGIT))).view(np.uint8)
    rows, columns = (np.arange(0, size, _CELL_SIZE) for size in probability.shape)
    counts = np.add.reduceat(
        [clear_mask[top : top + _CELL_SIZE].sum(axis=0, dtype=np.float32) for top in rows], columns, 1
    )
    return apply_ramp(np.log(blur(counts / _CELL_SIZE**2, _DENSITY_SIGMA) + 1e-9), *np.log(_DENSITY_RANGE))
