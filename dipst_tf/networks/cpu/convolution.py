"""Trainable convolutions that stay fast on every processor.

Without AVX-512, TensorFlow 2.22 sends a forward convolution with a variable kernel to oneDNN's reference code,
which is about a thousand times slower. Constant kernels and the backward kernels have no such gap.
"""

import functools
from collections.abc import Callable

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, ops, tf
from dipst_tf.networks import cpu

if not USES_JAX:
    from dipst_tf.core.runtime import read_cpu_flags


def has_slow_variable_kernels() -> bool:
    return cpu.is_enabled() and "avx512f" not in read_cpu_flags()


def convolve(features: Tensor, kernel: Tensor, stride: int = 1, dilation: int = 1) -> Tensor:
    """Convolve `features` (N, H, W, C) with `kernel` (size, size, C, filters), with zero padding."""
    if not _is_slow(kernel):
        # oneDNN dilates faster than `ops.conv`, which cuts the image into phases. But where the kernel
        # overhangs the image, its gradient falls to the reference code.
        if cpu.is_enabled() and all(size is None or size > 2 * dilation for size in features.shape[1:3]):
            return tf.nn.conv2d(features, kernel, stride, "SAME", dilations=dilation)
        return ops.conv(features, kernel, stride, "same", dilation_rate=dilation)
    if dilation == 1:
        return _convolve_on_eigen(features, kernel, stride, "SAME")
    return tf.nn.with_space_to_batch(
        features,
        [dilation] * 2,
        "SAME",
        lambda phases, _, padding: _convolve_on_eigen(phases, kernel, stride, padding),
        kernel.shape,
    )


def convolve_upsampled(features: Tensor, kernel: Tensor) -> Tensor:
    """Upsample `features` (N, H, W, C) by 2 and convolve with a 3 x 3 `kernel`, in 4/9 of the multiplications."""
    # Each pixel becomes a 2 x 2 block, so it spreads as the kernel summed over four shifts.
    folded_kernel = sum(ops.pad(kernel, [[y, 1 - y], [x, 1 - x], [0, 0], [0, 0]]) for y in (0, 1) for x in (0, 1))
    transpose = (
        tf.custom_gradient(_convolve_transposed_with_gradient) if _is_slow(kernel) else _convolve_transposed
    )
    return transpose(features, compute_adjoint_kernel(folded_kernel))


def _convolve_transposed(features: Tensor, kernel: Tensor) -> Tensor:
    """Map `features` (N, H, W, C) to (N, 2H, 2W, filters) with `kernel` (4, 4, filters, C)."""
    return ops.conv_transpose(features, kernel, 2, "same")


def _convolve_transposed_with_gradient(features: Tensor, kernel: Tensor) -> tuple[Tensor, Callable]:
    """The input gradient of a transposed convolution is a forward one, which must stay off oneDNN."""

    def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        padding = [[0, 0], [1, 1], [1, 1], [0, 0]]
        kernel_gradient = tf.compat.v1.nn.conv2d_backprop_filter(
            upstream, kernel.shape, features, [1, 2, 2, 1], padding
        )
        return _convolve_on_eigen(upstream, kernel, 2, "SAME"), kernel_gradient

    return _convolve_transposed(features, kernel), compute_gradients


def compute_adjoint_kernel(kernel: np.ndarray | Tensor) -> np.ndarray | Tensor:
    """Return the kernel whose convolution is the transposed convolution of `kernel` (size, size, C, filters)."""
    flipped = kernel[::-1, ::-1]
    return flipped.swapaxes(2, 3) if isinstance(kernel, np.ndarray) else ops.swapaxes(flipped, 2, 3)


def get_graph_constant(kernel: Tensor) -> np.ndarray | None:
    """The kernel's value, if it is a constant of the graph that is being traced."""
    return tf.get_static_value(tf.convert_to_tensor(kernel)) if tf.inside_function() else None


def _is_slow(kernel: Tensor) -> bool:
    """Return whether oneDNN would run a forward convolution with `kernel` on its reference code."""
    return has_slow_variable_kernels() and get_graph_constant(kernel) is None


def _convolve_on_eigen(features: Tensor, kernel: Tensor, stride: int, padding: str) -> Tensor:
    """Like `convolve`, without dilation, and on Eigen's kernels."""
    strides = [1, stride, stride, 1]

    @tf.custom_gradient
    def run_convolution(features: Tensor, kernel: Tensor) -> Tensor:
        # oneDNN takes over Conv2D but not Conv, which has no gradient of its own.
        output = tf.raw_ops.Conv(input=features, filter=kernel, strides=strides, padding=padding)
        return output, functools.partial(_compute_gradients, features, kernel, strides, padding)

    return run_convolution(features, tf.convert_to_tensor(kernel))


def _compute_gradients(
    features: Tensor, kernel: Tensor, strides: list[int], padding: str, upstream: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `features` and `kernel`, given that of their convolution."""
    input_gradient = tf.nn.conv2d_transpose(upstream, kernel, tf.shape(features), strides, padding)
    # Explicit padding keeps the kernel's gradient on Eigen too, where it is 1.5 times as fast.
    margins = [[0, 0]] * 4
    for axis in (1, 2) if padding == "SAME" else ():
        total = max(0, (upstream.shape[axis] - 1) * strides[axis] + kernel.shape[0] - features.shape[axis])
        margins[axis] = [total // 2, total - total // 2]
    return input_gradient, tf.compat.v1.nn.conv2d_backprop_filter(
        features, kernel.shape, upstream, strides, margins
    )


def convolve_by_transposition(features: Tensor, kernel: Tensor) -> Tensor:
    """Convolve one image (1, H, W, C) without padding, on oneDNN's backward kernels, which suit narrow layers
    best.
    """
    return tf.custom_gradient(_convolve_by_transposition_with_gradient)(features, kernel)


def _convolve_by_transposition_with_gradient(features: Tensor, kernel: Tensor) -> tuple[Tensor, Callable]:
    """Return the output of `convolve_by_transposition` and its gradient function."""
    shape = tf.shape(features)
    flipped = compute_adjoint_kernel(kernel)
    output = tf.nn.conv2d_transpose(features, flipped, [*tf.unstack(shape[:3]), kernel.shape[-1]], 1, "SAME")
    if border := kernel.shape[0] // 2:
        output = output[:, border:-border, border:-border]

    def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        input_gradient = tf.nn.conv2d_transpose(upstream, kernel, shape, strides=1, padding="VALID")
        return input_gradient, _compute_kernel_gradient(features, upstream, kernel.shape[0])

    return output, compute_gradients


def _compute_kernel_gradient(features: Tensor, upstream: Tensor, size: int) -> Tensor:
    """Return the gradient (size, size, C, filters) of an unpadded convolution of `features` (1, H, W, C)."""
    # With both flattened at one width, a tap is an offset: one matrix product each, and no copy.
    width = tf.shape(features)[2]
    inputs = tf.reshape(features, [-1, features.shape[-1]])
    outputs = tf.reshape(tf.pad(upstream, [[0, 0], [0, 0], [0, size - 1], [0, 0]]), [-1, upstream.shape[-1]])
    count = tf.shape(outputs)[0] - (size - 1)
    offsets = [row * width + column for row in range(size) for column in range(size)]
    taps = [tf.matmul(inputs[start : start + count], outputs[:count], transpose_a=True) for start in offsets]
    return tf.reshape(tf.stack(taps), [size, size, features.shape[-1], upstream.shape[-1]])
