"""Contextual attention (Yu et al. 2018), as matrix products, so that each image has its own mask."""

import itertools

from dipst_tf.core.backend import Tensor, keras, ops

_SOFTMAX_SCALE = 10.0


def _pad_by_one(features: Tensor) -> Tensor:
    """Zero-pad `features` (N, H, W, C) by one position on each side."""
    return ops.pad(features, [[0, 0], [1, 1], [1, 1], [0, 0]])


def _extract_windows(features: Tensor, size: int) -> list[Tensor]:
    """Return, for each offset in a `size` x `size` window, the values at every position as (N, positions, C)."""
    batch, height, width, channels = ops.shape(features)
    return [
        ops.reshape(features[:, y : height - size + 1 + y, x : width - size + 1 + x], (batch, -1, channels))
        for y, x in itertools.product(range(size), repeat=2)
    ]


def _propagate_scores(scores: Tensor) -> Tensor:
    """Add to `scores` (N, H, W, H, W) those of neighbouring pairs, so that neighbours tend to copy from
    neighbours.
    """
    y_padded = ops.pad(scores, [[0, 0], [1, 1], [0, 0], [1, 1], [0, 0]])
    scores = scores + y_padded[:, :-2, :, :-2] + y_padded[:, 2:, :, 2:]
    x_padded = ops.pad(scores, [[0, 0], [0, 0], [1, 1], [0, 0], [1, 1]])
    return scores + x_padded[:, :, :-2, :, :-2] + x_padded[:, :, 2:, :, 2:]


class ContextualAttention(keras.layers.Layer):
    """Reconstructs features from their own intact patches, matched at half their resolution.

    `features` is (N, H, W, C), and `holes` (N, 4H, 4W, 1) is 1 at the pixels to fill. Memory grows with the square
    of the area.
    """

    def call(self, features: Tensor, holes: Tensor) -> Tensor:
        matched = features[:, ::2, ::2]
        batch, height, width, _ = ops.shape(matched)
        patches = ops.concatenate(_extract_windows(_pad_by_one(matched), 3), axis=-1)
        keys = patches * ops.rsqrt(ops.sum(ops.square(patches), axis=-1, keepdims=True) + 1e-8)
        scores = ops.reshape(ops.einsum("bqc,bkc->bqk", patches, keys), (batch, height, width, height, width))
        scores = ops.reshape(_propagate_scores(scores), (batch, height * width, height * width))
        touches_hole = ops.max_pool(ops.max_pool(holes, 8, 8), 3, 1, "same")
        intact = 1 - ops.reshape(touches_hole, (batch, 1, height * width))
        attention = ops.softmax(scores * _SOFTMAX_SCALE - 1e9 * (1 - intact)) * intact

        # A 4 x 4 patch at stride 2 is 2 x 2 blocks of 2 x 2, and each block is pasted by one product.
        blocks = _extract_windows(ops.space_to_depth(_pad_by_one(features), 2), 2)
        pasted = sum(
            ops.pad(
                ops.reshape(ops.matmul(attention, block), (batch, height, width, block.shape[-1])),
                [[0, 0], [y, 1 - y], [x, 1 - x], [0, 0]],
            )
            for block, (y, x) in zip(blocks, itertools.product(range(2), repeat=2), strict=True)
        )
        return ops.depth_to_space(pasted, 2)[:, 1:-1, 1:-1] / 4

    def compute_output_shape(self, features_shape: tuple, holes_shape: tuple) -> tuple:
        return features_shape
