"""Separates a mask's foreground from its background, however it was drawn and saved."""

from typing import NamedTuple

import numpy as np
import scipy

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.regions import Box
from dipst_tf.masks import binarization

_MODE_TOLERANCE = 1 / 24  # fraction of the contrast
_MAX_OUTLIER_FRACTION = 0.3  # of pixels off both modes: under 0.1 in real masks, over 0.3 in paintings
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_MAX_SAMPLE_COUNT = 10**6
_MAX_SAMPLE_ROWS = 1500
_MAX_LABEL_ID = 64
_MAX_NOISELESS_LEVEL_COUNT = 8  # JPEG noise gives more distinct values
_ROUNDING_TOLERANCE = 0.02  # fraction of the contrast
_MIN_CLASS_CONTRAST = 0.2  # fraction of the highest contrast
_MIN_BACKGROUND_FRACTION = 0.2  # black that covers less may be a class
_MIN_SAME_SIDE_COSINE = 0.8  # between the offsets of two classes from the background's colour
_MIN_CLASS_SIZE = 5  # pixels
_EDGE_WINDOW_SIZE = 21  # pixels


class Binarization(NamedTuple):
    white_mask: np.ndarray
    """Boolean (H, W), True at the lighter part."""
    is_white_marked: bool = False
    """Whether the mask itself shows that this is the marked part."""
    is_layer: bool = False
    has_polarity: bool = True
    """False if no tone marks, so that the painting's other masks cannot be read in the same one."""


def binarize_mask(mask_image: ImageData, holes: str | None, default_holes: str | None = None) -> Binarization:
    """Split a mask into a lighter and a darker part.

    `holes` is the polarity that the user gave, and `default_holes` that of the painting's other mask.
    """
    colours = get_colour_channels(mask_image)
    if (alpha := mask_image.alpha) is not None:
        opaque_mask = alpha > alpha.max() / 2
        min_contrast = _compute_min_contrast(colours)
        if binarization.is_stroke_layer(_compute_intensity(colours, min_contrast), opaque_mask, min_contrast, np):
            return Binarization(opaque_mask, is_layer=True, has_polarity=False)
    if not holes and (background := _find_intermediate_background(colours)) is not None:
        distance = _compute_colour_distance(colours, background)
        marked_mask = _binarize_colours(distance[..., None], "white", mask_image.name).white_mask
        return Binarization(marked_mask, is_white_marked=True, has_polarity=False)
    if colours.min() == 1 and _has_small_ids(colours):  # ids that start from 1
        colours = colours - 1
    return _binarize_colours(colours, holes or default_holes, mask_image.name)


