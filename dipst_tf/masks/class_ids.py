"""Tells a mask that holds class numbers from one that holds tones."""

import numpy as np

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.imaging.regions import Box
from dipst_tf.masks import binarization

MAX_SMALL_ID = 64
MAX_SAMPLE_ROWS = 1500
_MAX_PARTS_PER_ID = 1.5
_MAX_TOP_ID_RATIO = 10  # of the mean area of an id; a soft mask has a plateau at its highest value


def restore_stored_ids(mask_image: ImageData) -> np.ndarray | None:
    """Return the stored values (H, W, 1) of a min-is-white file if they are ids, which no viewer shows."""
    pixels = mask_image.pixels[..., :1]
    if not mask_image.metadata.is_min_white or pixels.dtype.kind == "f":
        return None
    full_scale = get_full_scale(pixels)
    max_id = max(MAX_SMALL_ID, binarization.MIN_CONTRAST * full_scale)
    return full_scale - pixels if full_scale - int(pixels.min()) <= max_id else None


def has_small_ids(colours: np.ndarray) -> bool:
    """Return whether `colours` (H, W, C) are class numbers and not tones."""
    return bool(1 < colours.max() <= MAX_SMALL_ID and has_label_ids(colours))


def has_label_ids(colours: np.ndarray) -> bool:
    """Return whether `colours` (H, W, C) are grey integers in constant runs, unlike those of a dark photograph."""
    sample = colours[:: len(colours) // MAX_SAMPLE_ROWS + 1]
    ids = np.rint(sample[..., 0]) if sample.dtype.kind == "f" else sample[..., 0]
    if any((channel != ids).any() for channel in np.moveaxis(sample, 2, 0)):
        return False
    return bool(np.count_nonzero(ids[:, 1:] == ids[:, :-1]) > 0.7 * ids[:, 1:].size)


def has_offset_ids(colours: np.ndarray, min_contrast: float) -> bool:
    """Return whether `colours` (H, W, C), all over 1, are exact class numbers that lie close together.

    Two high values closer than `min_contrast` are one tone.
    """
    lowest, highest = colours.min(), colours.max()
    is_small = highest <= MAX_SMALL_ID
    if not 0 < highest - lowest < (MAX_SMALL_ID if is_small else min_contrast) or not has_label_ids(colours):
        return False
    ids = colours[..., 0]
    if not is_small and not ((ids > lowest) & (ids < highest)).any():
        return False
    return bool(binarization.has_hard_edges(crop_sample(ids != ids[0, 0], ids).astype(np.float32), np, 0))


def has_instance_ids(colours: np.ndarray, intensity: np.ndarray) -> bool:
    """Return whether grey `colours` (H, W, C) number their losses: most values up to the maximum are in use."""
    if intensity.min() != 0 or not has_label_ids(colours):
        return False
    return len(np.unique(intensity[intensity > 0])) > intensity.max() / 2


def has_adjacent_instance_ids(colours: np.ndarray, intensity: np.ndarray, sample: np.ndarray) -> bool:
    """Like `has_instance_ids`, for ids that touch and so resemble a soft edge. `sample` is a crop of `intensity`.

    Each id is one connected area, whereas each level of a soft edge is scattered along it.
    """
    highest = intensity.max()
    if (
        highest <= 1
        or np.count_nonzero(intensity == highest) > _MAX_TOP_ID_RATIO * np.count_nonzero(intensity) / highest
    ):
        return False
    if not has_instance_ids(colours, intensity):
        return False
    from skimage.measure import label

    part_count = label(sample.astype(np.int32), return_num=True)[1]
    return part_count <= _MAX_PARTS_PER_ID * len(np.unique(sample))


def has_ids_near_extremes(intensity: np.ndarray, tolerance: float) -> bool:
    """Return whether values of `intensity` (H, W) within `tolerance` of black or white are classes, not noise.

    Rounding noise is scattered, and lies near both extremes.
    """
    lowest, highest = intensity.min(), intensity.max()
    near_mask = (intensity > lowest) & (intensity <= lowest + tolerance)
    dark_count = np.count_nonzero(near_mask)
    near_mask |= (intensity < highest) & (intensity >= highest - tolerance)
    count = np.count_nonzero(near_mask)
    if not 0 < count < max(np.count_nonzero(intensity == extreme) for extreme in (lowest, highest)):
        return False
    sample = crop_sample(near_mask, near_mask)
    run_count = np.count_nonzero(sample[:, 1:] & sample[:, :-1]) + np.count_nonzero(sample[1:] & sample[:-1])
    return bool(dark_count in (0, count) or run_count > 0.9 * np.count_nonzero(sample))


def crop_sample(target_mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Crop `values` (H, W, ...) around the first True pixel of `target_mask`."""
    y, x = np.unravel_index(target_mask.argmax(), target_mask.shape)
    return values[
        Box(int(y), int(x), int(y), int(x)).expand(MAX_SAMPLE_ROWS, Box(0, 0, *target_mask.shape)).slices
    ]
