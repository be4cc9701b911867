"""Fades a fine crack network, by subtracting the colour change that a small U-Net attributes to it."""

import logging

import numpy as np
import scipy

from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.feature_map import FeatureMap
from dipst_tf.imaging.filters import apply_ramp, average_channels, blur, inpaint_harmonic
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.regions import Box, compute_block_means
from dipst_tf.imaging.tiling import find_masked_tiles
from dipst_tf.networks.detector_input import build_detector_input, compute_detail, pad_to_multiple
from dipst_tf.networks.portable import load_onnx_network
from dipst_tf.networks.weights import CRAQUELURE

_TILE_SIZE = 1280  # pixels
_TILE_MARGIN = 96  # pixels
_CELL_SIZE = 16  # pixels
_LOGIT_SIGMA = 1.5  # cells over which the network's logits are averaged, as in training
_SPREAD_SIGMA = 12  # cells; a craquelure is faded evenly over this distance, even where it is hard to see
_PRESENCE_RANGE = 0.45, 0.6  # the mean probability of craquelure nearby, over which fading sets in
_DETAIL_SIGMA = 1.5  # pixels
_GAIN_SIGMA = 6  # pixels
_MAX_GAIN = 4
_LIMIT_SIGMA = 4  # pixels
_MAX_REMOVED_FRACTION = 0.85  # the rest is the paint's own grain; removing it would oversmooth the paint

log = logging.getLogger(__name__)


def fade_craquelure(
    pixels: np.ndarray,
    encoding: Encoding,
    target_mask: np.ndarray,
    invalid_mask: np.ndarray,
    amount: float,
    progress: ProgressCallback,
) -> None:
    """Fade the craquelure of stored `pixels` (H, W, C) in place.

    Args:
        pixels: The scan.
        encoding: Of `pixels`.
        target_mask: Boolean (H, W), True at the pixels that may change.
        invalid_mask: Boolean (H, W), True at the pixels that may not be read.
        amount: The fraction of the cracks to remove, from 0 to 1.
        progress: Called with the fraction of the work that is done.
    """
    source = MaskedImage(pixels, invalid_mask, None, encoding)
    tiles = find_masked_tiles(target_mask, _TILE_SIZE, _TILE_MARGIN)
    changes = []
    weighted_probabilities = np.zeros([*(-(-size // _CELL_SIZE) for size in target_mask.shape), 2], np.float32)
    for done_count, tile in enumerate(tiles, 1):
        change, logits = predict_cracks(inpaint_harmonic(*source.read_region(tile.window)))
        changes.append(change[tile.inner_slices].astype(np.float16))
        cell_logits = blur(compute_block_means(logits, _CELL_SIZE), _LOGIT_SIGMA)
        weights = compute_block_means((~invalid_mask[tile.window.slices]).astype(np.float32), _CELL_SIZE)
        tile_probabilities = np.dstack([scipy.special.expit(cell_logits) * weights, weights])
        inner_cells = tile.box.relative_to(tile.window).downscale(_CELL_SIZE)
        weighted_probabilities[tile.box.downscale(_CELL_SIZE).slices] = tile_probabilities[inner_cells.slices]
        progress(done_count / len(tiles))

    total, weight = np.split(blur(weighted_probabilities, _SPREAD_SIGMA), 2, axis=-1)
    presence = apply_ramp(total / (weight + np.float32(1e-6)), *_PRESENCE_RANGE)
    gain_map = FeatureMap(
        amount * _MAX_REMOVED_FRACTION * presence,
        Box(0, 0, *np.multiply(weighted_probabilities.shape[:2], _CELL_SIZE)),
    )
    target = MaskedImage(pixels, target_mask.copy(), None, encoding)
    for (box, _), change in zip(tiles, changes, strict=True):
        gain = gain_map.project_onto(None, box)
        target.write_region(box, source.read_region(box)[0] - gain * change, gain[..., 0] > 0)
    cracked_fraction = np.average(presence[..., 0] > 0, weights=weighted_probabilities[..., 1] + 1e-9)
    log.info("Found fine craquelure on %.0f%% of the treated area.", 100 * cracked_fraction)


def predict_cracks(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the change (H, W, 3) that any fine cracks made to `rgb` (H, W, 3), and their logits (H, W)."""
    padded = pad_to_multiple(rgb)
    (output,) = load_onnx_network(CRAQUELURE.find(None))(build_detector_input(padded))
    crop = np.s_[: len(rgb), : rgb.shape[1]]
    change = output[crop][..., :3] * compute_detail(padded)[1][crop]
    # The network shrinks its estimate where it is unsure, which would fade unevenly. A local least-squares fit of
    # the estimate to the scan's detail undoes that.
    detail, change_detail = (image - blur(image, _DETAIL_SIGMA) for image in (rgb, change))
    product, power = (
        blur(average_channels(image * change_detail), _GAIN_SIGMA) for image in (detail, change_detail)
    )
    change *= np.clip(product / (power + np.float32(1e-7)), 1, _MAX_GAIN)
    # No pixel moves past the mean of its surroundings, so the gain cannot add a pattern or a colour.
    limit = rgb - blur(rgb, _LIMIT_SIGMA)
    return change.clip(np.minimum(limit, 0), np.maximum(limit, 0)), output[crop][..., 3]
