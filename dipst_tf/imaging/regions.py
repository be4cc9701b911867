"""Rectangles, and the search for those that contain holes."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use, which keeps errors and --help quick

CELL_SIZE = 8  # pixels; regions are found on a coarse grid, so that a large scan costs little


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def expand(self, margin: int, bounds: "Box") -> "Box":
        """Return this box with `margin` pixels added on each side, clipped to `bounds`."""
        return Box(
            max(self.top - margin, bounds.top),
            max(self.left - margin, bounds.left),
            min(self.bottom + margin, bounds.bottom),
            min(self.right + margin, bounds.right),
        )

    def intersects(self, other: "Box") -> bool:
        shared = self.expand(0, other)
        return shared.height > 0 and shared.width > 0

    def translate(self, y_offset: int, x_offset: int) -> "Box":
        return Box(self.top + y_offset, self.left + x_offset, self.bottom + y_offset, self.right + x_offset)

    def downscale(self, factor: int) -> "Box":
        """Return this box on a grid of `factor` pixels to a cell, with each edge rounded up."""
        return Box(*(-(-edge // factor) for edge in self))

    def relative_to(self, outer: "Box") -> "Box":
        """Return this box in the coordinates of a crop at `outer`."""
        return self.translate(-outer.top, -outer.left)

    def split_into_tiles(self, max_size: int, multiple: int = 16) -> Iterator["Box"]:
        """Yield near-equal tiles of at most `max_size`. It and their offsets are multiples of `multiple`."""
        height, width = (
            multiple * math.ceil(size / math.ceil(size / max_size) / multiple)
            for size in (self.height, self.width)
        )
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Box(top, left, min(top + height, self.bottom), min(left + width, self.right))


def enclose_boxes(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that contains all `boxes`."""
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def find_bounding_box(mask: np.ndarray) -> Box:
    """Return the smallest box that contains every True pixel of `mask` (H, W), which must have one."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    return Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)


def shrink_to_mask(box: Box, mask: np.ndarray) -> Box:
    """Return the smallest box that contains the True pixels of `mask` (H, W) within `box`."""
    return find_bounding_box(mask[box.slices]).translate(box.top, box.left)


def reduce_to_cells(mask: np.ndarray, combine: np.ufunc, cell_size: int = CELL_SIZE) -> np.ndarray:
    """Reduce boolean `mask` (H, W) to one value for each cell, by `np.logical_or` or `np.logical_and`."""
    for _ in range(2):  # rows, which are quick to combine, and then the rows of the transpose
        cells = mask[::cell_size].copy()
        for row in range(1, cell_size):
            part = cells[: len(mask[row::cell_size])]
            combine(part, mask[row::cell_size], out=part)
        mask = cells.T
    return mask


def resize_labels(label_map: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize `label_map` (H, W) to `size` (width, height) by maximum, so that no thin line is lost."""
    for axis, length in enumerate(size[::-1]):
        label_map = np.maximum.reduceat(label_map, np.arange(length) * label_map.shape[axis] // length, axis)
    return label_map


def find_regions(hole_mask: np.ndarray, margin: int) -> list[Box]:
    """Return disjoint boxes that contain every True pixel of `hole_mask` (H, W), with `margin` pixels
    around it.
    """
    return _merge_into_boxes(_dilate_cells(reduce_to_cells(hole_mask, np.logical_or), margin), hole_mask.shape)


def find_contexts(hole_mask: np.ndarray, invalid_mask: np.ndarray, context: int) -> list[Box]:
    """Like `find_regions`, but thin holes get a quarter of `context`, since distant paint predicts them poorly.

    A hole that touches a wide area of `invalid_mask` (H, W) may have no valid pixel nearby, and gets all of it.
    """
    hole_cells = reduce_to_cells(hole_mask, np.logical_or)
    solid_cells = scipy.ndimage.minimum_filter(reduce_to_cells(invalid_mask, np.logical_and), 2)
    wide_cells = hole_cells & scipy.ndimage.binary_propagation(
        solid_cells, mask=reduce_to_cells(invalid_mask, np.logical_or)
    )
    return _merge_into_boxes(
        _dilate_cells(wide_cells, context) | _dilate_cells(hole_cells, context / 4), hole_mask.shape
    )


def _dilate_cells(cells: np.ndarray, margin: float) -> np.ndarray:
    """Dilate the boolean grid `cells` by at least `margin` pixels."""
    return scipy.ndimage.maximum_filter(cells, 2 * math.ceil(margin / CELL_SIZE) + 1)


def _merge_into_boxes(cells: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    """Return disjoint boxes, in pixels within `shape`, around the True `cells`, which are modified."""
    while True:  # a cluster's box may reach into another cluster, which then joins it
        clusters = scipy.ndimage.find_objects(scipy.ndimage.label(cells)[0])
        if all(cells[cluster].all() for cluster in clusters):
            break
        for cluster in clusters:
            cells[cluster] = True
    frame = Box(0, 0, *shape)
    return [
        Box(
            rows.start * CELL_SIZE, columns.start * CELL_SIZE, rows.stop * CELL_SIZE, columns.stop * CELL_SIZE
        ).expand(0, frame)
        for rows, columns in clusters
    ]


def compute_block_means(mask: np.ndarray, block_size: int) -> np.ndarray:
    """Return the float32 fraction of True pixels in each square block of `mask` (H, W)."""
    padded = np.pad(mask, [(0, -length % block_size) for length in mask.shape], "edge")
    return padded.reshape(-1, block_size, padded.shape[1] // block_size, block_size).mean(
        axis=(1, 3), dtype=np.float32
    )


def round_up_for_halving(size: int, halving_count: int) -> int:
    """Return the least value from `size` up that halves exactly `halving_count` times and leaves at least 2."""
    unit = 2**halving_count
    return max(2, math.ceil(size / unit)) * unit
