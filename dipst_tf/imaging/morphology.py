"""Morphology on boolean masks."""

import numpy as np

from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.tiling import split_frame


def dilate_disk(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate boolean `mask` (H, W) by a disk of `radius` pixels. With a radius of 0, return `mask` itself."""
    if not radius:
        return mask
    from dipst_tf.imaging.filters import compute_distance_to

    dilated = np.zeros_like(mask)
    for tile in split_frame(Box(0, 0, *mask.shape), max(512, 4 * radius), radius):
        if mask[tile.window.slices].any():
            dilated[tile.box.slices] = compute_distance_to(mask[tile.window.slices])[tile.inner_slices] <= radius
    return dilated


def select_seeded_components(mask: np.ndarray, seed_mask: np.ndarray, min_seed_count: int = 1) -> np.ndarray:
    """Keep the 8-connected components of `mask` that contain at least `min_seed_count` pixels of `seed_mask`.

    Both masks and the result are boolean (H, W).
    """
    import cv2

    count, component_ids = cv2.connectedComponents(mask.view(np.uint8))
    component_ids = np.asarray(component_ids, np.int32)
    is_selected = np.bincount(component_ids[seed_mask], minlength=count) >= min_seed_count
    is_selected[0] = False
    chunks = np.array_split(component_ids, 1 + component_ids.size // 2**22)
    return np.concatenate(
        [is_selected[rows] for rows in chunks]
    )  # in chunks, since indexing copies the ids to int64


def dilate_square(values: np.ndarray, size: int) -> np.ndarray:
    """Return the maximum of `values` (H, W), boolean, uint8, uint16 or float32, in a window of `size` pixels."""
    import cv2

    numbers = values.view(np.uint8) if values.dtype == bool else values
    return cv2.dilate(numbers, np.ones((size, size), np.uint8)).view(values.dtype)


def erode_square(values: np.ndarray, size: int) -> np.ndarray:
    """Like `dilate_square`, for the minimum."""
    import cv2

    numbers = values.view(np.uint8) if values.dtype == bool else values
    return cv2.erode(numbers, np.ones((size, size), np.uint8)).view(values.dtype)
