"""elu(feature) * sigmoid(gate) and its gradient, compiled by XLA.

TensorFlow's own element-wise kernels use no AVX-512, and would take a quarter of a training step.
Each new shape compiles anew, so this suits only training.
"""

from dipst_tf.core.runtime import compile_with_xla, ops, tf


@compile_with_xla
def _compute_factors(activations: tf.Tensor) -> list[tf.Tensor]:
    """Return elu(features) and sigmoid(gates) for `activations` (N, H, W, 2C)."""
    feature, gate = ops.split(ops.cast(activations, "float32"), 2, axis=-1)
    # Written out, since XLA vectorises exponentials better than elu and sigmoid.
    elu = ops.relu(feature) + ops.expm1(ops.minimum(feature, 0))
    sigmoid = 1 / (1 + ops.exp(-gate))
    return [ops.cast(factor, activations.dtype) for factor in (elu, sigmoid)]


@compile_with_xla
def _compute_gradient(*factors: tf.Tensor) -> tf.Tensor:
    """Map the upstream gradient and the two factors, each (N, H, W, C), to the gradient (N, H, W, 2C)."""
    upstream, elu, sigmoid = (ops.cast(factor, "float32") for factor in factors)
    halves = upstream * sigmoid * (ops.minimum(elu, 0) + 1), upstream * elu * sigmoid * (1 - sigmoid)
    return ops.concatenate([ops.cast(half, factors[0].dtype) for half in halves], axis=-1)


@tf.custom_gradient
def apply_compiled_gate(activations: tf.Tensor) -> tf.Tensor:
    """Map `activations` (N, H, W, 2C), features first and then gates, to (N, H, W, C)."""
    elu, sigmoid = _compute_factors(tf.stop_gradient(activations))
    return elu * sigmoid, lambda upstream: _compute_gradient(upstream, elu, sigmoid)
