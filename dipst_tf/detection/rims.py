"""Tests whether the paint around a mask is itself damaged.

A loss fades into abraded paint, which masks often omit. An intact rim differs from the paint behind it in random
directions, and a damaged one consistently. No pixel under the mask is read.
"""

import cv2
import numpy as np

from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.regions import shrink_to_mask
from dipst_tf.imaging.tiling import Tile, split_frame

MAX_RIM_WIDTH = 5
"""Pixels."""
_CELL_SIZE = 16  # pixels
_WINDOW_SIZES = (3, 9)  # cells
_TILE_MARGIN = _CELL_SIZE * (max(_WINDOW_SIZES) // 2 + 1)  # pixels
_TILE_SIZE = 1024  # pixels
_MIN_COLOUR_STEP = 2.5 / 255  # on [0, 1]
_MIN_MEAN_VOTE = 0.3
_MIN_Z_SCORE = 7.0
_RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [0.25, -0.5, 0.25]], np.float32)


def find_damaged_rim(masked_image: MaskedImage) -> np.ndarray:
    """Return a boolean (H, W) mask, True at the pixels beside the holes that are not intact paint."""
    rim_mask = np.zeros_like(masked_image.hole_mask)
    for coarse_tile in split_frame(masked_image.frame, _TILE_SIZE, MAX_RIM_WIDTH):
        if masked_image.hole_mask[coarse_tile.window.slices].any():
            box = shrink_to_mask(coarse_tile.window, masked_image.hole_mask).expand(MAX_RIM_WIDTH, coarse_tile.box)
            # Aligned to the cells, so that they agree between tiles.
            box = box._replace(top=box.top - box.top % _CELL_SIZE, left=box.left - box.left % _CELL_SIZE)
            tile = Tile.from_box(box, _TILE_MARGIN, masked_image.frame)
            window_rim = _find_rim_in_window(
                *masked_image.read_region(tile.window), masked_image.hole_mask[tile.window.slices]
            )
            rim_mask[box.slices] = window_rim[tile.inner_slices]
    return rim_mask


def _find_rim_in_window(rgb: np.ndarray, invalid_mask: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Return the rim mask (H, W) for float `rgb` (H, W, 3), testing one ring around `hole_mask` at a time."""
    distance = cv2.distanceTransform((~hole_mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    homogeneous_colours = cv2.merge([cv2.transform(rgb, _RGB_TO_OPPONENT), np.ones_like(distance)])
    widths = np.zeros([-(-size // _CELL_SIZE) for size in hole_mask.shape], np.uint8)
    for ring in range(1, MAX_RIM_WIDTH + 1):
        outer_mask = (distance > ring + 0.5) & ~invalid_mask
        outer_colours = cv2.GaussianBlur(cv2.copyTo(homogeneous_colours, outer_mask.view(np.uint8)), (5, 5), 1.1)
        in_ring = (distance > ring - 0.5) & ~outer_mask & ~invalid_mask & (outer_colours[..., 3] > 0.03)
        coordinates = np.nonzero(in_ring)
        steps = (
            homogeneous_colours[coordinates][:, :3]
            - outer_colours[coordinates][:, :3] / outer_colours[coordinates][:, 3:]
        )
        cell_indices = np.ravel_multi_index([axis // _CELL_SIZE for axis in coordinates], widths.shape)
        widths[_test_step_consistency(steps, cell_indices, widths.shape)] = ring
    widths = widths.repeat(_CELL_SIZE, 0).repeat(_CELL_SIZE, 1)[: hole_mask.shape[0], : hole_mask.shape[1]]
    return (distance <= widths + 0.5) & ~invalid_mask


def _test_step_consistency(steps: np.ndarray, cell_indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return for each cell of `shape` whether the colour `steps` (N, 3) around it are consistent and visible."""
    # The votes saturate, so that one strong edge of the painting cannot decide the test.
    columns = np.column_stack([np.ones(len(steps)), np.tanh(steps / _MIN_COLOUR_STEP), steps])
    sums = np.dstack(
        [np.bincount(cell_indices, column, shape[0] * shape[1]).reshape(shape) for column in columns.T]
    )
    is_consistent = np.zeros(shape, bool)
    for size in _WINDOW_SIZES:
        totals = cv2.boxFilter(sums, -1, (size, size), normalize=False, borderType=cv2.BORDER_CONSTANT)
        count = np.maximum(totals[..., :1], 1)
        votes = abs(totals[..., 1:4]) / count
        step = abs(totals[..., 4:]) / count
        is_significant = votes * np.sqrt(count) > _MIN_Z_SCORE
        is_consistent |= ((votes > _MIN_MEAN_VOTE) & is_significant & (step > _MIN_COLOUR_STEP)).any(axis=-1)
    return is_consistent
