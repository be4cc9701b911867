"""Imports TensorFlow and selects the precision for the hardware.

Import `tf`, `keras` and `ops` from here, since the environment must be set before their first import.
"""

import contextlib
import functools
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from dipst_tf.core.process import guard_tensorflow_import, is_jax_selected, make_backend_error

__all__ = [
    "compile_with_xla",
    "disable_memory_optimizer",
    "enable_determinism",
    "get_kernel_library",
    "keras",
    "ops",
    "read_cpu_flags",
    "resolve_and_record_precision",
    "resolve_precision",
    "tf",
    "uses_onednn",
]


log = logging.getLogger(__name__)

if is_jax_selected():
    raise make_backend_error("jax", "KERAS_BACKEND=jax is only for training, and this needs TensorFlow. Unset it.")

with guard_tensorflow_import():
    import keras
    import tensorflow as tf
    from keras import ops
    from tensorflow.python.eager import context
    from tensorflow.python.framework.config import disable_op_determinism, is_op_determinism_enabled
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    _GPUS = tf.config.get_visible_devices("GPU")

if (_backend := keras.backend.backend()) != "tensorflow":
    raise make_backend_error(
        _backend,
        f"This program has imported Keras on {_backend}, and dipst-tf needs TensorFlow. "
        "Set KERAS_BACKEND=tensorflow before that import.",
    )


def _prepare_device() -> None:
    for gpu in _GPUS:
        with contextlib.suppress(
            RuntimeError, ValueError
        ):  # a host program that has initialised the GPU keeps its setting
            tf.config.experimental.set_memory_growth(gpu, True)
        log.info(
            "Running on the GPU %s.", tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        )
    if not _GPUS and shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        log.warning(
            'Running on the CPU, since TensorFlow cannot use the NVIDIA GPU. On Linux: pip install ".[gpu]"'
        )


_prepare_device()


@contextlib.contextmanager
def enable_determinism() -> Iterator[None]:
    """Within the block, make GPU operations deterministic and disable TF32."""
    with contextlib.ExitStack() as cleanup:
        if _GPUS:
            settings = tf.config.experimental
            cleanup.callback(
                settings.enable_tensor_float_32_execution, settings.tensor_float_32_execution_enabled()
            )
            settings.enable_tensor_float_32_execution(False)
            if not is_op_determinism_enabled():
                cleanup.callback(disable_op_determinism)
                settings.enable_op_determinism()
        yield


compile_with_xla = tf.function(jit_compile=True, autograph=False)
"""For element-wise work only: XLA's convolutions are far slower than oneDNN's."""


def uses_onednn() -> bool:
    """Return whether the networks run on the CPU through oneDNN's kernels."""
    return not _GPUS and IsMklEnabled()


def get_kernel_library() -> str:
    """Return the name of the library that runs TensorFlow's kernels, for a record."""
    if _GPUS:
        return "CUDA"
    return "oneDNN" if IsMklEnabled() else "Eigen"


@contextlib.contextmanager
def disable_memory_optimizer() -> Iterator[None]:
    """Make fixed-shape graphs that are called in the block reproducible bit for bit.

    TensorFlow's memory optimiser would sum their gradients in order of completion.
    """
    eager_context = context.context()
    previous_options = eager_context.function_call_options
    config = eager_context.config
    config.graph_options.rewrite_options.memory_optimization = config.graph_options.rewrite_options.NO_MEM_OPT
    eager_context.function_call_options = context.FunctionCallOptions(config_proto=config)
    try:
        yield
    finally:
        eager_context.function_call_options = previous_options


@functools.cache
def read_cpu_flags() -> set[str]:
    """Return the processor's feature flags on Linux, and otherwise an empty set."""
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


def resolve_precision(precision: str) -> str:
    """Turn `auto` into bfloat16 where the hardware computes it natively; emulated, it is far slower."""
    if precision != "auto":
        return precision
    if _GPUS:
        native = tf.config.experimental.get_device_details(_GPUS[0]).get("compute_capability", (0,)) >= (8,)
    else:
        native = uses_onednn() and bool(read_cpu_flags() & {"avx512_bf16", "amx_bf16"})
    return "bfloat16" if native else "float32"


def resolve_and_record_precision(precision: str, compute_info: dict[str, str]) -> str:
    """Return `resolve_precision(precision)`, and store it in `compute_info` with the kernel library."""
    compute_info.update(precision=resolve_precision(precision), kernels=get_kernel_library())
    return compute_info["precision"]
