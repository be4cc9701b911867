"""Separates a mask's foreground from its background, however it was drawn and saved."""

from typing import NamedTuple

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.masks import binarization, class_ids
from dipst_tf.masks.soft_classes import MIN_CLASS_CONTRAST, add_dim_classes

_MODE_TOLERANCE = 1 / 24  # fraction of the contrast
_MAX_OUTLIER_FRACTION = 0.3  # of pixels off both modes: under 0.1 in real masks, over 0.3 in paintings
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_MAX_SAMPLE_COUNT = 10**6
_MAX_NOISELESS_LEVEL_COUNT = 8  # JPEG noise gives more distinct values
_ROUNDING_TOLERANCE = 0.02  # fraction of the contrast
_MIN_BACKGROUND_FRACTION = 0.2  # black that covers less may be a class
_MIN_SAME_SIDE_COSINE = 0.8  # between the offsets of two classes from the background's colour


class Binarization(NamedTuple):
    white_mask: np.ndarray
    """Boolean (H, W), True at the lighter part."""
    is_white_marked: bool = False
    """Whether the mask itself shows that this is the marked part."""
    is_layer: bool = False
    has_polarity: bool = True
    """False if no tone marks, so that the painting's other masks cannot be read in the same one."""
    has_classes: bool = False
    """Whether the mask holds more than two tones or ids, of which one is the background."""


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
    lowest = colours.min()
    if (
        lowest > 1
        and not mask_image.metadata.is_jpeg
        and class_ids.has_offset_ids(colours, _compute_min_contrast(colours))
    ):
        colours, lowest = colours - (lowest - 1), 1
    if (
        lowest < 0
        and holes != "black"
        and class_ids.has_label_ids(colours)
        and np.count_nonzero(colours) < colours.size / 2
    ):
        return Binarization(colours[..., 0] != 0, is_white_marked=True, has_polarity=False, has_classes=True)
    if not holes and (background := _find_intermediate_background(colours)) is not None:
        distance = _compute_colour_distance(colours, background)
        marked_mask = _binarize_colours(distance[..., None], "white", mask_image).white_mask
        return Binarization(marked_mask, is_white_marked=True, has_polarity=False, has_classes=True)
    if lowest == 1 and class_ids.has_small_ids(colours):
        return _binarize_ids(colours[..., 0], holes or default_holes, 1)
    return _binarize_colours(colours, holes or default_holes, mask_image)


