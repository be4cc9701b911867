"""Synthesises a hole's high-frequency residual from the most similar intact patches.

PatchMatch averages many patches and favours flat ones, so its fills have too little contrast. Here patches are
also matched by gradient energy, and each position takes a single patch.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dipst_tf.imaging.filters import average_channels, blur, dilate_square, inpaint_harmonic
from dipst_tf.imaging.patch_synthesis import DUPLICATE_RADIUS, OverlapAddBuffer, ReusePenalty
from dipst_tf.imaging.regions import Box, find_regions
from dipst_tf.imaging.tiling import find_masked_tiles
from dipst_tf.methods.synthesis.contrast import ContrastModel, compute_attenuation, compute_form_contrast
from dipst_tf.methods.synthesis.kriging import RGB_TO_OPPONENT

_GRID_STEP = 2  # pixels; patches are compared at half resolution
_TAP_COUNT = 6  # sample points along a patch's side
_BLOCK_SIZE = 160  # pixels; the patches of one block share their candidate sources
_BLOCK_GAP = 16  # grid steps; targets this close are in one region
_SEARCH_RADIUS = 112  # pixels around a block
_CANDIDATE_COUNT = 200
_GRADIENT_ENERGY_WEIGHT = 3
_DISTANCE_SCALE = 200  # pixels at which a source's cost doubles
_INVALID_PENALTY = 4
_MAX_INVALID_FRACTION = 0.25  # of a source, above that of the best one nearby
_REUSE_FACTOR = 1.3
_FORM_TOLERANCE = 0.6
_FORM_PENALTY = 2


MapFunction = Callable[[Callable, Iterable], Iterable]
"""Like `map`, but it may use threads."""


class PatchScale(NamedTuple):
    size: int
    stride: int
    sigma: float
    """The residual of a blur of this sigma is copied."""
    mean_removal: float
    """The fraction of a patch's mean colour that matching ignores."""


FINE = PatchScale(24, 16, 4, 0.7)
COARSE = PatchScale(48, 32, 10, 0.5)


