"""The kriging prediction of a region, before texture is added."""

import numpy as np

from dipst_tf.imaging.filters import blur, compute_distance_to, inpaint_harmonic
from dipst_tf.imaging.regions import Box, find_regions
from dipst_tf.imaging.tiling import Tile
from dipst_tf.methods.synthesis.kriging import (
    SIZE_MULTIPLE,
    Kriging,
    interpolate_spectra,
    merge_opponent_planes,
    mix_lightness_spectra,
    split_opponent_planes,
)
from dipst_tf.methods.synthesis.texture import MapFunction

_WINDOW_SIZE = 32  # pixels
_WIDE_WINDOW_SIZE = 64  # pixels
_BORDER = SIZE_MULTIPLE // 2  # no window is centred on the outermost pixels
_STEPS_BY_ROUND = (3, 3, 4, 6)  # solver steps; each round re-estimates the spectra from the last one's result
_COLOUR_STEP_COUNT = 3
_SPECTRUM_UPDATE_RATE = 0.9
_POWER_FLOOR = 5e-6  # faint patterns are continued across a crack
_WIDE_POWER_FLOOR = 5e-5  # but not across a wide hole
_MIN_SPLIT_LENGTH = 384  # pixels
_MAX_SPLIT_DEPTH = 6  # pixels
_HARMONIC_WEIGHT = 0.7
_HARMONIC_BLEND_SIGMA = 20  # pixels


def predict_holes(
    estimates: np.ndarray,
    hole_mask: np.ndarray,
    invalid_mask: np.ndarray,
    interior_mask: np.ndarray,
    map_function: MapFunction = map,
) -> np.ndarray:
    """Return the prediction as float RGB (H, W, 3). Holes that lie close together are solved together.

    Args:
        estimates: Float RGB (N, H, W, 3), with every invalid pixel filled.
        hole_mask: Boolean (H, W), True at the pixels to fill.
        invalid_mask: Boolean (H, W), True at all unknown pixels.
        interior_mask: Boolean (H, W), True at the hole pixels that are far from intact paint.
        map_function: Runs the clusters, possibly in threads.
    """

    def solve_tile(tile: Tile) -> np.ndarray:
        box = tile.window
        padding = [(_BORDER, _BORDER + -size % SIZE_MULTIPLE) for size in (box.height, box.width)]
        masks = (np.pad(mask[box.slices], padding, "symmetric") for mask in (invalid_mask, interior_mask))
        image = _solve_kriging(np.pad(estimates[:, *box.slices], [(0, 0), *padding, (0, 0)], "symmetric"), *masks)
        return image[_BORDER:, _BORDER:][tile.inner_slices]

    prediction = estimates.mean(axis=0)
    tiles = [
        tile for cluster in find_regions(hole_mask, _WINDOW_SIZE) for tile in _split_cluster(cluster, invalid_mask)
    ]
    tiles.sort(key=lambda tile: -tile.window.area)  # so that the threads end together
    for (box, _), image in zip(tiles, map_function(solve_tile, tiles), strict=True):
        np.copyto(prediction[box.slices], image, where=invalid_mask[box.slices][..., None])
    return prediction


def _split_cluster(cluster: Box, invalid_mask: np.ndarray) -> list[Tile]:
    """Halve a large cluster, for two cores, along a line that crosses no deep hole of `invalid_mask` (H, W)."""
    axis = int(cluster.width > cluster.height)
    length = max(cluster.height, cluster.width)
    if length < _MIN_SPLIT_LENGTH:
        return [Tile(cluster, cluster)]
    depths = compute_distance_to(~invalid_mask[cluster.slices]).max(axis=1 - axis)
    offset = length // 3 + int(depths[length // 3 : 2 * length // 3].argmin())
    if depths[offset] > _MAX_SPLIT_DEPTH:
        return [Tile(cluster, cluster)]
    start, end = (("top", "bottom"), ("left", "right"))[axis]
    halves = (cluster._replace(**{edge: cluster[axis] + offset}) for edge in (end, start))
    return [Tile.from_box(half, _BORDER, cluster) for half in halves]


def _solve_kriging(estimates: np.ndarray, unknown_mask: np.ndarray, interior_mask: np.ndarray) -> np.ndarray:
    """Like `predict_holes`, for one cluster whose sizes are padded for `Kriging`."""
    kriging = Kriging(
        unknown_mask,
        {_WINDOW_SIZE: unknown_mask, _WIDE_WINDOW_SIZE: interior_mask},
        _WIDE_POWER_FLOOR if interior_mask.any() else _POWER_FLOOR,
    )
    lightnesses, *hues = zip(*map(split_opponent_planes, estimates), strict=True)
    step_factor = 2 if interior_mask.any() else 1  # deep holes converge more slowly
    start = estimates.mean(axis=0)
    lightness, *starts = split_opponent_planes(start)
    spectra = kriging.estimate_spectra(*lightnesses)
    for round_index, steps in enumerate(_STEPS_BY_ROUND):
        if round_index:
            spectra = interpolate_spectra(spectra, kriging.estimate_spectra(lightness), _SPECTRUM_UPDATE_RATE)
        lightness = kriging.predict(lightness, spectra, steps * step_factor)
    planes = [
        kriging.predict(
            start, mix_lightness_spectra(kriging.estimate_spectra(*hue), spectra), _COLOUR_STEP_COUNT * step_factor
        )
        for start, hue in zip(starts, hues, strict=True)
    ]
    image = merge_opponent_planes([lightness, *planes])
    if interior_mask.any():  # far from intact paint, the harmonic fill has more reliable low frequencies
        image += (
            _HARMONIC_WEIGHT
            * unknown_mask[..., None]
            * blur(inpaint_harmonic(image, unknown_mask) - image, _HARMONIC_BLEND_SIGMA)
        )
    return image
