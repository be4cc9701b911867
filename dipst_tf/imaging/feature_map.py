"""A grid of feature vectors at any stride over a part of an image."""

from typing import NamedTuple

import numpy as np

from dipst_tf.imaging.regions import Box


class FeatureMap(NamedTuple):
    values: np.ndarray
    """(h, w, C), spread evenly over `box`."""
    box: Box

    def sample_points(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the float32 features (N, C) at the pixel `coordinates` (N, 2), interpolated bilinearly."""
        rows, columns = (self._find_neighbours(coordinates[:, axis], axis) for axis in (0, 1))
        return np.sum(
            [
                (row_weight * column_weight)[:, None] * self.values[row_index, column_index]
                for row_index, row_weight in rows
                for column_index, column_weight in columns
            ],
            axis=0,
        )

    def project_onto(self, weights: np.ndarray | None, box: Box, stride: int = 1) -> np.ndarray:
        """Return float32 (h, w, K): the features times any `weights` (C, K), over `box` at `stride`."""
        if (
            weights is not None
            and box == self.box
            and self.values.shape[:2] == (box.height // stride, box.width // stride)
        ):
            return self.values @ weights
        rows, columns = (
            self._find_neighbours(np.arange(box[axis], box[axis + 2], stride) + (stride - 1) / 2, axis)
            for axis in (0, 1)
        )
        (upper, upper_weight), (lower, lower_weight) = rows
        (left, left_weight), (right, right_weight) = columns
        top_row, left_column = upper[0], left[0]
        crop = self.values[top_row : lower[-1] + 1, left_column : right[-1] + 1].astype(np.float32, copy=False)
        crop = crop if weights is None else crop @ weights
        crop = (
            crop[:, left - left_column] * left_weight[:, None]
            + crop[:, right - left_column] * right_weight[:, None]
        )
        return (
            crop[upper - top_row] * upper_weight[:, None, None]
            + crop[lower - top_row] * lower_weight[:, None, None]
        )

    def _find_neighbours(self, pixel_positions: np.ndarray, axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the grid indices and weights of both neighbours of `pixel_positions` (N,) on `axis`."""
        size = self.values.shape[axis]
        stride = (self.box[axis + 2] - self.box[axis]) / size
        positions = np.clip((pixel_positions + 0.5 - self.box[axis]) / stride - 0.5, 0, size - 1)
        lower = positions.astype(int)
        fraction = (positions - lower).astype(np.float32)
        return [(lower, 1 - fraction), (np.minimum(lower + 1, size - 1), fraction)]
