"""DINOv2-small's vision transformer, frozen, up to the last block that detection uses."""

from collections.abc import Mapping

import numpy as np

from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.networks.dinov2_weights import OUTPUT_BLOCKS, WIDTH

_HEAD_COUNT = 6
_HEAD_WIDTH = WIDTH // _HEAD_COUNT
_NORM_EPSILON = 1e-6


class Dinov2(keras.Model):
    """Maps `patches` (N, T, 588) and their `embeddings` (N, T, 384) to normalised tokens (N, T, 1152).

    A patch is 3 x 14 x 14 standardised values. Each token's embedding is added to its projected patch.
    """

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__(name="dinov2")
        self._parameters = {name: self.add_weight(array.shape, "zeros") for name, array in weights.items()}
        for name, array in weights.items():
            self._parameters[name].assign(array)
        self.built = True

    def call(self, inputs: list[Tensor]) -> Tensor:
        patches, embeddings = inputs
        tokens = self._apply_linear("embeddings.patch_embeddings.projection", patches) + embeddings
        outputs = []
        for index in range(max(OUTPUT_BLOCKS)):
            block = f"encoder.layer.{index}"
            attended = self._apply_attention(f"{block}.attention", self._apply_norm(f"{block}.norm1", tokens))
            tokens += attended * self._parameters[f"{block}.layer_scale1.lambda1"]
            hidden = self._apply_linear(f"{block}.mlp.fc1", self._apply_norm(f"{block}.norm2", tokens))
            hidden = hidden * 0.5 * (1 + ops.erf(hidden / 2**0.5))  # GELU, in the form that ONNX Runtime fuses
            tokens += (
                self._apply_linear(f"{block}.mlp.fc2", hidden) * self._parameters[f"{block}.layer_scale2.lambda1"]
            )
            if index + 1 in OUTPUT_BLOCKS:
                outputs.append(_standardize_tokens(tokens))
        return ops.concatenate(outputs, axis=-1)

    def _apply_linear(self, name: str, values: Tensor) -> Tensor:
        kernel = self._parameters[f"{name}.weight"]
        matrix = ops.transpose(ops.reshape(kernel, (kernel.shape[0], -1)))
        return ops.matmul(values, matrix) + self._parameters[f"{name}.bias"]

    def _apply_norm(self, name: str, tokens: Tensor) -> Tensor:
        return _standardize_tokens(tokens) * self._parameters[f"{name}.weight"] + self._parameters[f"{name}.bias"]

    def _apply_attention(self, name: str, tokens: Tensor) -> Tensor:
        def project_heads(role: str) -> Tensor:
            projected = self._apply_linear(f"{name}.attention.{role}", tokens)
            return ops.transpose(
                ops.reshape(projected, (tokens.shape[0], -1, _HEAD_COUNT, _HEAD_WIDTH)), (0, 2, 1, 3)
            )

        queries, keys, values = map(project_heads, ("query", "key", "value"))
        weights = ops.softmax(ops.matmul(queries * _HEAD_WIDTH**-0.5, ops.swapaxes(keys, 2, 3)))
        heads = ops.transpose(ops.matmul(weights, values), (0, 2, 1, 3))
        return self._apply_linear(f"{name}.output.dense", ops.reshape(heads, (tokens.shape[0], -1, WIDTH)))


def _standardize_tokens(tokens: Tensor) -> Tensor:
    centred = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return centred / ops.sqrt(ops.mean(centred * centred, axis=-1, keepdims=True) + _NORM_EPSILON)
