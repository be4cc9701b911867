"""Exemplar-based inpainting (Wexler et al. 2007, doi:10.1109/TPAMI.2007.60), which continues bold edges.

The search is exhaustive at the coarse scales, where it is one matrix product, and local at the finer ones.
"""

import itertools

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dipst_tf.imaging.filters import compute_distance_to

_STRIDE = 2  # pixels of a scale, between target patches
_MIN_EXHAUSTIVE_FACTOR = 4  # the least downsampling at which the search is exhaustive
_MAX_COARSE_DEPTH = 5  # pixels; a hole is downsampled until it is no deeper
_MIN_COARSE_SIZE = 16  # pixels
_MAX_SOURCE_COUNT = 2500
_ITERATION_COUNT = 4  # at each scale with an exhaustive search
_CONFIDENCE_DECAY = 0.6  # for each pixel of depth
_INITIAL_CONFIDENCE_DECAY = 0.3  # before the first vote, when the holes hold only a harmonic fill
_INVALID_PENALTY = 4
_MAX_INVALID_FRACTION = 0.1  # of a source, above that of the best one
_MIN_COST = 0.05  # bounds the weight of a vote
_NEIGHBOUR_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_PARENT_STEPS = np.array([(0, 0), (1, 1), (0, 1), (1, 0)])


def inpaint_by_exemplars(
    rgb: np.ndarray, invalid_mask: np.ndarray, hole_mask: np.ndarray, radius: int, rng: np.random.Generator
) -> np.ndarray:
    """Fill the holes with a weighted mean of the intact patches that match them, from coarse to fine.

    Args:
        rgb: Float32 (H, W, 3) on [0, 1], with a smooth fill at every invalid pixel.
        invalid_mask: Boolean (H, W), True at the pixels that are not copied.
        hole_mask: Boolean (H, W), True at the invalid pixels to fill.
        radius: A patch's side is `2 * radius + 2` pixels at each scale.
        rng: Subsamples the source patches.

    Returns:
        Float32 (H, W, 3), equal to `rgb` outside the holes.
    """
    patch_size = 2 * radius + 2
    depth = compute_distance_to(~invalid_mask)
    max_depth = depth.max(where=hole_mask, initial=0)
    factor = _MIN_EXHAUSTIVE_FACTOR
    while max_depth > _MAX_COARSE_DEPTH * factor and min(hole_mask.shape) > 2 * factor * _MIN_COARSE_SIZE:
        factor *= 2
    margin = factor * patch_size // 2
    padding = [*((margin, margin + -(size + 2 * margin) % (_STRIDE * factor)) for size in hole_mask.shape), (0, 0)]
    padded_rgb = np.pad(rgb, padding, "symmetric")
    padded_masks = np.pad(np.dstack([depth, hole_mask, invalid_mask]), padding, "symmetric")

    coarser = None
    while factor:
        scale = _Scale(padded_rgb, padded_masks, factor, patch_size)
        if coarser:
            scale.upsample_fill(coarser)
        if not coarser or factor >= _MIN_EXHAUSTIVE_FACTOR:
            scale.search_exhaustively(rng, is_coarsest=not coarser)
        else:
            scale.search_locally(coarser)
        coarser, factor = scale, factor // 2
    return scale.image[margin:, margin:][: rgb.shape[0], : rgb.shape[1]]


