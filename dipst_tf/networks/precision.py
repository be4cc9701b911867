"""Builds Keras layers in a chosen precision."""

import contextlib
from collections.abc import Iterator

from dipst_tf.core.backend import keras


@contextlib.contextmanager
def use_precision(precision: str) -> Iterator[None]:
    """Layers made inside compute in `precision`. Under bfloat16 their weights stay float32."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