def _find_intermediate_background(colours: np.ndarray) -> np.ndarray | None:
    """Return the dominant colour (C,) of `colours` (H, W, C), if no threshold separates it from the classes."""
    sample = colours[:: colours[..., 0].size // _MAX_SAMPLE_COUNT + 1].reshape(-1, colours.shape[2])
    background = np.median(sample, axis=0).astype(np.float32)
    max_value = float(colours.max())
    tolerance = 0 if _has_small_ids(colours) else _MODE_TOLERANCE * max_value
    if background.max() <= tolerance or background.min() >= max_value - tolerance:
        return None
    is_background = abs(sample - background).max(axis=1) <= tolerance
    if is_background.mean() <= 0.5 or np.mean(sample.max(axis=1) <= tolerance) >= _MIN_BACKGROUND_FRACTION:
        return None
    distance = _compute_colour_distance(colours, background)
    offsets = colours[distance > _MIN_CLASS_CONTRAST * distance.max()] - background
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    if not len(directions) or (directions @ directions[0]).min() > _MIN_SAME_SIDE_COSINE:
        return None
    return background


def _compute_colour_distance(colours: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return each pixel's largest difference from `reference` (C,), as (H, W) in the dtype of `colours`."""
    return np.stack([abs(row - reference).max(axis=-1).astype(colours.dtype) for row in colours])


def _compute_min_contrast(colours: np.ndarray) -> float:
    """Return the smallest difference within `colours` (H, W, C) that is more than noise."""
    max_value = colours.max()
    return binarization.MIN_CONTRAST * next((top for top in (1, 255) if max_value <= top), max_value)


def _has_small_ids(colours: np.ndarray) -> bool:
    """Return whether `colours` (H, W, C) are class numbers and not tones."""
    return bool(1 < colours.max() <= _MAX_LABEL_ID and _has_label_ids(colours))


def _binarize_colours(colours: np.ndarray, holes: str | None, name: str) -> Binarization:
    """Binarise `colours` (H, W, C), whose background is their darkest or their lightest value."""
    max_value = colours.max()
    min_contrast = _compute_min_contrast(colours)
    intensity = _compute_intensity(colours, min_contrast)
    min_intensity = float(intensity.min())
    contrast = float(intensity.max()) - float(intensity.min())
    if min_intensity == 0 and _has_small_ids(colours):
        return _binarize_ids(intensity, holes)
    if not contrast >= min_contrast:
        raise InputError(f"The {name} has only one tone. It must mark both lost and intact paint.")
    white_mask = intensity > min_intensity + contrast / 2
    intermediate_mask = (intensity > min_intensity) & (intensity < intensity.max())
    if not intermediate_mask.any():
        return Binarization(white_mask)
    sample = _crop_sample(intermediate_mask, intensity).astype(np.float32)
    is_noiseless = max_value > 255 or len(np.unique(sample)) <= _MAX_NOISELESS_LEVEL_COUNT
    if binarization.has_hard_edges(sample, np, 0 if is_noiseless else binarization.MIN_CONTRAST):
        return _binarize_labels(colours, intensity, holes)
    if _is_photographic(intensity, min_intensity + contrast / 2, contrast) and not _is_flat(intensity):
        raise InputError(f"The {name} looks like an image, not two tones. The mask comes after it.")
    if holes == "black" or (not holes and np.count_nonzero(white_mask) > white_mask.size / 2):
        return Binarization(~_add_faint_classes(~white_mask, colours.max(axis=(0, 1)) - colours))
    return Binarization(_add_faint_classes(white_mask, colours - colours.min(axis=(0, 1))))


def _binarize_ids(ids: np.ndarray, holes: str | None) -> Binarization:
    """Binarise class numbers `ids` (H, W). The background is 0, unless that is rare and the highest dominates."""
    highest_mask = ids == ids.max()
    has_several_classes = bool(((ids > 0) & ~highest_mask).any())
    is_zero_rare = np.count_nonzero(ids == 0) < _MIN_BACKGROUND_FRACTION * ids.size
    if not holes and is_zero_rare and highest_mask.mean() > 0.5:
        return Binarization(highest_mask)
    return Binarization(ids > 0, is_white_marked=has_several_classes)


def get_colour_channels(mask_image: ImageData) -> np.ndarray:
    """Return the mask's grey or RGB values (H, W, 1 or 3), with NaN as 0."""
    channels = (
        np.array(render_for_display(mask_image))
        if mask_image.colour_count == 4
        else mask_image.pixels[..., : mask_image.colour_count]
    )
    return np.nan_to_num(channels) if channels.dtype.kind == "f" else channels


def _has_label_ids(colours: np.ndarray) -> bool:
    """Return whether `colours` (H, W, C) are grey integers in constant runs, unlike those of a dark photograph."""
    sample = colours[:: len(colours) // _MAX_SAMPLE_ROWS + 1]
    return bool((sample == np.rint(sample[..., :1])).all() and (sample[:, 1:] == sample[:, :-1]).mean() > 0.7)


def _crop_sample(target_mask: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    """Crop `intensity` (H, W) around the first True pixel of `target_mask`."""
    y, x = np.unravel_index(target_mask.argmax(), target_mask.shape)
    return intensity[
        Box(int(y), int(x), int(y), int(x)).expand(_MAX_SAMPLE_ROWS, Box(0, 0, *intensity.shape)).slices
    ]


def _binarize_labels(colours: np.ndarray, intensity: np.ndarray, holes: str | None) -> Binarization:
    """Binarise a mask with several classes. The background is black, white, or the commoner of the two."""
    min_intensity, max_intensity = intensity.min(), intensity.max()
    # Small ids beside a 255 for "void", and not JPEG's stray 1 and 254.
    has_ids = (
        min_intensity == 0
        and (intensity == 1).any()
        and not (intensity == max_intensity - 1).any()
        and _has_label_ids(colours)
    )
    has_ids = has_ids and np.count_nonzero(intensity == max_intensity) < intensity.size / 3
    is_exact = has_ids or max_intensity > 255 or _has_instance_ids(colours, intensity)
    tolerance = 0 if is_exact else _ROUNDING_TOLERANCE * float(max_intensity - min_intensity)
    dark_mask = intensity <= min_intensity + tolerance
    light_mask = intensity >= max_intensity - tolerance
    coloured_on_black = (
        min_intensity == 0 and np.ptp(colours[np.unravel_index(intensity.argmax(), intensity.shape)]) > 0
    )
    is_black_common = np.count_nonzero(dark_mask) >= _MIN_BACKGROUND_FRACTION * dark_mask.size
    if holes == "white" or (not holes and is_black_common and (has_ids or coloured_on_black)):
        return Binarization(~dark_mask, is_white_marked=True)
    if holes == "black" or np.count_nonzero(light_mask) > np.count_nonzero(dark_mask):
        return Binarization(light_mask)
    return Binarization(~dark_mask)


def _has_instance_ids(colours: np.ndarray, intensity: np.ndarray) -> bool:
    """Return whether grey `colours` (H, W, C) number their losses: most values up to the maximum are in use."""
    if intensity.min() != 0 or not _has_label_ids(colours):
        return False
    return len(np.unique(intensity[intensity > 0])) > intensity.max() / 2


def _is_photographic(intensity: np.ndarray, threshold: float, contrast: float) -> bool:
    """Return whether much of `intensity` (H, W) is far from both modes, which `threshold` splits."""
    sample = intensity.ravel()[:: intensity.size // _MAX_SAMPLE_COUNT + 1]
    modes = [mode for mode in (sample[sample <= threshold], sample[sample > threshold]) if mode.size]
    outlier_count = sum((abs(mode - np.median(mode)) > _MODE_TOLERANCE * contrast).sum() for mode in modes)
    return outlier_count > _MAX_OUTLIER_FRACTION * sample.size


def _is_flat(intensity: np.ndarray) -> bool:
    """Return whether most horizontal neighbours in `intensity` (H, W) are equal."""
    sample = intensity[:: len(intensity) // _MAX_SAMPLE_ROWS + 1]
    return bool((sample[:, 1:] == sample[:, :-1]).mean() > 0.8)


def _add_faint_classes(marked_mask: np.ndarray, background_difference: np.ndarray) -> np.ndarray:
    """Add to `marked_mask` (H, W) the solid areas where `background_difference` (H, W, C) is moderate."""
    distance = background_difference.max(axis=-1)
    faint_mask = (distance > _MIN_CLASS_CONTRAST * distance.max()) & ~marked_mask
    if not faint_mask.any() or not (solid_mask := scipy.ndimage.minimum_filter(faint_mask, _MIN_CLASS_SIZE)).any():
        return marked_mask
    solid_mask &= distance > 0.8 * scipy.ndimage.maximum_filter(
        distance, _EDGE_WINDOW_SIZE
    )  # a local maximum is not part of a soft edge
    return (
        marked_mask | (distance > np.quantile(distance[solid_mask], 0.1) / 2) if solid_mask.any() else marked_mask
    )


def _compute_intensity(colours: np.ndarray, min_contrast: float) -> np.ndarray:
    """Return the luma (H, W) of `colours`, which JPEG keeps sharpest, or else the channel with the
    most contrast.
    """
    if colours.shape[2] == 1:
        return colours[..., 0]
    luma = np.empty(colours.shape[:2], colours.dtype)
    for row, values in enumerate(colours):  # row by row, since a scan in floats takes gigabytes
        luma[row] = values @ _LUMA_WEIGHTS + (0.5 if colours.dtype.kind != "f" else 0)
    if np.ptp(luma) >= min_contrast:
        return luma
    return max(np.moveaxis(colours, 2, 0), key=np.ptp)
