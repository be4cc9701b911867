"""Chooses the report's close-ups."""

import re
from collections.abc import Sequence

import numpy as np
import scipy

from dipst_tf.core.errors import make_value_error
from dipst_tf.imaging.regions import CELL_SIZE, Box, compute_block_means, reduce_to_cells

CLOSE_UPS = "close_ups"
"""The key of the chosen centres in a treatment's text."""
MAX_CLOSE_UP_COUNT = 8
_SIZE = 320  # pixels
_GRID_STEP = 16  # pixels


def format_close_ups(centres: Sequence[str | Sequence[int]]) -> str:
    """Return the stored form of `centres`, each an x and a y, or text such as "120,80". Empty text is none."""
    texts = [
        centre if isinstance(centre, str) else ",".join(map(str, centre)) for centre in centres if len(centre)
    ]
    texts = [text.replace(" ", "") for text in texts]
    if len(texts) > MAX_CLOSE_UP_COUNT or not all(re.fullmatch("[0-9]{1,9},[0-9]{1,9}", text) for text in texts):
        raise make_value_error(CLOSE_UPS, texts, f"it is up to {MAX_CLOSE_UP_COUNT} points, such as 120,80")
    return " ".join(texts)


def select_close_ups(hole_mask: np.ndarray, stored_centres: str) -> list[Box]:
    """Return a box around each of `stored_centres`, or else around the most edges of `hole_mask` (H, W)."""
    if stored_centres:
        centres = [(int(y), int(x)) for x, y in re.findall("([0-9]+),([0-9]+)", stored_centres)]
        for y, x in centres:
            if y >= hole_mask.shape[0] or x >= hole_mask.shape[1]:
                raise make_value_error(CLOSE_UPS, f"{x},{y}", "that point lies outside the painting")
        return [_place_box(centre, hole_mask.shape) for centre in centres]
    touched_cells, solid_cells = (
        reduce_to_cells(hole_mask, combine) for combine in (np.logical_or, np.logical_and)
    )
    edge_cells = touched_cells & ~scipy.ndimage.binary_erosion(solid_cells, border_value=1)
    cells = compute_block_means(edge_cells if edge_cells.any() else touched_cells, _GRID_STEP // CELL_SIZE)
    boxes: list[Box] = []
    while cells.any() and len(boxes) < MAX_CLOSE_UP_COUNT:
        density = scipy.ndimage.gaussian_filter(cells, _SIZE / _GRID_STEP / 4, mode="constant") * (cells > 0)
        row, column = np.unravel_index(density.argmax(), cells.shape)
        box = _place_box((int(row) * _GRID_STEP, int(column) * _GRID_STEP), hole_mask.shape)
        boxes.append(box)
        covered = Box(*(edge // _GRID_STEP for edge in box))
        cells[covered.expand(_SIZE // _GRID_STEP // 3, Box(0, 0, *cells.shape)).slices] = 0
    return sorted(boxes)


def _place_box(centre: tuple[int, int], shape: tuple[int, ...]) -> Box:
    """Return the box nearest to `centre`, a row and a column, that lies in a frame of `shape` (H, W)."""
    height, width = (min(_SIZE, size) for size in shape)
    top = int(np.clip(centre[0] - height // 2, 0, shape[0] - height))
    left = int(np.clip(centre[1] - width // 2, 0, shape[1] - width))
    return Box(top, left, top + height, left + width)
