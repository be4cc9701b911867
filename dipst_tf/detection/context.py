"""Semantic context for detection: DINOv2's patch tokens over a scan, at two scales."""

import functools
from pathlib import Path

import cv2
import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.imaging.feature_map import FeatureMap
from dipst_tf.imaging.regions import Box, resize_labels
from dipst_tf.imaging.tiling import Tile
from dipst_tf.networks import dinov2_weights
from dipst_tf.networks.dinov2_weights import PATCH_SIZE, WIDTH
from dipst_tf.networks.portable import Network, create_onnx_network
from dipst_tf.networks.weights import DINOV2

_FINE_STRIDE = 22  # pixels to a token
_MIN_COARSE_STRIDE = 44  # pixels
_TILE_SIZE = 28  # tokens; the coarse scale is always one tile, so that it sees the whole scan
_TILE_MARGIN = 1  # tokens
_IMAGENET_MEAN = np.float32(255) * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.float32(255) * np.array([0.229, 0.224, 0.225], np.float32)


def compute_context(
    rgb: np.ndarray, search_mask: np.ndarray | None = None, progress: ProgressCallback = ignore_progress
) -> list[FeatureMap]:
    """Return the fine and the coarse tokens of uint8 sRGB `rgb` (H, W, 3), in float16.

    Fine tokens are computed only near the True pixels of any boolean (H, W) `search_mask`.
    """
    frame = Box(0, 0, *rgb.shape[:2])
    coarse_stride = max(_MIN_COARSE_STRIDE, max(rgb.shape) / _TILE_SIZE)
    coarse_tokens = _compute_tokens(rgb, coarse_stride, None, ignore_progress)[..., WIDTH:]
    return [
        FeatureMap(_compute_tokens(rgb, _FINE_STRIDE, search_mask, progress), frame),
        FeatureMap(coarse_tokens, frame),
    ]


def _compute_tokens(
    rgb: np.ndarray, stride: float, search_mask: np.ndarray | None, progress: ProgressCallback
) -> np.ndarray:
    """Return (h, w, 1152): a token for about every `stride` pixels of `rgb` (H, W, 3)."""
    row_count, column_count = (max(1, round(size / stride)) for size in rgb.shape[:2])
    reduced = cv2.resize(rgb, (column_count * PATCH_SIZE, row_count * PATCH_SIZE), interpolation=cv2.INTER_AREA)
    patches = reduced.reshape(row_count, PATCH_SIZE, column_count, PATCH_SIZE, 3).transpose(0, 2, 4, 1, 3)
    is_searched = np.ones((row_count, column_count), bool)
    if search_mask is not None:
        is_searched = resize_labels(search_mask, (column_count, row_count))
    tokens = np.zeros((row_count, column_count, WIDTH * len(dinov2_weights.OUTPUT_BLOCKS)), np.float16)
    grid = Box(0, 0, row_count, column_count)
    tiles = [Tile.from_box(box, _TILE_MARGIN, grid) for box in grid.split_into_tiles(_TILE_SIZE, multiple=1)]
    for done_count, tile in enumerate(tiles, 1):
        if is_searched[tile.window.slices].any():
            tokens[tile.box.slices] = embed_patches(patches[tile.window.slices])[tile.inner_slices]
        progress(done_count / len(tiles))
    return tokens


def embed_patches(patches: np.ndarray) -> np.ndarray:
    """Run DINOv2 on uint8 `patches` (h, w, 3, 14, 14), and return their tokens (h, w, 1152)."""
    network, class_embedding, positions = _load_dinov2(DINOV2.find())
    row_count, column_count = patches.shape[:2]
    standardized = (patches - _IMAGENET_MEAN[:, None, None]) / _IMAGENET_DEVIATION[:, None, None]
    rows = np.insert(
        standardized.reshape(row_count * column_count, -1), 0, 0, axis=0
    )  # the class token has no patch
    resized = [cv2.resize(part, (column_count, row_count), interpolation=cv2.INTER_CUBIC) for part in positions]
    embeddings = np.vstack([class_embedding, np.dstack(resized).reshape(-1, WIDTH)])
    return network(rows, embeddings)[0][1:].reshape(row_count, column_count, -1)


@functools.cache
def _load_dinov2(path: Path) -> tuple[Network, np.ndarray, list[np.ndarray]]:
    """Return the network, the class embedding (1, 384), and the position embeddings in parts (37, 37, 4)."""
    weights = dinov2_weights.read_dinov2(path, dinov2_weights.NETWORK_WEIGHTS)
    class_token, positions = dinov2_weights.read_dinov2(
        path, (dinov2_weights.CLASS_TOKEN, dinov2_weights.POSITIONS)
    ).values()
    # The network adds the projection's bias to every row, and the class token is not projected.
    class_embedding = class_token[0] + positions[0, :1] - weights["embeddings.patch_embeddings.projection.bias"]
    size = round(positions.shape[1] ** 0.5)
    parts = np.split(
        positions[0, 1:].reshape(size, size, WIDTH), WIDTH // 4, axis=-1
    )  # OpenCV resizes four channels
    return create_onnx_network("dinov2", weights), class_embedding, list(map(np.ascontiguousarray, parts))
