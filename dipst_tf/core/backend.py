"""Keras for the layers, losses and training. They run on TensorFlow, or on JAX under KERAS_BACKEND=jax."""

from typing import Any

from dipst_tf.core.process import is_jax_selected, make_backend_error

__all__ = ["USES_JAX", "Tensor", "keras", "ops", "resolve_precision", "tf"]

USES_JAX = is_jax_selected()
type Tensor = Any

if USES_JAX:
    try:
        import jax
    except ModuleNotFoundError as error:
        raise make_backend_error(
            "jax", f"KERAS_BACKEND is jax, but {error.name} is not installed. Unset it, or install jax to train."
        ) from error
    import keras
    from keras import ops

    tf: Any = None  # TensorFlow need not be installed: only restoring and the CPU optimisations call it

    def resolve_precision(precision: str) -> str:
        if precision != "auto":
            return precision
        device = jax.devices()[0]
        if device.platform == "gpu":  # NVIDIA's have bfloat16 from Ampere, which is compute capability 8
            major_version = str(device.compute_capability).partition(".")[0]
            return "bfloat16" if major_version.isdecimal() and int(major_version) >= 8 else "float32"
        return "float32" if device.platform == "cpu" else "bfloat16"

else:
    from dipst_tf.core.runtime import keras, ops, resolve_precision, tf
