"""Pretrained VGG16 as a frozen feature extractor, and the Gram statistics taken from it."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, keras, ops, tf
from dipst_tf.networks import cpu
from dipst_tf.networks.vgg_weights import load_weights

if not USES_JAX:
    from dipst_tf.core.runtime import enable_determinism
    from dipst_tf.networks.cpu.winograd import WinogradConvolution

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_WINOGRAD_FROM_CHANNELS = 64  # on the first layer's three, the transforms save no time


def standardize_rgb(image: Tensor) -> Tensor:
    """Normalise float RGB (..., 3) on [0, 1] by ImageNet's mean and deviation, as torchvision's
    networks expect.
    """
    return (image - _IMAGENET_MEAN) / _IMAGENET_STD


class _FrozenLayer:
    """One convolution of the Keras model with its ReLU."""

    def __init__(self, layer: keras.layers.Conv2D, precision: str, winograd: bool) -> None:
        # NumPy weights become graph constants, which oneDNN repacks once for its fastest kernels.
        kernel, bias = layer.get_weights()
        self._bias = bias.astype(precision)
        self._convolve = (
            WinogradConvolution(kernel)
            if winograd and precision == "float32" and kernel.shape[2] >= _WINOGRAD_FROM_CHANNELS
            else functools.partial(ops.conv, kernel=kernel.astype(precision), padding="same")
        )

    def __call__(self, activation: Tensor) -> Tensor:
        return ops.relu(ops.add(self._convolve(activation), self._bias))


class VggFeatures:
    """Maps one RGB image (1, H, W, 3) on [0, 1] to the last activation of each block.

    Call it inside a `tf.function`, where its weights are constants. Elsewhere use `extract_features`.
    """

    def __init__(self, precision: str, *, winograd: bool) -> None:
        self._precision = precision
        self._graphs: dict[int, Callable[[np.ndarray], list[Tensor]]] = {}
        with contextlib.nullcontext() if USES_JAX else tf.init_scope():
            model = keras.applications.VGG16(weights=None, include_top=False)
            model.set_weights(load_weights())
            self._blocks = [
                [
                    _FrozenLayer(layer, precision, winograd)
                    for layer in model.layers
                    if layer.name.startswith(f"block{number}_conv")
                ]
                for number in range(1, 6)
            ]

    def __call__(self, image: Tensor, block_count: int = 5) -> list[Tensor]:
        activation = ops.cast(standardize_rgb(image), self._precision)
        features: list[Tensor] = []
        for block in self._blocks[:block_count]:
            if features:
                # "same" keeps an odd last row, so that no image is too small.
                activation = ops.max_pool(activation, 2, 2, "same")
            for layer in block:
                activation = layer(activation)
            features.append(activation)
        return features

    def extract_features(self, rgb: np.ndarray, block_count: int = 5) -> list[Tensor]:
        """Return the activations of float32 `rgb` (H, W, 3), from one graph for all sizes."""
        if USES_JAX:
            return self(rgb[None], block_count)
        if block_count not in self._graphs:
            self._graphs[block_count] = tf.function(
                lambda image: self(image, block_count), [tf.TensorSpec([1, None, None, 3])], autograph=False
            )
        with enable_determinism():
            return self._graphs[block_count](rgb[None])


@functools.cache
def load_vgg_features(precision: str) -> VggFeatures:
    """Return the shared feature extractor for `precision`."""
    return VggFeatures(precision, winograd=cpu.is_enabled())


def compute_gram_sum(samples: Tensor) -> Tensor:
    """The float32 sum of the outer products of the rows of `samples` (... x rows x channels)."""
    if USES_JAX:
        return ops.cast(ops.matmul(ops.swapaxes(samples, -1, -2), samples), "float32")
    # The same value and gradient as samples^T samples, for one matrix product backwards instead of two.
    half = ops.cast(tf.matmul(ops.stop_gradient(samples), samples, transpose_a=True), "float32")
    return half + ops.swapaxes(half - ops.stop_gradient(half), -1, -2)


def compute_gram(feature: Tensor) -> Tensor:
    """Return the Gram matrix (C, C) of `feature` (..., C), divided by its number of positions."""
    samples = ops.reshape(feature, (-1, feature.shape[-1]))
    return compute_gram_sum(samples) / ops.cast(ops.shape(samples)[0], "float32")


def compute_style_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """The mean squared difference of two images' Gram matrices, summed over the blocks."""
    return sum(
        ops.mean(ops.square(first_gram - second_gram))
        for first_gram, second_gram in zip(first, second, strict=True)
    )


def normalize_features(feature: Tensor) -> Tensor:
    """Scale each vector of `feature` (..., C) to unit length, in float32."""
    feature = ops.cast(feature, "float32")
    return feature * ops.rsqrt(ops.sum(ops.square(feature), axis=-1, keepdims=True) + 1e-12)
