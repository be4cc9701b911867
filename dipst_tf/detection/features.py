"""The features of a scan that the detector's head and the user's classifier both read, tile by tile."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.detection.context import compute_context
from dipst_tf.imaging.feature_map import FeatureMap
from dipst_tf.imaging.filters import blur
from dipst_tf.imaging.regions import Box
from dipst_tf.networks.detector_input import build_detector_input, pad_to_multiple
from dipst_tf.networks.portable import load_onnx_network
from dipst_tf.networks.weights import DETECTOR

_TILE_SIZE = 1280  # pixels
_TILE_MARGIN = 96  # pixels; the receptive field is a little larger, but its outer weights are negligible
CACHED_TILE_COUNT = 2


class TileFeatures(NamedTuple):
    """Float32 feature maps over one tile's window, which may extend past the scan."""

    logits: FeatureMap
    """The U-Net's, of a crack and of a loss, at stride 1."""
    decoded: list[FeatureMap]
    """The U-Net's decoder at strides 1, 2 and 4."""
    colours: FeatureMap
    """Lab at stride 1."""
    surroundings: FeatureMap
    """Lab at three blurs, its local extremes, and its roughness, at stride 4."""

    @property
    def window(self) -> Box:
        return self.logits.box


class ScanFeatures:
    """Computes features on demand, and caches those of a small scan.

    Args:
        rgb: The scan as uint8 sRGB (H, W, 3).
        search_mask: Boolean (H, W). Tiles without a True pixel are skipped.
        tile_size: The longest side of a tile, in pixels.
    """

    def __init__(
        self, rgb: np.ndarray, search_mask: np.ndarray | None = None, tile_size: int = _TILE_SIZE
    ) -> None:
        self.rgb, self._search_mask = rgb, search_mask
        self.frame = Box(0, 0, *rgb.shape[:2])
        tiles = self.frame.split_into_tiles(tile_size)
        self.tiles = [tile for tile in tiles if search_mask is None or search_mask[tile.slices].any()]
        self.get_tile_features = functools.lru_cache(CACHED_TILE_COUNT)(self._compute_tile_features)
        self._context: list[FeatureMap] = []

    def get_context(self, progress: ProgressCallback = ignore_progress) -> list[FeatureMap]:
        """Return the fine and the coarse tokens of the whole scan."""
        self._context = self._context or compute_context(self.rgb, self._search_mask, progress)
        return self._context

    def _compute_tile_features(self, tile: Box) -> TileFeatures:
        window = tile.expand(_TILE_MARGIN, self.frame)
        rgb = pad_to_multiple(self.rgb[window.slices]) / np.float32(255)
        window = Box(0, 0, *rgb.shape[:2]).translate(window.top, window.left)
        logits, *decoded = load_onnx_network(DETECTOR.find(None))(build_detector_input(rgb), count=4)
        lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        return TileFeatures(
            FeatureMap(logits, window),
            [FeatureMap(values, window) for values in decoded],
            FeatureMap(cv2.GaussianBlur(lab, (0, 0), 0.8), window),
            FeatureMap(describe_surroundings(lab), window),
        )


def describe_surroundings(lab: np.ndarray) -> np.ndarray:
    """Return (H / 4, W / 4, 15) for float32 `lab` (H, W, 3), whose sizes are multiples of 4."""

    def reduce_image(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)

    reduced, lightness = reduce_image(lab), np.ascontiguousarray(lab[..., 0])
    near, wide, widest = (blur(reduced, sigma) for sigma in (0.7, 3, 12))
    residuals = (reduce_image(abs(lightness - blur(lightness, sigma))) for sigma in (1, 3))
    roughness = [np.log(blur(residual, sigma) + 0.2) for residual in residuals for sigma in (0.7, 3)]
    kernel = np.ones((7, 7), np.uint8)
    extremes = [find_extreme(near[..., 0], kernel) - near[..., 0] for find_extreme in (cv2.dilate, cv2.erode)]
    return np.dstack([near, near - wide, near - widest, *extremes, *roughness])