def _find_intermediate_background(colours: np.ndarray) -> np.ndarray | None:
    """Return the dominant colour (C,) of `colours` (H, W, C), if no threshold separates it from the classes."""
    sample = colours[:: colours[..., 0].size // _MAX_SAMPLE_COUNT + 1].reshape(-1, colours.shape[2])
    background = np.median(sample, axis=0).astype(np.float32)
    max_value = float(colours.max())
    tolerance = 0 if class_ids.has_small_ids(colours) else _MODE_TOLERANCE * max_value
    if background.max() <= tolerance or background.min() >= max_value - tolerance:
        return None
    is_background = abs(sample - background).max(axis=1) <= tolerance
    if is_background.mean() <= 0.5 or np.mean(sample.max(axis=1) <= tolerance) >= _MIN_BACKGROUND_FRACTION:
        return None
    distance = _compute_colour_distance(colours, background)
    offsets = colours[distance > MIN_CLASS_CONTRAST * distance.max()] - background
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


def _binarize_colours(colours: np.ndarray, holes: str | None, mask_image: ImageData) -> Binarization:
    """Binarise `colours` (H, W, C), whose background is their darkest or their lightest value."""
    max_value = colours.max()
    min_contrast = _compute_min_contrast(colours)
    intensity = _compute_intensity(colours, min_contrast)
    min_intensity = float(intensity.min())
    contrast = float(intensity.max()) - float(intensity.min())
    if min_intensity == 0 and class_ids.has_small_ids(colours):
        return _binarize_ids(intensity, holes, 0)
    if not contrast >= min_contrast:
        raise make_uniform_mask_error(mask_image)
    white_mask = intensity > min_intensity + contrast / 2
    intermediate_mask = intensity > intensity.min()
    intermediate_mask &= intensity < intensity.max()
    if not intermediate_mask.any():
        return Binarization(white_mask)
    sample = class_ids.crop_sample(intermediate_mask, intensity).astype(np.float32)
    levels = np.unique(sample)
    is_noiseless = max_value > 255 or len(levels) <= _MAX_NOISELESS_LEVEL_COUNT
    # Noise lies near both tones, and small ids beside a 255 for "ignore" near only one.
    is_noiseless |= max_value == 255 and not ((levels > class_ids.MAX_SMALL_ID) & (levels < max_value)).any()
    del intermediate_mask
    is_lossless = not mask_image.metadata.is_jpeg
    if binarization.has_hard_edges(sample, np, 0 if is_noiseless else binarization.MIN_CONTRAST) or (
        is_lossless and class_ids.has_adjacent_instance_ids(colours, intensity, sample)
    ):
        del white_mask
        return _binarize_labels(colours, intensity, holes, is_lossless=is_lossless)
    if _is_photographic(intensity, min_intensity + contrast / 2, contrast) and not _is_flat(intensity):
        raise mask_image.make_error(
            f"The {mask_image.name} looks like an image, not two tones. Give the painting first, then the mask.",
            code="mask_is_photograph",
        )
    is_on_white = holes == "black" or (not holes and bool(np.count_nonzero(white_mask) > white_mask.size / 2))
    marked_mask = np.logical_xor(white_mask, is_on_white, out=white_mask)
    has_classes = add_dim_classes(marked_mask, colours, intensity, is_on_white=is_on_white)
    return Binarization(np.logical_xor(marked_mask, is_on_white, out=marked_mask), has_classes=has_classes)


def make_uniform_mask_error(mask_image: ImageData) -> InputError:
    """Return the error for a mask that marks everything or nothing."""
    return mask_image.make_error(
        f"The {mask_image.name} has only one tone. It must have both marked and unmarked pixels.",
        code="mask_uniform",
    )


def _binarize_ids(ids: np.ndarray, holes: str | None, lowest: int) -> Binarization:
    """Binarise class numbers `ids` (H, W). The background is `lowest`.

    If 0 is rare and the highest id dominates, that is the background.
    """
    highest_mask = ids == ids.max()
    has_classes = bool(((ids > lowest) & ~highest_mask).any())
    is_zero_rare = np.count_nonzero(ids == 0) < _MIN_BACKGROUND_FRACTION * ids.size
    if holes != "white" and is_zero_rare and highest_mask.mean() > 0.5:
        return Binarization(highest_mask, has_classes=has_classes)
    return Binarization(ids > lowest, is_white_marked=has_classes, has_classes=has_classes)


def get_colour_channels(mask_image: ImageData) -> np.ndarray:
    """Return the mask's grey or RGB values (H, W, 1 or 3), with NaN as 0."""
    channels = (
        np.array(render_for_display(mask_image))
        if mask_image.colour_count == 4
        else mask_image.pixels[..., : mask_image.colour_count]
    )
    return np.nan_to_num(channels) if channels.dtype.kind == "f" else channels


def _binarize_labels(
    colours: np.ndarray, intensity: np.ndarray, holes: str | None, *, is_lossless: bool
) -> Binarization:
    """Binarise a mask with several classes. The background is black, white, or the commoner of the two."""
    min_intensity, max_intensity = intensity.min(), intensity.max()
    # Small ids beside a 255 for "void", and not JPEG's stray 1 and 254.
    has_ids = (
        min_intensity == 0
        and (intensity == 1).any()
        and not (intensity == max_intensity - 1).any()
        and class_ids.has_label_ids(colours)
    )
    tolerance = _ROUNDING_TOLERANCE * float(max_intensity - min_intensity)
    has_ids = has_ids or (
        is_lossless and class_ids.has_ids_near_extremes(intensity, tolerance) and class_ids.has_label_ids(colours)
    )
    if has_ids or max_intensity > 255 or class_ids.has_instance_ids(colours, intensity):
        tolerance = 0
    has_ids = has_ids and min_intensity == 0 and np.count_nonzero(intensity == max_intensity) < intensity.size / 3
    dark_mask = intensity <= min_intensity + tolerance
    light_mask = intensity >= max_intensity - tolerance
    coloured_on_black = (
        min_intensity == 0 and np.ptp(colours[np.unravel_index(intensity.argmax(), intensity.shape)]) > 0
    )
    is_black_common = np.count_nonzero(dark_mask) >= _MIN_BACKGROUND_FRACTION * dark_mask.size
    has_classes = bool(np.count_nonzero(dark_mask) + np.count_nonzero(light_mask) < intensity.size)
    if holes == "white" or (not holes and is_black_common and (has_ids or coloured_on_black)):
        return Binarization(~dark_mask, is_white_marked=True, has_classes=has_classes)
    if holes == "black" or np.count_nonzero(light_mask) > np.count_nonzero(dark_mask):
        return Binarization(light_mask, has_classes=has_classes)
    return Binarization(~dark_mask, has_classes=has_classes)


def _is_photographic(intensity: np.ndarray, threshold: float, contrast: float) -> bool:
    """Return whether much of `intensity` (H, W) is far from both modes, which `threshold` splits."""
    sample = intensity.ravel()[:: intensity.size // _MAX_SAMPLE_COUNT + 1]
    modes = [mode for mode in (sample[sample <= threshold], sample[sample > threshold]) if mode.size]
    outlier_count = sum((abs(mode - np.median(mode)) > _MODE_TOLERANCE * contrast).sum() for mode in modes)
    return outlier_count > _MAX_OUTLIER_FRACTION * sample.size


def _is_flat(intensity: np.ndarray) -> bool:
    """Return whether most horizontal neighbours in `intensity` (H, W) are equal."""
    sample = intensity[:: len(intensity) // class_ids.MAX_SAMPLE_ROWS + 1]
    return bool((sample[:, 1:] == sample[:, :-1]).mean() > 0.8)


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