class TextureSynthesizer:
    """Draws texture from float `source_image` (H, W, 3), which holds any sharp fill where
    `invalid_mask` is True.
    """

    def __init__(
        self,
        source_image: np.ndarray,
        invalid_mask: np.ndarray,
        rng: np.random.Generator,
        map_function: MapFunction,
        max_source_count: int,
    ) -> None:
        # A small image has no more distinct patches than this; the rest would be its mirrored padding.
        self._max_source_count = min(max_source_count, max(invalid_mask.size // _GRID_STEP**2, _CANDIDATE_COUNT))
        self._rng = rng
        self._map = map_function
        self._shape = invalid_mask.shape
        self._source_image = _pad_for_patches(source_image)
        self._invalid_mask = _pad_for_patches(invalid_mask)
        self._gradient_energy, self._contrast_model = self._run_concurrently(
            lambda: _compute_gradient_energy(average_channels(self._source_image)[..., 0], self._invalid_mask),
            lambda: ContrastModel(self._source_image, self._invalid_mask),
        )

    def _run_concurrently(self, *calls: Callable[[], Any]) -> list[Any]:
        return list(self._map(operator.call, calls))

    def synthesize(
        self, base_image: np.ndarray, target_mask: np.ndarray, scale: PatchScale, count: int
    ) -> np.ndarray:
        """Return `count` residuals (count, H, W, 3) that suit the colours of `base_image` (H, W, 3) in
        `target_mask` (H, W).
        """
        size = scale.size
        base_image, target_mask = _pad_for_patches(base_image), _pad_for_patches(target_mask)
        expected, band, base_forms, features = self._run_concurrently(
            lambda: self._contrast_model.predict_log_contrast(base_image, target_mask),
            lambda: self._source_image - blur(self._source_image, scale.sigma),
            lambda: compute_form_contrast(base_image),
            lambda: self._compute_features(base_image),
        )
        expected[..., 1:] = np.maximum(expected[..., 1:], base_forms)  # an edge may take the texture of an edge
        buffer = OverlapAddBuffer((count, *band.shape), size, size - scale.stride)
        patches, contrasts = (
            sliding_window_view(layer, (size, size, layer.shape[-1]))[:, :, 0]
            for layer in (band, self._contrast_model.measured)
        )
        for (top, left), sources in self._match_patches(features, target_mask, expected[..., 1], scale, count):
            slices = np.s_[top : top + size, left : left + size]
            buffer.add_patch(
                slices, patches[*sources.T], compute_attenuation(contrasts[*sources.T], expected[slices])
            )
        return buffer.normalize()[:, *Box(0, 0, *self._shape).translate(COARSE.size, COARSE.size).slices]

    def _compute_features(self, base_image: np.ndarray) -> np.ndarray:
        """Return the colours of `base_image` (H, W, 3) and the paint's gradient energy, on the grid."""
        colours = blur(base_image, 1.5)[::_GRID_STEP, ::_GRID_STEP] @ RGB_TO_OPPONENT.T
        return np.dstack([colours, _GRADIENT_ENERGY_WEIGHT * self._gradient_energy])

    def _match_patches(
        self,
        features: np.ndarray,
        target_mask: np.ndarray,
        expected_forms: np.ndarray,
        scale: PatchScale,
        count: int,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the corner (2,) of each target patch and the corners (count, 2) of its sources, the best first.

        A source with a stronger form than the log contrast `expected_forms` (H, W) costs more.
        """
        size = scale.size // _GRID_STEP
        frame = Box(0, 0, *((length - scale.size) // _GRID_STEP + 1 for length in target_mask.shape))
        invalid_fraction, target_fraction = (
            _compute_patch_means(mask, size)[frame.slices] for mask in (self._invalid_mask, target_mask)
        )
        stride = scale.stride // _GRID_STEP
        on_grid = np.zeros_like(target_fraction, bool)
        on_grid[self._rng.integers(stride) :: stride, self._rng.integers(stride) :: stride] = True

        source_forms, target_forms = (
            cv2.dilate(forms[::_GRID_STEP, ::_GRID_STEP], np.ones((size, size), np.uint8), anchor=(0, 0))
            for forms in (self._contrast_model.measured[..., 1], expected_forms + _FORM_TOLERANCE)
        )
        compute_descriptors = _build_descriptor_function(features, scale)
        target_corners = on_grid & (target_fraction > 1e-3)

        def compute_costs(task: tuple[Box, np.random.Generator]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            block, rng = task
            targets = np.argwhere(target_corners[block.slices]) + block[:2]
            search_box = block.expand(_SEARCH_RADIUS // _GRID_STEP, frame)
            max_invalid_fraction = invalid_fraction[search_box.slices].min() + _MAX_INVALID_FRACTION
            sources = np.argwhere(invalid_fraction[search_box.slices] <= max_invalid_fraction) + search_box[:2]
            sources = sources[
                np.sort(rng.choice(len(sources), min(len(sources), self._max_source_count), replace=False))
            ]
            costs = _compute_squared_distances(
                compute_descriptors(targets), compute_descriptors(sources)
            ) + np.float32(1e-3)
            target_offsets, source_offsets = (
                (corners - block[:2]).astype(np.float32) for corners in (targets, sources)
            )
            distances = _GRID_STEP * np.sqrt(_compute_squared_distances(target_offsets, source_offsets))
            costs *= (1 + distances / _DISTANCE_SCALE) * (1 + _INVALID_PENALTY * invalid_fraction[*sources.T])
            costs *= 1 + _FORM_PENALTY * np.maximum(source_forms[*sources.T] - target_forms[*targets.T, None], 0)
            costs[distances < 8] = np.inf  # itself
            return targets, sources, costs

        blocks = [
            tile.box
            for tile in find_masked_tiles(
                target_corners,
                _BLOCK_SIZE // _GRID_STEP,
                regions=find_regions(target_corners, _BLOCK_GAP),
                shrink=True,
            )
        ]
        reuse_penalty = ReusePenalty(invalid_fraction.shape, _REUSE_FACTOR)
        for targets, sources, costs in self._map(
            compute_costs, zip(blocks, self._rng.spawn(len(blocks)), strict=True)
        ):
            source_indices = np.ravel_multi_index(sources.T, invalid_fraction.shape)
            for target, cost in zip(targets, costs, strict=True):
                chosen = _select_distinct_best(sources, cost * reuse_penalty.penalties.take(source_indices), count)
                reuse_penalty.record_use(*chosen[0])
                yield _GRID_STEP * target, _GRID_STEP * chosen


def _pad_for_patches(image: np.ndarray) -> np.ndarray:
    """Mirror-pad `image` (H, W, ...), so that patches can extend past it and even a sliver contains some."""
    return np.pad(image, [(COARSE.size, COARSE.size)] * 2 + [(0, 0)] * (image.ndim - 2), "symmetric")


def _compute_gradient_energy(lightness: np.ndarray, invalid_mask: np.ndarray) -> np.ndarray:
    """Return the vertical, horizontal and stroke-scale variation of `lightness` (H, W) on the grid, inpainted in
    holes.
    """
    valid_mask = ~dilate_square(invalid_mask, 1)
    variation = abs(np.dstack([*np.gradient(lightness), lightness - blur(lightness, 3)]))
    sums = blur(np.dstack([variation, np.ones_like(lightness)]) * valid_mask[..., None], 3)[
        ::_GRID_STEP, ::_GRID_STEP
    ]
    return inpaint_harmonic(sums[..., :3] / np.maximum(sums[..., 3:], 1e-4), sums[..., 3] < 0.3)


def _build_descriptor_function(features: np.ndarray, scale: PatchScale) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from patch corners (N, 2) to rows of `features` (H, W, C) sampled at the taps."""
    step = scale.size // _GRID_STEP // _TAP_COUNT
    channels = features.shape[-1]
    features = features[step // 2 :, step // 2 :]
    features = np.pad(features, [(0, step + -length % step) for length in features.shape[:2]] + [(0, 0)])
    # Split by phase, a row of taps lies together in memory, and is several times as quick to gather.
    phases = np.ascontiguousarray(
        features.reshape(len(features) // step, step, -1, step, channels).transpose(1, 3, 0, 2, 4)
    )
    taps = sliding_window_view(phases.reshape(*phases.shape[:3], -1), (_TAP_COUNT, _TAP_COUNT * channels), (2, 3))
    colours = np.tile(np.eye(channels, 3, dtype=np.float32), (_TAP_COUNT**2, 1))

    def compute_descriptors(corners: np.ndarray) -> np.ndarray:
        (rows, columns), phase = np.divmod(corners.T, step)
        values = taps[*phase, rows, columns * channels].reshape(len(corners), -1)
        values -= (values @ colours) @ (scale.mean_removal / _TAP_COUNT**2 * colours.T)
        return values

    return compute_descriptors


def _compute_patch_means(mask: np.ndarray, size: int) -> np.ndarray:
    """Return the fraction of True pixels of `mask` (H, W) in each patch, indexed by its corner on the grid."""
    pixels = size * _GRID_STEP
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (pixels, pixels), anchor=(0, 0))[
        ::_GRID_STEP, ::_GRID_STEP
    ]


def _compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the squared distances (N, M) between the rows of `first` (N, D) and `second` (M, D)."""
    squared_norms = np.einsum("nd,nd->n", first, first)[:, None] + np.einsum("nd,nd->n", second, second)
    return np.maximum(squared_norms - 2 * first @ second.T, 0)


def _select_distinct_best(sources: np.ndarray, costs: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` `sources` (N, 2) of lowest `costs` (N,) that are not near-duplicates, if there are so
    many.
    """
    if count == 1:
        return sources[[costs.argmin()]]
    shortlist = np.argpartition(costs, min(_CANDIDATE_COUNT, len(costs) - 1))[:_CANDIDATE_COUNT]
    remaining = sources[shortlist[np.argsort(costs[shortlist])]]
    chosen = []
    for _ in range(count):
        chosen.append(remaining[0])
        is_distinct = abs(remaining - remaining[0]).max(axis=1) >= DUPLICATE_RADIUS
        if is_distinct.any():
            remaining = remaining[is_distinct]
    return np.array(chosen)
