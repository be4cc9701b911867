"""Fades a fine crack network, by subtracting the colour change that a small U-Net attributes to it."""

import dataclasses
import functools
import hashlib
import threading

import numpy as np
import scipy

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
_SPREAD_RADIUS = 64 * _CELL_SIZE  # pixels beyond which a blur of `_SPREAD_SIGMA` has no effect
_CACHED_TILE_COUNT = 16


@dataclasses.dataclass(frozen=True)
class _Window:
    """A tile's input. It compares by `key`, so that an edit recomputes only the tiles that it reaches."""

    key: bytes
    content: list[np.ndarray] = dataclasses.field(compare=False)
    """Float RGB (H, W, 3) and the invalid mask. It is emptied once used, since the cache keeps this object."""


@functools.lru_cache(_CACHED_TILE_COUNT)
def predict_window(window: _Window) -> tuple[np.ndarray, np.ndarray]:
    """Return the cracks' change as float16 (H, W, 3), and each cell's weighted probability and weight."""
    rgb, invalid_mask = window.content
    window.content.clear()
    change, logits = predict_cracks(inpaint_harmonic(rgb, invalid_mask))
    cell_logits = blur(compute_block_means(logits, _CELL_SIZE), _LOGIT_SIGMA)
    weights = compute_block_means((~invalid_mask).astype(np.float32), _CELL_SIZE)
    return change.astype(np.float16), np.dstack([scipy.special.expit(cell_logits) * weights, weights])


class CraquelureEstimator:
    """Estimates the craquelure of `image` in the tiles that hold a True pixel of `target_mask` (H, W)."""

    def __init__(self, image: MaskedImage, target_mask: np.ndarray) -> None:
        self._image = image
        self._tiles = {tile.box: tile for tile in find_masked_tiles(target_mask, _TILE_SIZE, _TILE_MARGIN)}
        self.boxes = list(self._tiles)
        self._predictions: dict[Box, tuple[np.ndarray, np.ndarray]] = {}
        self._lock = threading.Lock()

    def estimate_change(self, box: Box, amount: float) -> tuple[np.ndarray, np.ndarray]:
        """Return float RGB (H, W, 3) to subtract from one of `boxes`, and the mask of where it has craquelure."""
        frame = self._image.frame
        weighted_probabilities = np.zeros([*frame.downscale(_CELL_SIZE)[2:], 2], np.float32)
        for other in filter(box.expand(_SPREAD_RADIUS, frame).intersects, self.boxes):
            weighted_probabilities[other.downscale(_CELL_SIZE).slices] = self._predict_tile(other)[1]
        total, weight = np.split(blur(weighted_probabilities, _SPREAD_SIGMA), 2, axis=-1)
        presence = apply_ramp(total / (weight + np.float32(1e-6)), *_PRESENCE_RANGE)
        grid_box = Box(0, 0, *np.multiply(presence.shape[:2], _CELL_SIZE))
        gain = FeatureMap(amount * _MAX_REMOVED_FRACTION * presence, grid_box).project_onto(None, box)
        return gain * self._predict_tile(box)[0], gain[..., 0] > 0

    def _predict_tile(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            if box not in self._predictions:
                tile = self._tiles[box]
                rgb, invalid_mask = self._image.read_region(tile.window)
                digest = hashlib.sha256(repr(rgb.shape).encode() + np.packbits(invalid_mask).tobytes())
                digest.update(np.ascontiguousarray(rgb).data)
                change, cells = predict_window(_Window(digest.digest(), [rgb, invalid_mask]))
                inner_cells = box.relative_to(tile.window).downscale(_CELL_SIZE)
                self._predictions[box] = change[tile.inner_slices], cells[inner_cells.slices]
            return self._predictions[box]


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
