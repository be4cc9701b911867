"""What loading TensorFlow does to a process."""

import os
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from dipst_tf import InputError
from dipst_tf.core import process, runtime


def test_a_program_that_imports_us_keeps_its_environment_and_its_stderr_whatever_its_keras_backend():
    script = """
import os, sys, numpy as np
before, os.dup2 = dict(os.environ), None
import dipst_tf
overrides = {"steps": 1, "widths": [4]}
dipst_tf.restore(np.zeros((20, 20, 3)), np.eye(20, dtype=bool), method="dip", overrides=overrides)
assert "tensorflow" in sys.modules
ours = ("TF_ENABLE_ONEDNN_OPTS", "KERAS_BACKEND", "GRPC_VERBOSITY")
assert [os.environ.get(name) for name in ours] == [before.get(name) for name in ours]
"""
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("TF_", "GRPC_", "KERAS_"))
    } | {"KERAS_BACKEND": "torch"}
    completed_process = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert completed_process.returncode == 0, completed_process.stderr


def test_the_keras_backend_stays_unset_after_the_import(monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.setattr(process, "_is_configured", False)
    with process.guard_tensorflow_import():
        assert os.environ["KERAS_BACKEND"] == "tensorflow"
    assert "KERAS_BACKEND" not in os.environ


@pytest.mark.parametrize(("module", "message"), [("runtime", "only for training"), ("backend", "not installed")])
def test_jax_where_it_cannot_run_is_an_input_error(module, message, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(InputError, match=message):
        runpy.run_path(str(Path(runtime.__file__).with_stem(module)))


def test_keras_that_a_program_imported_on_another_backend_is_an_input_error(monkeypatch):
    monkeypatch.setattr(process, "_is_configured", False)
    monkeypatch.setattr(runtime.keras.backend, "backend", lambda: "torch")
    with pytest.raises(InputError, match="imported Keras on torch"):
        runpy.run_path(runtime.__file__)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks where Linux keeps the identifier")
def test_onnx_runtime_stores_no_device_identifier(tmp_path):
    script = "import dipst_tf, numpy; dipst_tf.restore(numpy.zeros((16, 16)), craquelure=1)"
    # The environment is empty, so that no variable of the test's own turns the telemetry off.
    subprocess.run([sys.executable, "-c", script], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_a_gpu_is_named_grows_its_memory_and_is_exact_only_while_we_use_it(monkeypatch):
    settings, growing, messages = runtime.tf.config.experimental, [], []
    monkeypatch.setattr(runtime, "_GPUS", [types.SimpleNamespace(name="GPU:0")])
    monkeypatch.setattr(settings, "set_memory_growth", lambda _, on: growing.append(on))
    monkeypatch.setattr(settings, "get_device_details", lambda _: {"device_name": "A card"})
    monkeypatch.setattr(runtime.log, "info", lambda text, *values: messages.append(text % values))
    runtime._prepare_device()
    assert (growing, messages) == ([True], ["Running on the GPU A card."])
    with runtime.enable_determinism():
        assert not settings.tensor_float_32_execution_enabled() and runtime.is_op_determinism_enabled()
    assert settings.tensor_float_32_execution_enabled() and not runtime.is_op_determinism_enabled()


def test_a_gpu_that_tensorflow_cannot_use_is_mentioned(monkeypatch):
    monkeypatch.setattr(runtime, "_GPUS", [])
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(runtime.log, "warning", (messages := []).append)
    runtime._prepare_device()
    assert "Running on the CPU" in messages[0]
