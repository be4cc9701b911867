"""Reflection padding that moves whole pixels. TensorFlow's own moves one number at a time."""

from dipst_tf.core.backend import Tensor, ops, tf
from dipst_tf.networks import cpu


def pad_reflect(features: Tensor, margin: int) -> Tensor:
    """Pad `features` (1, H, W, C) by reflection, with `margin` pixels on each side."""
    margins = [[0, 0], [margin, margin], [margin, margin]]
    if not cpu.is_enabled():
        return ops.pad(features, [*margins, [0, 0]], mode="reflect")
    _, height, width, channels = shape = ops.shape(features)
    sources = tf.pad(tf.reshape(tf.range(height * width), (1, height, width)), margins, "REFLECT")
    border = tf.where(tf.pad(tf.zeros((1, height, width), tf.bool), margins, constant_values=True))

    def compute_gradient(upstream: Tensor) -> Tensor:
        inner = tf.reshape(upstream[:, margin:-margin, margin:-margin], (-1, channels))
        repeats = tf.gather_nd(sources, border)[:, None], tf.gather_nd(upstream, border)
        return tf.reshape(tf.tensor_scatter_nd_add(inner, *repeats), shape)

    @tf.custom_gradient
    def gather_padded(features: Tensor) -> Tensor:
        return tf.gather(tf.reshape(features, (-1, channels)), sources), compute_gradient

    return gather_padded(features)
