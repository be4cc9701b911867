"""Photographs of real craquelure, labelled by a ridge filter."""

from typing import NamedTuple

import cv2
import numpy as np
from skimage.filters import apply_hysteresis_threshold
from skimage.morphology import skeletonize

from dipst_tf.training.detector.sampler import RandomSampler, blur

_RIDGE_SIGMA = 2.5  # pixels, along the line
_MIN_COMPONENT_AREA = 14  # pixels


class Photograph(NamedTuple):
    rgb: np.ndarray
    cracks: np.ndarray
    """Float (H, W): 1 on a certain crack, 0 on certain paint, and 0.5 where uncertain."""
    detail: np.ndarray
    """The photograph divided by its median-filtered colours."""


def label_photograph(rgb: np.ndarray, main_lines: np.ndarray) -> Photograph:
    """Label the cracks of float `rgb` (H, W, 3).

    `main_lines` (H, W) is True on the clearest, which give their colour.
    """
    paint = cv2.medianBlur(np.rint(rgb * 255).astype(np.uint8), 9).astype(np.float32) / 255
    typical = (rgb - paint)[main_lines].mean(axis=0)
    crack_score = (rgb - paint) @ (typical / np.square(typical).sum())
    ridges = _apply_ridge_filters(crack_score)
    ridges /= np.median(ridges[main_lines])
    noise = 1.48 * np.median(abs(ridges - np.median(ridges)))
    low = max(0.22, np.median(ridges) + 1.8 * noise)
    lines = skeletonize(apply_hysteresis_threshold(ridges, low, 1.6 * low)) | main_lines
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(lines.astype(np.uint8))
    lines &= stats[pieces, cv2.CC_STAT_AREA] >= _MIN_COMPONENT_AREA

    def dilate_mask(mask: np.ndarray) -> np.ndarray:
        return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0

    certain_mask = lines | (dilate_mask(lines) & (blur(crack_score, 0.6) > 1.3 * low))
    uncertain_mask = dilate_mask(lines) | (ridges > 0.8 * low)
    return Photograph(
        rgb, np.where(certain_mask, 1, uncertain_mask / 2).astype(np.float32), (rgb + 0.08) / (paint + 0.08)
    )


def _apply_ridge_filters(crack_score: np.ndarray) -> np.ndarray:
    """Return the maximum response (H, W) of `crack_score` (H, W) to a short line of any direction."""
    y, x = np.mgrid[-7:8, -7:8]
    responses = []
    for angle in np.arange(12) * np.pi / 12:
        along = x * np.cos(angle) + y * np.sin(angle)
        aside = y * np.cos(angle) - x * np.sin(angle)
        kernel = (1 - aside**2 / 1.4) * np.exp(-(aside**2) / 2.8 - along**2 / (2 * _RIDGE_SIGMA**2))
        responses.append(cv2.filter2D(crack_score, -1, (kernel - kernel.mean()).astype(np.float32)))
    return np.max(responses, axis=0)


def sample_photograph_crop(photograph: Photograph, sampler: RandomSampler) -> Photograph:
    affine = sampler.sample_affine(
        photograph.cracks.shape, sampler.log_uniform(0.8, 1.6), rotate=sampler.bernoulli(0.5)
    )
    return Photograph(
        sampler.warp_image(photograph.rgb, affine, cv2.INTER_CUBIC),
        sampler.warp_image(photograph.cracks, affine),
        sampler.warp_image(photograph.detail, affine, cv2.INTER_CUBIC),
    )
