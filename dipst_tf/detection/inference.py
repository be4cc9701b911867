"""Runs the detector over a scan of any size, tile by tile."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.detection.features import CACHED_TILE_COUNT, ScanFeatures
from dipst_tf.detection.fusion import fuse_logits
from dipst_tf.detection.head import predict_logits
from dipst_tf.detection.lacunae import find_lacunae
from dipst_tf.imaging.colour import convert_to_srgb, detect_encoding
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.regions import Box
from dipst_tf.networks.weights import DETECTOR_HEAD

_STRIP_HEIGHT = 512  # pixels
_CONTEXT_FRACTION = 0.5  # of the progress bar
_LACUNA_STRIDE = 2  # pixels
_LACUNA_PROBABILITY = 253  # of 255; a lacuna is left out only at a low sensitivity
_MIN_LOGIT = -20  # where the scan is not searched


class TiledDetector:
    """Runs the detector on a scan, converted to sRGB from any depth and colour space.

    Args:
        image: The scan.
        search_mask: Boolean (H, W). Tiles without a True pixel are skipped.
        head_path: The weights of the detector's head, if not the shipped ones.
    """

    def __init__(
        self, image: ImageData, search_mask: np.ndarray | None = None, head_path: Path | None = None
    ) -> None:
        self.image, self.encoding = image, detect_encoding(image)
        rgb = np.empty((*image.pixels.shape[:2], 3), np.uint8)
        for top in range(0, len(rgb), _STRIP_HEIGHT):
            strip = dataclasses.replace(image, pixels=np.nan_to_num(image.pixels[top : top + _STRIP_HEIGHT]))
            rgb[top : top + _STRIP_HEIGHT] = np.asarray(convert_to_srgb(strip, self.encoding))
        self.features = ScanFeatures(rgb, search_mask)
        self.frame, self.tiles = self.features.frame, self.features.tiles
        self._head_path = head_path or DETECTOR_HEAD.find(None)
        self.predict_tile = functools.lru_cache(CACHED_TILE_COUNT)(self._predict_tile)

    def _predict_tile(self, tile: Box) -> np.ndarray:
        """Return float32 (h, w, 3): the logits of a crack and of a loss, and the head's own logit of a loss."""
        features = self.features.get_tile_features(tile)
        head_logits = predict_logits(self.features, features, self._head_path)
        logits = fuse_logits(head_logits, features.logits.values, features.colours.values)
        return np.dstack([logits, head_logits[..., 1]])[tile.relative_to(features.window).slices]

    def compute_context(self, progress: ProgressCallback) -> ProgressCallback:
        """Run DINOv2 unless that is done, and return the callback for the rest of `progress`."""
        self.features.get_context(scale_progress(progress, 0, _CONTEXT_FRACTION))
        return scale_progress(progress, _CONTEXT_FRACTION, 1 - _CONTEXT_FRACTION)

    def predict_probabilities(self, progress: ProgressCallback = ignore_progress) -> np.ndarray:
        """Return uint8 (2, H, W): the probability of a crack and of a loss, from 0 to 255."""
        progress = self.compute_context(progress)
        probabilities = np.zeros((2, self.frame.height, self.frame.width), np.uint8)
        reduced_logits = np.full(
            [-(-size // _LACUNA_STRIDE) for size in probabilities.shape[1:]], _MIN_LOGIT, np.float32
        )
        for done_count, tile in enumerate(self.tiles, 1):
            logits = self.predict_tile(tile)
            probabilities[:, *tile.slices] = quantize_probability(np.moveaxis(logits[..., :2], -1, 0))
            reduced_tile = tile.downscale(_LACUNA_STRIDE)
            reduced_logits[reduced_tile.slices] = logits[::_LACUNA_STRIDE, ::_LACUNA_STRIDE, 2]
            progress(done_count / len(self.tiles))
        if (lacuna_mask := find_lacunae(self.features.rgb, reduced_logits)) is not None:
            np.maximum(probabilities[1], _LACUNA_PROBABILITY, out=probabilities[1], where=lacuna_mask)
        return probabilities


def quantize_probability(logits: np.ndarray) -> np.ndarray:
    """Return the sigmoid of `logits`, of any shape, as uint8 from 0 to 255."""
    return np.uint8(128 + 127.5 * np.tanh(logits / 2))  # type: ignore[return-value]
