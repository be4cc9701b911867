"""PatchMatch (Barnes et al. 2009)."""

from collections.abc import Iterator

import numpy as np
import patchmatch
import scipy

from dipst_tf.core.settings import PatchSettings
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.filters import blur
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.imaging.regions import Box, find_regions
from dipst_tf.methods.job import Fill, Job, inpaint_regions

_MIN_SIZE = 48  # pixels; the library's pyramid ends at the short side, and leaves holes in a thin strip black
_MAX_ASPECT_RATIO = 10
_MAX_SOURCE_COUNT = 20_000


def inpaint_patchmatch(job: Job, settings: PatchSettings) -> Iterator[Fill]:
    """Yield the PatchMatch fill of each region of the job."""
    return inpaint_regions(
        job,
        find_regions(job.masked_image.hole_mask, settings.context),
        lambda box: match_patches(job.masked_image, box, settings.patch_radius, settings.seed),
    )


def match_patches(masked_image: MaskedImage, region: Box, radius: int, seed: int) -> np.ndarray:
    """Return `region` filled, as float RGB (H, W, 3)."""
    rgb, hole_mask = masked_image.read_context(region)
    if masked_image.output_dtype == np.uint8:
        return to_rgb(_run_patchmatch(to_uint8(rgb), hole_mask, radius, seed))
    # The library works in 8 bits, so they span only the paint's own range, and lower bits are added later.
    min_value = rgb[~hole_mask].min()
    value_range = max(np.ptp(rgb[~hole_mask]), np.float32(1 / 255))
    normalized_pixels = to_uint8((rgb - min_value) / value_range)
    filled_pixels = _run_patchmatch(normalized_pixels, hole_mask, radius, seed)
    quantized_fill = min_value + value_range * to_rgb(filled_pixels)
    return _restore_bit_depth(quantized_fill, rgb, hole_mask)


def _restore_bit_depth(quantized_fill: np.ndarray, rgb: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Write `quantized_fill` to the holes of `rgb` (H, W, 3), plus the rounding error of the most similar intact
    pixel.
    """
    descriptors = np.dstack([quantized_fill, blur(quantized_fill, 2)])
    sources = np.flatnonzero(~hole_mask)[:: np.count_nonzero(~hole_mask) // _MAX_SOURCE_COUNT + 1]
    nearest = scipy.spatial.KDTree(descriptors.reshape(-1, 6)[sources]).query(descriptors[hole_mask], eps=1)[1]
    rgb[hole_mask] = quantized_fill[hole_mask] + (rgb - quantized_fill).reshape(-1, 3)[sources[nearest]]
    return rgb


def _run_patchmatch(pixels: np.ndarray, hole_mask: np.ndarray, radius: int, seed: int) -> np.ndarray:
    """Fill the True pixels of `hole_mask` (H, W) in uint8 `pixels` (H, W, 3)."""
    size = max(_MIN_SIZE, 4 * radius, max(hole_mask.shape) // _MAX_ASPECT_RATIO)
    padding = [(0, max(0, size - length)) for length in hole_mask.shape]
    layers = np.pad(np.dstack([pixels, hole_mask]), [*padding, (0, 0)], "symmetric")
    patchmatch.set_random_seed(seed)
    filled = patchmatch.inpaint(layers[..., :3], layers[..., 3], patch_size=radius)
    return filled[: hole_mask.shape[0], : hole_mask.shape[1]]
