"""Initial estimates: exemplar-based fills, and a harmonic fill."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from dipst_tf.imaging.filters import (
    apply_ramp,
    average_channels,
    blur,
    compute_distance_to,
    dilate_square,
    inpaint_harmonic,
)
from dipst_tf.imaging.regions import Box, find_regions
from dipst_tf.imaging.tiling import Tile, find_masked_tiles
from dipst_tf.methods.synthesis.exemplars import inpaint_by_exemplars
from dipst_tf.methods.synthesis.texture import MapFunction

_MIN_EXEMPLAR_DEPTH = 7  # pixels; in shallower holes the harmonic fill is as good
_TILE_SIZE = 256  # pixels
_SEARCH_RADIUS = 64  # pixels around a tile
_GRADIENT_SIGMA = 1.5  # pixels
_COHERENCE_SIGMA = 11  # pixels
_MIN_GRADIENT = 0.002  # on [0, 1], for each pixel
_COHERENCE_RANGE = 0.3, 0.6
_TILE_OVERLAP = 8  # pixels


def compute_initial_estimates(
    rgb: np.ndarray,
    hole_mask: np.ndarray,
    invalid_mask: np.ndarray,
    patch_radii: Sequence[int],
    rng: np.random.Generator,
    map_function: MapFunction = map,
) -> np.ndarray:
    """Return float RGB (N, H, W, 3): a fill for each of `patch_radii` if any hole is deep, then the harmonic one.

    `rgb` is float (H, W, 3). The boolean (H, W) masks are True at the pixels to fill, and at all unknown ones.
    """
    harmonic_fill = inpaint_harmonic(rgb, invalid_mask)
    deep_mask = hole_mask & (compute_distance_to(~invalid_mask) > _MIN_EXEMPLAR_DEPTH)
    if not patch_radii or not deep_mask.any():
        return harmonic_fill[None]
    estimates = np.repeat(harmonic_fill[None], 1 + len(patch_radii), axis=0)
    target_mask = invalid_mask & dilate_square(deep_mask, _MIN_EXEMPLAR_DEPTH + 2)
    frame = Box(0, 0, *hole_mask.shape)

    def inpaint_tile(task: tuple[tuple[Tile, int], np.random.Generator]) -> None:
        (tile, index), tile_rng = task
        window = tile.window.slices
        overlap_mask = Tile(tile.box.expand(_TILE_OVERLAP, frame), tile.window).isolate_mask(target_mask)
        fill = inpaint_by_exemplars(
            harmonic_fill[window], invalid_mask[window], overlap_mask, patch_radii[index], tile_rng
        )
        # Exemplars predict an edge or a line well. Elsewhere they would only invent forms.
        near = Tile.from_box(
            tile.box.relative_to(tile.window), 2 * _COHERENCE_SIGMA, Box(0, 0, *overlap_mask.shape)
        )
        edge_weight = apply_ramp(
            _compute_coherence(fill[near.window.slices])[near.inner_slices], *_COHERENCE_RANGE
        )
        estimates[index][tile.box.slices] += edge_weight * (fill - harmonic_fill[window])[tile.inner_slices]

    tiles = find_masked_tiles(
        target_mask, _TILE_SIZE, _SEARCH_RADIUS, regions=find_regions(target_mask, 0), shrink=True
    )
    tasks = list(itertools.product(tiles, range(len(patch_radii))))
    list(map_function(inpaint_tile, zip(tasks, rng.spawn(len(tasks)), strict=True)))
    return estimates


def _compute_coherence(rgb: np.ndarray) -> np.ndarray:
    """Return the coherence (H, W, 1) of the structure tensor of `rgb` (H, W, 3), which is 1 along an edge."""
    smooth = blur(rgb, _GRADIENT_SIGMA)
    x_gradient, y_gradient = (cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    xx, yy, xy = (
        blur(average_channels(product), _COHERENCE_SIGMA)
        for product in (x_gradient**2, y_gradient**2, x_gradient * y_gradient)
    )
    return np.sqrt(np.square(xx - yy) + 4 * np.square(xy)) / (xx + yy + np.float32(_MIN_GRADIENT**2))
