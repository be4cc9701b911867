"""All CPU-specific optimisation. Each piece computes what a plain layer does, and runs only if `is_enabled`."""

from dipst_tf.core.backend import USES_JAX

if not USES_JAX:
    from dipst_tf.core.runtime import uses_onednn


def is_enabled() -> bool:
    """Return whether the networks run on TensorFlow's oneDNN kernels."""
    return not USES_JAX and uses_onednn()
