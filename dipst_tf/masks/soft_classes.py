"""Finds the classes that one threshold drops or erodes in a mask with soft edges or compression noise."""

import numpy as np

from dipst_tf.imaging.morphology import dilate_square, erode_square

MIN_CLASS_CONTRAST = 0.2  # fraction of the highest contrast
_MIN_CLASS_SIZE = 5  # pixels
_EDGE_WINDOW_SIZE = 21  # pixels
_RAMP_WINDOW_SIZE = 9  # pixels
_PLATEAU_TOLERANCE = 0.03  # fraction of the highest contrast
_MAX_DIM_RATIO = 0.9  # of the strongest plateau's contrast
_MAX_DIM_PEAK_RATIO = 0.65  # of the highest contrast, which may be JPEG's overshoot


def add_dim_classes(
    marked_mask: np.ndarray, colours: np.ndarray, intensity: np.ndarray, *, is_on_white: bool
) -> bool:
    """Add to `marked_mask` (H, W), in place, each class of less contrast out to half of its own contrast.

    `marked_mask` is `intensity` (H, W), the luma of `colours` (H, W, C), split at half of its range.

    Returns:
        Whether there is such a class.
    """
    distance = _compute_contrast(colours, is_on_white)
    solid_mask = _find_dim_plateaus(distance, intensity, is_on_white)
    unmarked_mask = _find_unmarked_areas(distance, marked_mask)
    levels = [np.quantile(distance[mask], 0.1) for mask in (solid_mask, unmarked_mask) if mask.any()]
    if not levels:
        return False
    threshold = min(levels) / 2
    solid_mask |= unmarked_mask
    # The soft edge of a stronger class passes that threshold too, but is no local peak, plateau or ridge.
    class_mask = dilate_square(solid_mask, _MIN_CLASS_SIZE)
    del solid_mask, unmarked_mask
    class_mask |= distance > dilate_square(distance, _RAMP_WINDOW_SIZE) >> 1
    class_mask |= distance - dilate_square(erode_square(distance, _MIN_CLASS_SIZE), _MIN_CLASS_SIZE) > threshold
    class_mask &= distance > threshold
    marked_mask |= class_mask
    return True


def _compute_contrast(colours: np.ndarray, is_on_white: bool) -> np.ndarray:
    """Return the largest difference of `colours` (H, W, C) from the background, as uint8 or uint16 (H, W)."""
    distance = np.zeros(colours.shape[:2], colours.dtype)
    for channel in np.moveaxis(colours, 2, 0):
        np.maximum(distance, channel.max() - channel if is_on_white else channel - channel.min(), out=distance)
    if distance.dtype in (np.uint8, np.uint16):
        return distance
    scaled, gain = np.empty(distance.shape, np.uint16), 65535 / float(distance.max())
    for row, values in zip(scaled, distance, strict=True):
        row[:] = np.rint(values * np.float64(gain))
    return scaled


def _find_unmarked_areas(distance: np.ndarray, marked_mask: np.ndarray) -> np.ndarray:
    """Return the cores (H, W) of the areas outside `marked_mask` where `distance` is moderate."""
    solid_mask = distance > MIN_CLASS_CONTRAST * distance.max()
    solid_mask &= ~marked_mask
    solid_mask = erode_square(solid_mask, _MIN_CLASS_SIZE)
    if solid_mask.any():  # a local maximum is not part of a soft edge
        solid_mask[solid_mask] = (
            distance[solid_mask] > 0.8 * dilate_square(distance, _EDGE_WINDOW_SIZE)[solid_mask]
        )
    return solid_mask


def _find_dim_plateaus(distance: np.ndarray, intensity: np.ndarray, is_on_white: bool) -> np.ndarray:
    """Return the cores (H, W) of the even areas of `distance` whose `intensity` is weaker than another class's."""
    max_distance = int(distance.max())
    local_range = dilate_square(distance, _MIN_CLASS_SIZE)
    local_range -= erode_square(distance, _MIN_CLASS_SIZE)
    plateau_mask = local_range <= int(_PLATEAU_TOLERANCE * max_distance)
    del local_range
    plateau_mask &= distance > int(MIN_CLASS_CONTRAST * max_distance)
    if plateau_mask.any():
        lowest, highest = intensity.min(), intensity.max()
        contrasts = highest - intensity[plateau_mask] if is_on_white else intensity[plateau_mask] - lowest
        is_dim = contrasts < max(_MAX_DIM_RATIO * contrasts.max(), _MAX_DIM_PEAK_RATIO * (highest - lowest))
        plateau_mask[plateau_mask] = is_dim
    if plateau_mask.any():  # a wide feather is nearly even too
        plateau_mask[plateau_mask] = (
            distance[plateau_mask]
            >= (1 - 2 * _PLATEAU_TOLERANCE) * dilate_square(distance, _EDGE_WINDOW_SIZE)[plateau_mask]
        )
    return plateau_mask
