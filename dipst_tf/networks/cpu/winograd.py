"""A frozen 3x3 convolution by Winograd's F(6x6, 3x3) (Lavin and Gray 2016).

It needs a fifth of the multiplications, and TensorFlow's CPU kernels do not use it.
"""

import functools

import numpy as np

from dipst_tf.core.runtime import tf
from dipst_tf.networks.cpu.convolution import compute_adjoint_kernel

_TILE_SIZE = 6  # output pixels
_WINDOW_SIZE = _TILE_SIZE + 2
_INTERPOLATION_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity


def _build_evaluation_matrix(degree: int) -> np.ndarray:
    return np.vstack([np.vander(_INTERPOLATION_POINTS, degree, increasing=True), np.eye(degree)[-1]])


def _transform_both_axes(matrix: np.ndarray, squares: np.ndarray | tf.Tensor) -> tf.Tensor:
    """Applies the matrix along each of the two leading axes, which may be flattened into one."""
    (outputs, inputs), matrix = matrix.shape, matrix.astype(np.float32)
    transformed = tf.matmul(matrix, tf.reshape(squares, [inputs, -1]))
    return tf.matmul(matrix, tf.reshape(transformed, [outputs, inputs, -1]))


# Along one axis.
_KERNEL_TRANSFORM = _build_evaluation_matrix(3)
_INPUT_TRANSFORM = np.linalg.inv(_build_evaluation_matrix(_WINDOW_SIZE)).T
_OUTPUT_TRANSFORM = _build_evaluation_matrix(_TILE_SIZE).T


class WinogradConvolution:
    """`conv2d(image, kernel, padding="SAME")` on one image, differentiable in the image only."""

    def __init__(self, kernel: np.ndarray) -> None:
        self._kernel = kernel

    @functools.cached_property
    def _forward_kernel(self) -> tf.Tensor:
        return _transform_kernel(self._kernel)

    @functools.cached_property
    def _backward_kernel(self) -> tf.Tensor:
        return _transform_kernel(compute_adjoint_kernel(self._kernel))

    def __call__(self, image: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def convolve(image: tf.Tensor) -> tf.Tensor:
            output = _convolve(image, self._forward_kernel)
            return output, lambda upstream: _convolve(upstream, self._backward_kernel)

        return convolve(image)


def _transform_kernel(kernel: np.ndarray) -> tf.Tensor:
    """Map `kernel` (3, 3, C, filters) to its Winograd form (64, C, filters)."""
    with tf.init_scope():  # computed once and shared, not folded into each graph
        spectra = _transform_both_axes(_KERNEL_TRANSFORM, kernel)
        return tf.reshape(spectra, (-1, *kernel.shape[2:]))


@tf.function(input_signature=[tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.int32)], autograph=False)
def _compute_tile_indices(height: tf.Tensor, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The padding, the pixel behind each entry of each window, and the entry behind each output pixel."""
    rows = (height + _TILE_SIZE - 1) // _TILE_SIZE
    columns = (width + _TILE_SIZE - 1) // _TILE_SIZE
    padding = [[0, 0], [1, rows * _TILE_SIZE + 1 - height], [1, columns * _TILE_SIZE + 1 - width], [0, 0]]
    stride = columns * _TILE_SIZE + 2
    corners = tf.reshape(tf.range(rows)[:, None] * stride + tf.range(columns), [-1]) * _TILE_SIZE
    # One spare tile keeps the matrices' row length off a power of two, where the cache thrashes.
    corners = tf.pad(corners, [[0, 1]])
    offsets = tf.reshape(tf.range(_WINDOW_SIZE)[:, None] * stride + tf.range(_WINDOW_SIZE), [-1, 1])
    y, x = tf.range(height)[:, None], tf.range(width)
    index_in_tile = y % _TILE_SIZE * _TILE_SIZE + x % _TILE_SIZE
    entries = index_in_tile * tf.size(corners) + y // _TILE_SIZE * columns + x // _TILE_SIZE
    return tf.convert_to_tensor(padding), offsets + corners, entries[None]


def _convolve(image: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Convolve `image` (1, H, W, C) with a `kernel` in Winograd form, with zero padding."""
    positions, inputs, outputs = kernel.shape
    shape = tf.shape(image)
    padding, window_pixels, output_entries = _compute_tile_indices(shape[1], shape[2])
    windows = tf.gather(tf.reshape(tf.pad(image, padding), [-1, inputs]), window_pixels)
    spectra = _transform_both_axes(_INPUT_TRANSFORM, windows)
    products = tf.matmul(tf.reshape(spectra, [positions, -1, inputs]), kernel)
    tiles = _transform_both_axes(_OUTPUT_TRANSFORM, products)
    output = tf.gather(tf.reshape(tiles, [-1, outputs]), output_entries)
    return tf.ensure_shape(output, [*image.shape[:3], outputs])
