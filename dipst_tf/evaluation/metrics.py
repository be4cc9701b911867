"""Full-reference image quality metrics, averaged over the holes."""

import functools
import math
from importlib import resources

import numpy as np
from skimage.metrics import structural_similarity

from dipst_tf.core.errors import InputError
from dipst_tf.core.runtime import ops, tf
from dipst_tf.imaging.pixels import compute_gradient_magnitude
from dipst_tf.imaging.regions import Box, shrink_to_mask
from dipst_tf.imaging.tiling import Tile, find_masked_tiles
from dipst_tf.networks.vgg import load_vgg_features, normalize_features

_SSIM_WINDOW = 7  # pixels
_TILE_SIZE = 768  # bounds memory
_STRIDE = 16  # pixels, of VGG16's deepest layer
_TILE_MARGIN = 128  # pixels; a multiple of the stride that covers that layer's receptive field


def compute_scores(result: np.ndarray, truth: np.ndarray, hole_mask: np.ndarray) -> dict[str, float]:
    """Score float RGB `result` against `truth`, both (H, W, 3) on [0, 1], over the True pixels of `hole_mask` (H,
    W).
    """
    frame = Box(0, 0, *hole_mask.shape)
    if min(hole_mask.shape) < _SSIM_WINDOW or not hole_mask.any():
        raise InputError(
            f"Scoring needs some loss, in an image at least {_SSIM_WINDOW} pixels a side.",
            code="nothing_to_score",
            parameter="mask",
        )
    totals = np.zeros(6)
    for box, _ in find_masked_tiles(hole_mask, _TILE_SIZE):
        if box != frame:  # a large scan's holes are mostly far smaller than a tile
            top, left, bottom, right = shrink_to_mask(box, hole_mask)
            start = top - top % _STRIDE, left - left % _STRIDE
            end = bottom + -bottom % _STRIDE, right + -right % _STRIDE
            box = Box(*start, *end).expand(0, box)
        tile = Tile.from_box(box, _TILE_MARGIN, frame)
        window = tile.window.slices
        composite = np.where(hole_mask[window][..., None], result[window], truth[window])
        totals += _compute_score_maps(composite, truth[window])[tile.inner_slices][hole_mask[box.slices]].sum(
            axis=0
        )
    l1, l2, ssim, lpips, fill_gradient, true_gradient = (totals / hole_mask.sum()).tolist()
    return {
        "psnr": -10 * math.log10(l2) if l2 else math.inf,
        "ssim": ssim,
        "lpips": lpips,
        "detail": fill_gradient / true_gradient if true_gradient else math.nan,
        "l1": l1,
        "l2": l2,
    }


def _compute_score_maps(result: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return (H, W, 6) for two float RGB images: L1, L2, SSIM, LPIPS and each one's gradient magnitude."""
    lpips = _compute_lpips_map(result, truth)
    result, truth = result.astype(np.float64), truth.astype(np.float64)
    _, ssim = structural_similarity(result, truth, data_range=1, channel_axis=2, full=True)
    l1, l2, ssim = (values.mean(axis=2) for values in (abs(result - truth), (result - truth) ** 2, ssim))
    gradients = [compute_gradient_magnitude(image) for image in (result, truth)]
    return np.dstack([l1, l2, ssim, lpips, *gradients])


@functools.cache
def _load_lpips_weights() -> list[np.ndarray]:
    with resources.files("dipst_tf.evaluation").joinpath("lpips_vgg.npz").open("rb") as file:
        return list(np.load(file).values())


def _compute_lpips_map(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the LPIPS v0.1 map (H, W) on VGG16 (Zhang et al. 2018) of two RGB images on [0, 1], in float32."""
    vgg = load_vgg_features("float32")
    distances = [
        ops.sum(
            ops.square(normalize_features(first_feature) - normalize_features(second_feature)) * weights,
            axis=-1,
            keepdims=True,
        )
        for first_feature, second_feature, weights in zip(
            vgg.extract_features(first), vgg.extract_features(second), _load_lpips_weights(), strict=True
        )
    ]
    return np.sum([tf.image.resize(distance, first.shape[:2])[0, ..., 0] for distance in distances], axis=0)
