"""Runs the detector's head, which judges each pixel from the U-Net's features and DINOv2's context.

The head is a per-pixel network (`networks/detector_head.py`). Interpolation commutes with a linear layer, so
its wide layers run here on coarse grids.
"""

import functools
from pathlib import Path

import numpy as np

from dipst_tf.detection.features import ScanFeatures, TileFeatures
from dipst_tf.imaging.feature_map import FeatureMap
from dipst_tf.imaging.regions import Box
from dipst_tf.networks.portable import read_weights

_BROAD_STRIDE = 4  # pixels
_STRIP_HEIGHT = 32  # pixels; a strip's hidden values fit the processor's cache


def list_head_inputs(features: ScanFeatures, tile: TileFeatures) -> tuple[list[FeatureMap], list[FeatureMap]]:
    """Return the maps that the head reads at a stride of 4, and those that it reads at every pixel."""
    return [*features.get_context(), tile.decoded[2], tile.surroundings], [
        tile.logits,
        tile.decoded[0],
        tile.colours,
    ]


def predict_logits(features: ScanFeatures, tile_features: TileFeatures, weights_path: Path) -> np.ndarray:
    """Return the float32 logits (h, w, 2) of a crack and of a loss over the tile's window."""
    broad_kernel, broad_bias, link_kernel, fine_kernel, fine_bias, output_kernel, output_bias = _load_head(
        weights_path
    )
    window = tile_features.window
    broad_maps, fine_maps = list_head_inputs(features, tile_features)
    hidden = np.maximum(project_maps(broad_maps, broad_kernel, window, _BROAD_STRIDE) + broad_bias, 0)
    link = FeatureMap(hidden @ link_kernel + fine_bias, window)
    logits = np.empty((window.height, window.width, 2), np.float32)
    for top in range(window.top, window.bottom, _STRIP_HEIGHT):
        strip = window._replace(top=top, bottom=min(top + _STRIP_HEIGHT, window.bottom))
        inputs = np.dstack([fine_map.values[strip.relative_to(window).slices] for fine_map in fine_maps])
        hidden = inputs @ fine_kernel + link.project_onto(None, strip)
        logits[strip.relative_to(window).slices] = np.maximum(hidden, 0) @ output_kernel + output_bias
    return logits


def project_maps(maps: list[FeatureMap], kernel: np.ndarray, box: Box, stride: int) -> np.ndarray:
    """Return (h, w, K): the concatenated `maps` times `kernel` (C, K), on the grid of `box` at `stride`."""
    kernels = np.split(kernel, np.cumsum([feature_map.values.shape[-1] for feature_map in maps])[:-1])
    terms = (feature_map.project_onto(part, box, stride) for feature_map, part in zip(maps, kernels, strict=True))
    return functools.reduce(np.add, terms)


@functools.cache
def _load_head(path: Path) -> list[np.ndarray]:
    stored = read_weights(path)
    return [stored[name] for name in sorted(stored)]
