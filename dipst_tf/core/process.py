"""Process-wide settings. Only the `dipst` commands apply them, never a program that imports the package."""

import contextlib
import gc
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from dipst_tf.core.errors import InputError

_is_configured = False


def configure_process() -> None:
    """Silence TensorFlow's logging and enable oneDNN. Call it before TensorFlow is imported."""
    global _is_configured
    _is_configured = True
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if platform.machine() in ("x86_64", "AMD64"):
        # TensorFlow turns oneDNN on only for AVX-512, but our networks are faster with it on AVX2 as well.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def select_kernels(kernels: str | None) -> None:
    """Select the CPU kernels that a record names, since each library rounds differently."""
    if _is_configured and kernels == "Eigen":
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"


def is_jax_selected() -> bool:
    """Return whether KERAS_BACKEND asks for JAX, the only backend besides TensorFlow that is supported."""
    return os.environ.get("KERAS_BACKEND") == "jax"


def make_backend_error(backend: str, message: str) -> InputError:
    """Return the error for a Keras `backend` that cannot be used."""
    return InputError(message, code="backend_unsupported", parameter="KERAS_BACKEND", value=backend)


@contextlib.contextmanager
def guard_tensorflow_import() -> Iterator[None]:
    """Select TensorFlow as the Keras backend for the block, whatever KERAS_BACKEND names.

    In a configured process, also pause the garbage collector and stderr.
    """
    with contextlib.ExitStack() as cleanup:
        if "KERAS_BACKEND" in os.environ:
            cleanup.callback(os.environ.update, KERAS_BACKEND=os.environ["KERAS_BACKEND"])
        else:
            cleanup.callback(os.environ.pop, "KERAS_BACKEND")
        os.environ["KERAS_BACKEND"] = "tensorflow"
        if _is_configured:
            # Its objects are never garbage, and searching them takes a sixth of the import's time.
            gc.disable()
            cleanup.callback(gc.enable)
            cleanup.callback(gc.freeze)
            # Its C++ prints the first notices before it reads TF_CPP_MIN_LOG_LEVEL.
            stderr_descriptor = os.dup(2)
            cleanup.callback(os.close, stderr_descriptor)
            cleanup.callback(os.dup2, stderr_descriptor, 2)
            with Path(os.devnull).open("w") as sink:
                os.dup2(sink.fileno(), 2)
        yield
