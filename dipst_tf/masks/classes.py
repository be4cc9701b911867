"""Separates the classes of damage in a mask."""

import numpy as np

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.morphology import dilate_square, erode_square
from dipst_tf.imaging.pixels import get_full_scale, to_uint8
from dipst_tf.imaging.regions import Box, find_bounding_box
from dipst_tf.masks import binarization
from dipst_tf.masks.class_ids import crop_sample
from dipst_tf.masks.labels import FIRST_CLASS, LabelMap
from dipst_tf.masks.polarity import get_colour_channels

_MAX_CLASS_COUNT = 8
_MIN_COLOUR_DISTANCE = 60  # levels of 255
_MIN_CLASS_FRACTION = 0.01  # of the marked pixels
_MAX_PLATEAU_RANGE = 40  # levels of 255
_PLATEAU_WINDOW_SIZE = 5  # pixels
_EDGE_WINDOW_SIZE = 21  # pixels
_MAX_GRADUAL_FRACTION = 0.1  # of the steps between neighbours
_MAX_SAMPLE_COUNT = 200_000


def split_classes(mask_image: ImageData, marked_mask: np.ndarray) -> LabelMap:
    """Label the True pixels of `marked_mask` (H, W) by their class in another tool's mask, if it has several."""
    values = gather_colours(mask_image, marked_mask)
    colours, plateau_mask = _find_exact_colours(mask_image, values, marked_mask), None
    if colours is None:
        plateau_mask = _find_plateaus(mask_image, marked_mask)
        colours = _cluster_colours(gather_colours(mask_image, plateau_mask))
    if len(colours) <= 1:
        return LabelMap.from_mask(marked_mask)
    chunks = np.array_split(values, 1 + len(values) // _MAX_SAMPLE_COUNT)
    nearest_indices = [abs(chunk[:, None] - colours).sum(axis=-1).argmin(axis=1) for chunk in chunks]
    labels = np.zeros(marked_mask.shape, np.uint8)
    labels[marked_mask] = FIRST_CLASS + np.concatenate(nearest_indices)
    if plateau_mask is not None:
        _relabel_soft_edges(labels, plateau_mask)
    return LabelMap(labels, tuple(_format_class_name(colour, mask_image) for colour in colours))


def gather_colours(mask_image: ImageData, selected_mask: np.ndarray) -> np.ndarray:
    """Return the grey or RGB values (N, C) at the True pixels of `selected_mask` (H, W)."""
    # NumPy indexes a plane several times as fast as it does pixels of several channels.
    planes = np.moveaxis(get_colour_channels(mask_image), 2, 0)
    return np.stack([plane[selected_mask] for plane in planes], axis=1)


def _find_exact_colours(mask_image: ImageData, values: np.ndarray, marked_mask: np.ndarray) -> np.ndarray | None:
    """Return the class colours (K, C) among `values` (N, C), or None for a colour mask that is soft or noisy."""
    if not len(values):
        return values
    changes = values[np.append(True, (values[1:] != values[:-1]).any(axis=1))]
    colours = np.unique(changes[:: len(changes) // _MAX_SAMPLE_COUNT + 1], axis=0)
    if len(colours) == 1:
        return colours
    if len(colours) <= _MAX_CLASS_COUNT and _has_hard_edges(mask_image, marked_mask):
        return colours.astype(np.float32)
    if values.shape[1] == 1:  # shades of grey, or a number for each loss
        return colours[:1]
    return None


def _cluster_colours(values: np.ndarray) -> np.ndarray:
    """Return the colours (K, 3) among `values` (N, 3) that are common and differ clearly."""
    remaining = values[:: len(values) // 20_000 + 1].astype(np.float32) * (255 / get_full_scale(values))
    class_colours: list[np.ndarray] = []
    min_count = max(_MIN_CLASS_FRACTION * len(remaining), 4)
    while len(remaining) >= min_count and len(class_colours) < _MAX_CLASS_COUNT:
        cells, counts = np.unique(remaining // 32, axis=0, return_counts=True)
        colour = np.median(remaining[(remaining // 32 == cells[counts.argmax()]).all(axis=1)], axis=0)
        is_similar = abs(remaining - colour).max(axis=1) < _MIN_COLOUR_DISTANCE
        class_colours += [colour] * int(is_similar.sum() >= min_count)
        remaining = remaining[~is_similar]
    return np.reshape(class_colours, (-1, 3)) * (get_full_scale(values) / 255)


def _find_plateaus(mask_image: ImageData, marked_mask: np.ndarray) -> np.ndarray:
    """Return the part of `marked_mask` (H, W) whose colour is no blend with the background or another class."""
    colours = get_colour_channels(mask_image)
    plateau_mask = erode_square(marked_mask, _PLATEAU_WINDOW_SIZE)
    for channel in np.moveaxis(colours, 2, 0):
        values = np.ascontiguousarray(channel, None if channel.dtype in (np.uint8, np.uint16) else np.float32)
        local_range = dilate_square(values, _PLATEAU_WINDOW_SIZE)
        local_range -= erode_square(values, _PLATEAU_WINDOW_SIZE)
        plateau_mask &= local_range <= _MAX_PLATEAU_RANGE * get_full_scale(colours) / 255
    return plateau_mask


def _relabel_soft_edges(labels: np.ndarray, plateau_mask: np.ndarray) -> None:
    """Give each marked pixel of `labels` (H, W) the class of the plateaus near it, if they have only one.

    The soft edge of a bright class may have the colour of a darker class.
    """
    highest = dilate_square(labels * plateau_mask, _EDGE_WINDOW_SIZE)
    is_unique = highest == erode_square(np.where(plateau_mask, labels, np.uint8(255)), _EDGE_WINDOW_SIZE)
    is_unique &= labels > 0
    np.copyto(labels, highest, where=is_unique)


def _has_hard_edges(mask_image: ImageData, marked_mask: np.ndarray) -> bool:
    """Return whether the mask changes in single steps around the True pixels of `marked_mask` (H, W)."""
    if mask_image.colour_count > 1:  # its background may have any colour, so only the steps are judged
        sample = crop_sample(marked_mask, get_colour_channels(mask_image))[::4]
        steps = np.sign(np.diff(sample.astype(np.float32), axis=1))
        gradual_count = np.count_nonzero(steps[:, 1:] * steps[:, :-1] > 0)
        return bool(gradual_count <= _MAX_GRADUAL_FRACTION * np.count_nonzero(steps))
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
