"""`enable_determinism` for the modules that also run on JAX."""

import contextlib
from collections.abc import Iterator

from dipst_tf.core.backend import USES_JAX

__all__ = ["enable_determinism"]

if not USES_JAX:
    from dipst_tf.core.runtime import enable_determinism
else:

    @contextlib.contextmanager
    def enable_determinism() -> Iterator[None]:
        """Do nothing: JAX reads its determinism flags once, from XLA_FLAGS."""
        yield
