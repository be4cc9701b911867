"""Separates the classes of damage in a mask."""

import numpy as np
import scipy

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale, to_uint8
from dipst_tf.imaging.regions import Box, find_bounding_box
from dipst_tf.masks import binarization
from dipst_tf.masks.labels import FIRST_CLASS, LabelMap
from dipst_tf.masks.polarity import get_colour_channels

_MAX_CLASS_COUNT = 8
_MIN_COLOUR_DISTANCE = 60  # levels of 255
_MIN_CLASS_FRACTION = 0.01  # of the marked pixels
_MAX_SAMPLE_COUNT = 200_000


def split_classes(mask_image: ImageData, marked_mask: np.ndarray) -> LabelMap:
    """Label the True pixels of `marked_mask` (H, W) by their class in another tool's mask, if it has several."""
    values = get_colour_channels(mask_image)[marked_mask]
    colours = _find_class_colours(mask_image, values, marked_mask)
    if len(colours) <= 1:
        return LabelMap.from_mask(marked_mask)
    chunks = np.array_split(values, 1 + len(values) // _MAX_SAMPLE_COUNT)
    nearest_indices = [abs(chunk[:, None] - colours).sum(axis=-1).argmin(axis=1) for chunk in chunks]
    labels = np.zeros(marked_mask.shape, np.uint8)
    labels[marked_mask] = FIRST_CLASS + np.concatenate(nearest_indices)
    return LabelMap(labels, tuple(_format_class_name(colour, mask_image) for colour in colours))


def _find_class_colours(mask_image: ImageData, values: np.ndarray, marked_mask: np.ndarray) -> np.ndarray:
    """Return the class colours (K, C) among `values` (N, C).

    In a soft or noisy mask they must cover areas and differ clearly.
    """
    if not len(values):
        return values
    changes = values[np.append(True, (values[1:] != values[:-1]).any(axis=1))]
    colours = np.unique(changes[:: len(changes) // _MAX_SAMPLE_COUNT + 1], axis=0)
    if len(colours) == 1:
        return colours
    if len(colours) <= _MAX_CLASS_COUNT and (values.shape[1] > 1 or _has_hard_edges(mask_image, marked_mask)):
        return colours.astype(np.float32)
    if values.shape[1] == 1:  # shades of grey, or a number for each loss
        return colours[:1]
    interior_colours = get_colour_channels(mask_image)[scipy.ndimage.binary_erosion(marked_mask, iterations=2)]
    sample_step = len(interior_colours) // 20_000 + 1
    remaining = interior_colours[::sample_step].astype(np.float32) * (255 / get_full_scale(values))
    class_colours: list[np.ndarray] = []
    min_count = max(_MIN_CLASS_FRACTION * len(remaining), 4)
    while len(remaining) >= min_count and len(class_colours) < _MAX_CLASS_COUNT:
        cells, counts = np.unique(remaining // 32, axis=0, return_counts=True)
        colour = np.median(remaining[(remaining // 32 == cells[counts.argmax()]).all(axis=1)], axis=0)
        is_similar = abs(remaining - colour).max(axis=1) < _MIN_COLOUR_DISTANCE
        class_colours += [colour] * int(is_similar.sum() >= min_count)
        remaining = remaining[~is_similar]
    return np.reshape(class_colours, (-1, 3)) * (get_full_scale(values) / 255)


def _has_hard_edges(mask_image: ImageData, marked_mask: np.ndarray) -> bool:
    """Apply `has_hard_edges` to the part of the mask around the True pixels of `marked_mask` (H, W)."""
    intensity = get_colour_channels(mask_image)[
        find_bounding_box(marked_mask).expand(2, Box(0, 0, *marked_mask.shape)).slices
    ][:3000, :3000, 0]
    return bool(binarization.has_hard_edges(intensity.astype(np.float32), np, 0))


def _format_class_name(colour: np.ndarray, mask_image: ImageData) -> str:
    """Name the class of `colour`, (1,) or (3,), by its palette index, grey value or hex code."""
    if (palette := mask_image.metadata.palette) is not None:
        return f"class {abs(palette - colour).sum(axis=1).argmin()}"
    if np.ptp(colour) == 0:
        return f"class {colour[0]:g}"
    return "class #" + bytes(to_uint8(colour / get_full_scale(mask_image.pixels))).hex()