class _Scale:
    """One level of the pyramid. `targets` and `matches` are patch corners (N, 2), as row and column."""

    def __init__(self, rgb: np.ndarray, masks: np.ndarray, factor: int, patch_size: int) -> None:
        """`masks` (H, W, 3) holds the depth, the hole mask and the invalid mask as floats."""
        self._size = patch_size
        self.image, masks = (
            cv2.resize(layer, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
            for layer in (rgb, masks)
        )
        self._depth = masks[..., :1] / factor
        self._hole_mask = masks[..., 1] > 0.3
        means = cv2.boxFilter(masks, -1, (patch_size,) * 2, anchor=(0, 0))[: 1 - patch_size, : 1 - patch_size]
        self._invalid_fraction = means[..., 2]
        self._is_source = self._invalid_fraction <= self._invalid_fraction.min() + _MAX_INVALID_FRACTION
        self.targets = _STRIDE * np.argwhere(means[::_STRIDE, ::_STRIDE, 1] > 1e-4)
        self.matches = self.targets.copy()
        self._confidence = _CONFIDENCE_DECAY ** (means[*self.targets.T, 0] / factor)

    def upsample_fill(self, coarser: "_Scale") -> None:
        np.copyto(self.image, cv2.resize(coarser.image, None, fx=2, fy=2), where=self._hole_mask[..., None])

    def search_exhaustively(self, rng: np.random.Generator, *, is_coarsest: bool) -> None:
        """Alternate between matching and voting. A pixel's weight in a match falls with its depth."""
        sources = rng.permutation(np.argwhere(self._is_source))[:_MAX_SOURCE_COUNT]
        patches = self._gather_patches(self.image, sources)
        # With the queries below, this gives the weighted squared distance, less a constant for each target.
        keys = np.hstack([-2 * patches, np.square(patches).reshape(len(sources), -1, 3) @ np.ones(3, np.float32)])
        for iteration in range(1, _ITERATION_COUNT + 1):
            is_first = is_coarsest and iteration == 1
            weights = (
                _INITIAL_CONFIDENCE_DECAY if is_first else _CONFIDENCE_DECAY ** (1 / iteration)
            ) ** self._depth
            queries = np.hstack(
                [self._gather_patches(item, self.targets) for item in (self.image * weights, weights)]
            )
            self.matches = sources[(queries @ keys.T).argmin(axis=1)]
            self._vote(self._compute_costs(self._gather_patches(self.image, self.targets), self.matches))

    def search_locally(self, coarser: "_Scale") -> None:
        """Try the offsets of the four nearest coarser patches, then the best one's neighbours, and vote."""
        offsets = np.zeros((*(size // _STRIDE + 1 for size in coarser.image.shape[:2]), 2), int)
        offsets[*(coarser.targets // _STRIDE).T] = 2 * (coarser.matches - coarser.targets)
        parents = ((self.targets - self._size // 2) // (2 * _STRIDE)).clip(0)
        queries = self._gather_patches(self.image, self.targets)
        costs = np.full(len(queries), np.inf, np.float32)

        def keep_better(corners: np.ndarray) -> None:
            corners = corners.clip(0, np.subtract(self._is_source.shape, 1))
            new_costs = self._compute_costs(queries, corners)
            is_better = new_costs < costs
            costs[is_better], self.matches[is_better] = new_costs[is_better], corners[is_better]

        for step in _PARENT_STEPS:
            keep_better(self.targets + offsets[*(parents + step).T])
        for step in _NEIGHBOUR_STEPS:
            keep_better(self.matches + step)
        self._vote(costs)

    def _gather_patches(self, image: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Return the patches of `image` (H, W, C) at `corners` (N, 2), each flattened to a row."""
        channels = image.shape[-1]
        windows = sliding_window_view(image.reshape(len(image), -1), (self._size, self._size * channels))
        return windows[corners[:, 0], corners[:, 1] * channels].reshape(len(corners), self._size**2 * channels)

    def _compute_costs(self, queries: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Return the cost (N,) of matching each flattened patch of `queries` to the one at `corners` (N, 2)."""
        differences = self._gather_patches(self.image, corners) - queries
        distances = np.einsum("nd,nd->n", differences, differences) + np.float32(1e-3)
        penalties = 1 + _INVALID_PENALTY * self._invalid_fraction[*corners.T]
        return distances * penalties + np.float32(1e3) * ~self._is_source[*corners.T]

    def _vote(self, costs: np.ndarray) -> None:
        """Set each hole pixel to the weighted mean of the matches that cover it."""
        cell_count = self._size // _STRIDE  # along a patch
        weights = self._confidence / (costs + np.float32(_MIN_COST))
        patches = self._gather_patches(self.image, self.matches) * weights[:, None]
        patches = patches.reshape(-1, cell_count, _STRIDE, cell_count, _STRIDE * 3)
        height, width = (size // _STRIDE for size in self._hole_mask.shape)
        sums = np.zeros((height * width, _STRIDE, _STRIDE * 3), np.float32)
        totals = np.full(height * width, 1e-30, np.float32)
        cells = self.targets // _STRIDE @ (width, 1)
        for row, column in itertools.product(range(cell_count), repeat=2):
            sums[cells + row * width + column] += patches[:, row, :, column]
            totals[cells + row * width + column] += weights
        means = (sums / totals[:, None, None]).reshape(height, width, _STRIDE, -1).swapaxes(1, 2)
        np.copyto(self.image, means.reshape(self.image.shape), where=self._hole_mask[..., None])
