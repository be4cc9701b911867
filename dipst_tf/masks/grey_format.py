"""Recognises a mask in the project's own format that was converted to grey, so that its exclusions stay."""

from typing import NamedTuple

import numpy as np

from dipst_tf.core.messages import Option
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.masks.labels import CRACKS, EXCLUDED, INTACT, LOSSES, LabelMap, count_labels
from dipst_tf.masks.mask_format import convert_to_levels


class _GreyLevels(NamedTuple):
    """What a conversion to grey makes of the format's green, blue and orange, in levels of 255."""

    excluded: int
    cracks: int
    losses: int


_CONVERSIONS = (
    _GreyLevels(59, 135, 164),  # BT.601 luma
    _GreyLevels(72, 147, 161),  # BT.709 luma
    _GreyLevels(85, 167, 177),  # luminance under D50, as through an ICC profile
    _GreyLevels(85, 169, 175),  # luminance under D65
    _GreyLevels(33, 145, 135),  # the mean of the channels
    _GreyLevels(50, 128, 128),  # HSL lightness
)
_DISTINCTIVE_LEVELS = 59, 72  # the other levels of an exclusion are common as classes of other tools
_EVEN_LEVELS = {85, 170}  # four evenly spaced classes
_DARK_LEVELS = slice(24, 110)
_BRIGHT_LEVELS = slice(110, 236)
_MAX_BLACK_LEVEL = 8
_MIN_BLACK_FRACTION = 0.05
_MIN_PROMINENCE = 10  # of a level's pixel count over the median level's
_JPEG_TOLERANCE = 3  # levels of 255
_MIN_PEAK_FRACTION = 0.9  # of the even dark pixels; a soft edge spreads over all levels
_MIN_PIXEL_COUNT = 4
_MAX_SAMPLE_COUNT = 4 * 10**6
_MAX_ROW_STEP = 12


def decode_grey_mask(mask_image: ImageData, *, has_legend: bool, may_ask: bool) -> LabelMap | None:
    """Return the labels of a grey mask that has the levels of an exclusion and of a kind, and otherwise None.

    If it may be such a mask but the levels do not prove it, raise an InputError if `may_ask`.
    """
    if mask_image.colour_count == 4 or mask_image.pixels.dtype not in (np.uint8, np.uint16):
        return None
    colours = mask_image.pixels[..., : mask_image.colour_count]
    row_step = min(colours[..., 0].size // _MAX_SAMPLE_COUNT + 1, _MAX_ROW_STEP)
    rows = colours[::row_step]
    if any((rows[..., channel] != rows[..., 0]).any() for channel in range(1, rows.shape[2])):
        return None
    sample = _to_uint8_levels(rows[..., 0])
    counts = count_labels(sample)
    if not counts[_DARK_LEVELS].any() or counts[: _MAX_BLACK_LEVEL + 1].sum() < _MIN_BLACK_FRACTION * sample.size:
        return None
    next_rows = _to_uint8_levels(colours[2::row_step, :, 0])
    corner = sample[: len(next_rows), 2:]
    is_even = (
        (corner == sample[: len(next_rows), :-2]) & (corner == next_rows[:, 2:]) & (corner == next_rows[:, :-2])
    )
    even_counts = count_labels(corner * is_even) if corner.size else np.zeros_like(counts)
    tolerance = _JPEG_TOLERANCE if mask_image.metadata.is_jpeg else 1
    level = _find_peak(even_counts, _DARK_LEVELS)
    peak_count = even_counts[level - 2 * tolerance : level + 2 * tolerance + 1].sum()
    if peak_count < max(_MIN_PIXEL_COUNT, _MIN_PEAK_FRACTION * even_counts[_DARK_LEVELS].sum()):
        return None
    if not _is_prominent(counts, level, _DARK_LEVELS):
        return None

    has_even_kind = even_counts[_BRIGHT_LEVELS].max() >= _MIN_PIXEL_COUNT
    kind_level = _find_peak(even_counts if has_even_kind else counts, _BRIGHT_LEVELS)
    if _is_prominent(counts, kind_level, _BRIGHT_LEVELS) and (has_legend or {level, kind_level} != _EVEN_LEVELS):
        for levels in _CONVERSIONS:
            if max(abs(level - levels.excluded), min(abs(kind_level - kind) for kind in levels[1:])) <= tolerance:
                return _assign_labels(mask_image, levels)
    is_distinctive = min(abs(level - known) for known in _DISTINCTIVE_LEVELS) < tolerance and not has_even_kind
    if may_ask and (has_legend or is_distinctive):
        raise mask_image.make_error(
            f"The {mask_image.name} may be a dipst-tf mask that was converted to grey, "
            f"in which grey {level} is excluded and not marked.",
            hint=("Use the mask in colour. To mark all that is not black, give ", Option("holes", "white"), "."),
            code="ambiguous_exclusions",
        )
    return None


def _to_uint8_levels(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else convert_to_levels(values).astype(np.uint8)


def _find_peak(counts: np.ndarray, levels: slice) -> int:
    """Return the level in the range `levels` that has the highest of `counts` (256,)."""
    return int(levels.start + counts[levels].argmax())


def _is_prominent(counts: np.ndarray, level: int, levels: slice) -> bool:
    """Return whether `level` is far commoner in `counts` (256,) than the other `levels`, unlike in a soft edge."""
    return bool(counts[level] > _MIN_PROMINENCE * np.median(counts[levels]))


def _assign_labels(mask_image: ImageData, levels: _GreyLevels) -> LabelMap:
    """Give each pixel the label of the nearest level. White is a loss, as it is in colour."""
    known_levels = [0, levels.excluded, levels.losses, levels.cracks, 255]
    labels = np.array([INTACT, EXCLUDED, LOSSES, CRACKS, LOSSES], np.uint8)
    label_table = labels[abs(np.arange(256)[:, None] - known_levels).argmin(axis=1)]
    label_map = LabelMap(np.empty(mask_image.pixels.shape[:2], np.uint8))
    for row, values in zip(label_map.values, mask_image.pixels, strict=True):
        row[:] = label_table[_to_uint8_levels(values[:, 0])]
    alpha = mask_image.alpha
    return label_map if alpha is None else label_map.select_pixels(alpha > alpha.max() / 2)
