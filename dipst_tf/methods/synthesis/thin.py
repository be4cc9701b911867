"""Inpaints cracks and specks. Nearby paint determines them, so they need no generator and no optimiser."""

from collections.abc import Iterator
from multiprocessing.pool import ThreadPool

import numpy as np
from threadpoolctl import threadpool_limits

from dipst_tf.core.settings import SynthesisSettings
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.filters import compute_distance_to, dilate_square
from dipst_tf.imaging.regions import find_regions, shrink_to_mask
from dipst_tf.imaging.tiling import Tile, find_masked_tiles
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.synthesis.sampling import sample_fills

_MAX_TILE_SIZE = 512  # pixels
_TILE_MARGIN = 32  # pixels
_MIN_TILE_COUNT = 2  # so that a small image also uses several cores
_SEARCH_TILE_SIZE = 2048  # pixels


def find_thin_holes(job: Job, settings: SynthesisSettings) -> np.ndarray:
    """Return a boolean (H, W) mask of the hole pixels outside anything deeper than `thin_depth`.

    With a style image, none.
    """
    masked_image, radius = job.masked_image, 2 * settings.thin_depth
    thin_mask = np.zeros_like(masked_image.hole_mask)
    if job.style is not None or not radius:
        return thin_mask
    for tile in find_masked_tiles(masked_image.hole_mask, _SEARCH_TILE_SIZE, 2 * radius, shrink=True):
        wide_mask = dilate_square(
            compute_distance_to(~masked_image.invalid_mask[tile.window.slices]) > settings.thin_depth, radius
        )
        thin_mask[tile.box.slices] = masked_image.hole_mask[tile.box.slices] & ~wide_mask[tile.inner_slices]
    return thin_mask


def inpaint_thin_holes(job: Job, thin_mask: np.ndarray, settings: SynthesisSettings) -> Iterator[Fill]:
    """Return the fills of `thin_mask` (H, W).

    All are computed first, so that none depends on the order of the threads.
    """

    def inpaint_tile(tile: Tile) -> Fill:
        rng = np.random.default_rng([settings.seed, tile.box.top, tile.box.left])
        (sample,) = sample_fills(job, tile.window, tile.isolate_mask(thin_mask), settings, rng).samples
        return Fill(tile.box, sample[tile.inner_slices])

    size = min(_MAX_TILE_SIZE, max(_MAX_TILE_SIZE // 2, max(thin_mask.shape) // (16 * _MIN_TILE_COUNT) * 16))
    regions = [shrink_to_mask(region, thin_mask) for region in find_regions(thin_mask, _TILE_MARGIN)]
    tiles = find_masked_tiles(thin_mask, size, _TILE_MARGIN, regions=regions, shrink=True)
    fills = []
    # The pool already uses all cores, so BLAS threads would only add contention.
    with ThreadPool() as pool, threadpool_limits(1, "blas"):
        for tile_fill in pool.imap(inpaint_tile, tiles):
            fills.append(tile_fill)
            job.progress(len(fills) / len(tiles))
    return (Fill(box, to_rgb(pixels)) for box, pixels, _ in fills)
