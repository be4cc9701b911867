"""Reads a guide, and separates its content from its mount and blank areas."""

from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.imaging.colour import detect_encoding
from dipst_tf.imaging.filters import average_channels, inpaint_harmonic
from dipst_tf.imaging.image_data import ImageData, check_range
from dipst_tf.imaging.morphology import select_seeded_components
from dipst_tf.masks.transparency import find_transparent_pixels

_MIN_COLOUR_RESIDUAL = 0.012  # of colour that lightness does not predict; less is a tint or a stain
_MAX_BLANK_RANGE = 0.6 / 255  # on [0, 1]
_MIN_BLANK_SIZE = 15  # pixels
_MOUNT_TOLERANCE = 0.035  # on [0, 1]


class Guide(NamedTuple):
    values: np.ndarray
    """Float (H, W, 1), or (H, W, 3) for a guide in colour."""
    valid_mask: np.ndarray
    """Boolean (H, W), True where it shows the work."""
    is_drawing: bool
    """True for dark lines on white, which give contours but no intensities."""


def read_guide(image: ImageData) -> Guide:
    """Classify `image` as a line drawing, a monochrome or a colour guide, and find its valid pixels."""
    check_range(image)
    rgb = detect_encoding(image).to_rgb(image.pixels)
    valid_mask = np.ones(rgb.shape[:2], bool)
    if (transparent_mask := find_transparent_pixels(image)) is not None:
        valid_mask = ~transparent_mask
        rgb = inpaint_harmonic(
            rgb, transparent_mask
        )  # the stored colours there are arbitrary, and filters read them
    grey = average_channels(rgb)
    small = cv2.resize(rgb, (128, 128), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    powers = np.vander(small.mean(axis=1), 4)
    is_colour = (small - powers @ np.linalg.lstsq(powers, small)[0]).std() > _MIN_COLOUR_RESIDUAL
    if (grey > 0.9).mean() > 0.55 and _is_line_drawing(grey[..., 0]) and not is_colour:
        return Guide(grey, valid_mask, True)
    return Guide(rgb if is_colour else grey, valid_mask & ~_find_blank_areas(grey[..., 0]), False)


def _is_line_drawing(grey: np.ndarray) -> bool:
    """Return whether the non-white pixels of float `grey` (H, W) are nearly all thin strokes."""
    size = max(9, max(grey.shape) // 80)
    return bool((cv2.dilate(grey, np.ones((size, size), np.uint8)) > 0.85).mean() > 0.95)


def _find_blank_areas(grey: np.ndarray) -> np.ndarray:
    """Return a mask, True at the blank areas and any plain mount of float `grey` (H, W), with their edges."""
    square = np.ones((_MIN_BLANK_SIZE,) * 2, np.uint8)
    flat_mask = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square) < _MAX_BLANK_RANGE
    blank_mask = cv2.dilate(flat_mask.view(np.uint8), square)
    smooth = cv2.GaussianBlur(grey, (0, 0), 1.5)
    border_mask = np.pad(np.zeros(np.maximum(np.subtract(grey.shape, 2), 0), bool), 1, constant_values=True)[
        : len(grey), : grey.shape[1]
    ]
    mount_mask = abs(smooth - np.median(smooth[border_mask])) < _MOUNT_TOLERANCE
    if mount_mask[border_mask].mean() > 0.9:
        # The print is convex, so pale paint that touches a pale mount stays.
        content_mask = cv2.morphologyEx(
            (~select_seeded_components(mount_mask, border_mask)).view(np.uint8), cv2.MORPH_OPEN, square
        )
        if content_mask.any():
            blank_mask[
                cv2.fillConvexPoly(np.zeros_like(content_mask), cv2.convexHull(cv2.findNonZero(content_mask)), 1)
                == 0
            ] = 1
    return cv2.dilate(blank_mask, np.ones((9, 9), np.uint8)) > 0
