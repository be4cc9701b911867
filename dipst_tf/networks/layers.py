"""The prior network's layers. Each works on images of any size within one graph."""

import functools

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, keras, ops, tf
from dipst_tf.networks.cpu.convolution import convolve_by_transposition, has_slow_variable_kernels
from dipst_tf.networks.cpu.padding import pad_reflect

_VARIANCE_EPSILON = 1e-4


def compute_lanczos_taps() -> np.ndarray:
    """Return the eight taps of the two-lobed Lanczos filter that halves a length."""
    distances = (np.arange(8) - 3.5) / 2
    taps = np.sinc(distances) * np.sinc(distances / 2)
    return taps / taps.sum()


def _build_depthwise_kernel(taps: np.ndarray, channels: int) -> np.ndarray:
    """Return the separable filter of `taps` (K,) as a kernel (K, K, channels, 1)."""
    return np.tile(np.outer(taps, taps).astype(np.float32)[..., None, None], (1, 1, channels, 1))


class ReflectedConv2D(keras.layers.Conv2D):
    """A square convolution of stride 1 that keeps the size by reflecting the border."""

    def convolution_op(self, inputs: Tensor, kernel: keras.Variable) -> Tensor:
        if self.kernel_size[0] > 1:
            inputs = pad_reflect(inputs, self.kernel_size[0] // 2)
        if has_slow_variable_kernels():
            return convolve_by_transposition(inputs, tf.convert_to_tensor(kernel))
        return super().convolution_op(inputs, kernel)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.filters)


class ImageNormalization(keras.layers.Layer):
    """Batch normalisation that always uses the current statistics, since a prior only sees one image."""

    def build(self, input_shape: tuple) -> None:
        self.scale = self.add_weight(shape=input_shape[-1:], initializer="ones", autocast=False)
        self.offset = self.add_weight(shape=input_shape[-1:], initializer="zeros", autocast=False)

    def call(self, features: Tensor) -> Tensor:
        if USES_JAX:
            values = ops.cast(features, "float32")
            mean, variance = ops.moments(values, (0, 1, 2))
            normalized = (values - mean) * ops.rsqrt(variance + _VARIANCE_EPSILON)
            return ops.cast(normalized * self.scale + self.offset, features.dtype)
        # One fused kernel; Keras's own layer takes twice as long. It is slow unless the channels fill its
        # 32-byte vectors, or else come first.
        normalise = functools.partial(
            tf.compat.v1.nn.fused_batch_norm,
            scale=self.scale.value,
            offset=self.offset.value,
            epsilon=_VARIANCE_EPSILON,
        )
        if features.shape[-1] * features.dtype.size % 32 == 0:
            return normalise(features)[0]
        return ops.moveaxis(normalise(ops.moveaxis(features, 3, 1), data_format="NCHW")[0], 1, 3)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape


class LanczosDownsampling(keras.layers.Layer):
    """Halves an even height and width with the two-lobed Lanczos filter."""

    def call(self, features: Tensor) -> Tensor:
        kernel = _build_depthwise_kernel(compute_lanczos_taps(), features.shape[-1])
        return ops.depthwise_conv(pad_reflect(features, 3), kernel, 2)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], None, None, input_shape[-1])
