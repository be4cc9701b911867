"""Training on JAX, which is how the shipped weights are made."""

import os
import shutil
import subprocess
import sys

import numpy as np
import safetensors.numpy
from conftest import TINY_GAN

from dipst_tf import training

WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None\n"


def run_on_jax(program):
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, "-c", WITHOUT_TENSORFLOW + program], env=environment, check=True, timeout=300)


def test_a_run_resumed_on_jax_takes_tensorflows_steps(paintings, tiny_run, tmp_path):
    longer = TINY_GAN | {"max_steps": 7}
    actual, reference = (shutil.copytree(tiny_run, tmp_path / name) for name in ("jax", "tensorflow"))
    run_on_jax(
        f"from dipst_tf.training import train; train(data='{paintings}', out='{actual}', overrides={longer})"
    )
    training.train(data=paintings, out=reference, overrides=longer)
    before, found, expected = (
        safetensors.numpy.load_file(run / "checkpoint.safetensors") for run in (tiny_run, actual, reference)
    )
    for name in before:
        change = expected[name] - before[name]
        np.testing.assert_allclose(
            found[name] - before[name], change, atol=0.02 * abs(change).max() + 1e-7, err_msg=name
        )


def test_forked_batches_come_in_order_and_outlast_their_slot():
    run_on_jax("""
import itertools, numpy as np
from dipst_tf.training.multiprocess_loader import iterate_batches
batches = iterate_batches(lambda n: (np.full(2, n), np.array(n % 2 == 1)), 3, first_batch=5)
kept = list(itertools.islice(batches, 200))
assert np.concatenate([numbers[:, 0] for numbers, _ in kept]).tolist() == list(range(15, 615))
assert all((odd == numbers[:, 1] % 2).all() for numbers, odd in kept)
""")


def test_a_dead_data_worker_is_an_error_and_an_old_gpu_gets_float32():
    run_on_jax("""
import os, types, jax, numpy as np, pytest
from dipst_tf import DipstError
from dipst_tf.core.backend import resolve_precision
from dipst_tf.training.multiprocess_loader import iterate_batches
with pytest.raises(DipstError, match="data worker died"):
    list(iterate_batches(lambda index: os._exit(9) if index == 20 else [np.zeros(2)], 3, first_batch=0))
for capability, expected in {"7.5": "float32", "8.0": "bfloat16", "12.0": "bfloat16"}.items():
    jax.devices = lambda: [types.SimpleNamespace(platform="gpu", compute_capability=capability)]
    assert resolve_precision("auto") == expected
""")
