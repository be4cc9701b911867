"""A small residual U-Net, which detects damage under one last layer and fades craquelure under another."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.networks.cpu.convolution import convolve
from dipst_tf.networks.precision import use_precision

INPUT_CHANNEL_COUNT = 6
FORMAT_VERSION = 1
_WIDTHS = 16, 32, 64, 96, 128  # channels at each level
_PRIOR_LOGIT = -3.0  # the logit of damage before any training


class MatrixConv2D(keras.layers.Layer):
    """A zero-padded convolution whose kernel is kept as a matrix, which is the form that Muon optimises.

    Each filter is standardised (Brock et al. 2021). That steadies training, and costs nothing in use.
    """

    def __init__(self, filters: int, size: int = 3, *, stride: int = 1, gain: float = 1.5, **options: Any) -> None:
        super().__init__(**options)
        self.filters = filters
        self.size = size
        self.stride = stride
        self._initial_gain = gain

    def build(self, features_shape: tuple) -> None:
        shape = (self.size**2 * features_shape[-1], self.filters)
        initializer = keras.initializers.RandomNormal(0, 0.05)
        self.kernel = self.add_weight(shape, initializer, autocast=False)
        self.gain = self.add_weight(shape[1:], keras.initializers.Constant(self._initial_gain), autocast=False)
        self.bias = self.add_weight(shape[1:], "zeros")

    def call(self, features: Tensor) -> Tensor:
        kernel = self.kernel - ops.mean(self.kernel, axis=0)
        kernel *= self.gain * ops.rsqrt(ops.sum(ops.square(kernel), axis=0))
        kernel = ops.reshape(ops.cast(kernel, self.compute_dtype), (self.size, self.size, -1, self.filters))
        return ops.add(convolve(features, kernel, self.stride), self.bias)

    def compute_output_shape(self, features_shape: tuple) -> tuple:
        batch, *sizes, _ = features_shape
        return (batch, *(size and size // self.stride for size in sizes), self.filters)


def build_detector(precision: str = "float32") -> keras.Model:
    """Build the model that maps `build_detector_input` (N, H, W, 6) to crack and loss logits (N, H, W, 2).

    H and W are multiples of 16. Further outputs are its decoder's features, at strides 1, 2 and 4.
    """
    image_input, decoded = _apply_unet(precision)
    with use_precision(precision):
        logits = MatrixConv2D(2, 1, gain=0.7, name="head")(decoded[-1])
    return keras.Model(image_input, [ops.cast(logits, "float32") + _PRIOR_LOGIT, *decoded[:0:-1]], name="detector")


def build_craquelure_network(precision: str = "float32") -> keras.Model:
    """Build the model that maps the same input to (N, H, W, 4).

    Three channels are the cracks' colour change over the local contrast, given that the paint is cracked. The mean
    of the fourth over an area is the logit that it is.
    """
    image_input, decoded = _apply_unet(precision)
    with use_precision(precision):
        change = MatrixConv2D(4, 1, gain=0.3, name="head")(decoded[-1])
    # Keras would unwrap a list of one output.
    return keras.Model(image_input, [ops.cast(change, "float32"), decoded[-1]], name="craquelure")


def _apply_unet(precision: str) -> tuple[Tensor, list[Tensor]]:
    """Return a new U-Net's input, and its decoder's features from the coarsest to the finest."""

    def apply_residual_block(features: Tensor) -> Tensor:
        return ops.relu(features + MatrixConv2D(features.shape[-1], gain=0.6)(features))

    image_input = keras.Input((None, None, INPUT_CHANNEL_COUNT))
    skips = []
    with use_precision(precision):
        features = ops.relu(MatrixConv2D(_WIDTHS[0])(image_input))
        for width in _WIDTHS[1:]:
            skips.append(features)
            features = apply_residual_block(ops.relu(MatrixConv2D(width, stride=2)(features)))
        features = apply_residual_block(features)
        decoded = []
        for skip in reversed(skips):
            # Sub-pixel convolution: each of four output pixels has its own weights, which localises thin lines.
            upsampled = ops.depth_to_space(MatrixConv2D(4 * skip.shape[-1], 1, gain=1)(features), 2)
            features = ops.relu(MatrixConv2D(skip.shape[-1])(ops.relu(upsampled + skip)))
            decoded.append(features)
    return image_input, decoded


def save_weights(network: keras.Model, path: Path) -> None:
    """Write the weights to a safetensors file, in float16."""
    weights = {f"{index:03}": array.astype(np.float16) for index, array in enumerate(network.get_weights())}
    with write_atomically(path) as file:
        file.write(safetensors.numpy.save(weights, {"version": str(FORMAT_VERSION)}))


def load_weights(network: keras.Model, path: Path) -> keras.Model:
    """Give `network` the weights that `save_weights` wrote, and return it."""
    stored = safetensors.numpy.load_file(path)
    network.set_weights([stored[name].astype(np.float32) for name in sorted(stored)])
    return network
