"""The paper's recipe: its noise, its checkpoints, and its step on JAX."""

import logging
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy
from conftest import ROOT, make_hole_mask, make_test_image

import dipst_tf
from dipst_tf.core.errors import DivergedError
from dipst_tf.core.progress import ignore_progress
from dipst_tf.core.runtime import keras
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.methods import checkpoint
from dipst_tf.methods.deep_image_prior import build_step
from dipst_tf.methods.history import HistoryRecorder, Optimization
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import LoopState, minimize_objective
from dipst_tf.methods.paper_objective import PaperObjective
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.networks.vgg import load_vgg_features

PAINTING, HOLE_MASK = make_test_image(32, 40), make_hole_mask(32, 40)
SMALL_PRIOR = {"widths": [4], "steps": 12, "precision": "float32"}


@pytest.fixture
def checkpoint_directory(tmp_path, monkeypatch):
    """An empty directory that receives a checkpoint after every step."""
    monkeypatch.setattr(checkpoint, "get_checkpoint_directory", lambda: tmp_path / "checkpoints")
    monkeypatch.setattr(checkpoint, "_SAVE_INTERVAL_SECONDS", 0)
    return tmp_path / "checkpoints"


def restore_painting(overrides=SMALL_PRIOR, **options):
    return dipst_tf.restore(PAINTING, HOLE_MASK, method="dip", overrides=overrides, **options)


def run_program(program, directory, **environment):
    np.savez(directory / "inputs.npz", painting=PAINTING, hole_mask=HOLE_MASK)
    preamble = "import numpy as np; painting, hole_mask = np.load('inputs.npz').values()\n"
    command = [sys.executable, "-c", preamble + program]
    return subprocess.run(command, cwd=directory, env=os.environ | environment, timeout=300).returncode


def save_small_checkpoint(variable):
    image = np.zeros((1, 2, 2, 3), np.float32)
    state = LoopState(Optimization({"total": [2.0, 1.0]}, {0: np.uint8(image[0])}), image, image)
    checkpoint.Checkpoint("key", [variable]).save_if_due(state)


def test_the_noise_is_gaussian_and_every_filter_is_3_by_3():
    objective = PaperObjective(Job(MaskedImage(PAINTING, HOLE_MASK)), load_settings("dip"), None)
    assert scipy.stats.kstest(objective.noise.numpy().ravel(), "norm").pvalue > 0.001
    assert {tuple(weight.shape[:2]) for weight in objective.prior.weights if weight.ndim == 4} == {(3, 3)}


def test_a_killed_run_resumes_to_the_same_result_and_history(checkpoint_directory, tmp_path, caplog):
    overrides = SMALL_PRIOR | {"steps": 8}
    expected = restore_painting(overrides, history=tmp_path / "uninterrupted")
    program = f"""
import os, pathlib, signal, dipst_tf
from dipst_tf.core import process
process.configure_process()
from dipst_tf.methods import checkpoint
checkpoint.get_checkpoint_directory = lambda: pathlib.Path("checkpoints")
checkpoint._SAVE_INTERVAL_SECONDS = 0
save_if_due = checkpoint.Checkpoint.save_if_due
def save_and_kill(self, state):
    save_if_due(self, state)
    if state.next_step == 6:
        os.kill(os.getpid(), signal.SIGKILL)
checkpoint.Checkpoint.save_if_due = save_and_kill
dipst_tf.restore(painting, hole_mask, method="dip", overrides={overrides})
"""
    assert run_program(program, tmp_path) == -signal.SIGKILL
    logger = logging.getLogger("dipst_tf")
    with caplog.at_level(logging.INFO, logger.name), pytest.MonkeyPatch.context() as patch:
        patch.setattr(logger, "propagate", True)
        actual = restore_painting(overrides, history=tmp_path / "resumed")

    assert "Resuming from step 6 of 8." in caplog.text
    assert "The 2 steps will take about" in caplog.text
    np.testing.assert_array_equal(actual.pixels, expected.pixels)
    assert actual.history[0].losses == expected.history[0].losses
    np.testing.assert_equal(actual.history[0].predictions, expected.history[0].predictions)
    assert (tmp_path / "resumed/losses.csv").read_text() == (tmp_path / "uninterrupted/losses.csv").read_text()
    assert not list(checkpoint_directory.iterdir())


def test_the_best_prediction_may_come_from_before_the_interruption(checkpoint_directory):
    totals = [9.0, 2.0, 5.0, 4.0, 3.0]
    results = [({"total": total}, np.full((1, 2, 2, 3), total / 10, np.float32)) for total in totals]
    file = checkpoint.Checkpoint("key", [])
    minimize_objective(results.__getitem__, 3, ignore_progress, HistoryRecorder(), on_update=file.save_if_due)
    state = file.load()
    assert state.next_step == 3
    best = minimize_objective(results.__getitem__, 4, ignore_progress, HistoryRecorder(), initial_state=state)
    np.testing.assert_allclose(best, 0.2)


def test_the_key_depends_on_every_input_but_the_hidden_pixels():
    def compute_key(painting=PAINTING, hole_mask=HOLE_MASK, style=None, precision="float32", **overrides):
        job = Job(MaskedImage(painting, hole_mask), style, compute_info={"precision": precision})
        return checkpoint.compute_run_key(job, load_settings(config="dipst_paper", overrides=overrides))

    keys = [
        compute_key(),
        compute_key(painting=PAINTING[::-1]),
        compute_key(hole_mask=np.roll(HOLE_MASK, 1, axis=0)),
        compute_key(style=to_rgb(PAINTING)),
        compute_key(style=to_rgb(PAINTING[::-1])),
        compute_key(precision="bfloat16"),
        compute_key(seed=1),
    ]
    assert len(set(keys)) == len(keys)
    assert compute_key(painting=PAINTING * ~HOLE_MASK[..., None]) == keys[0]


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:-9], lambda content: content[:-1] + b"\x7f"]
)
def test_a_damaged_checkpoint_is_ignored(damage, checkpoint_directory):
    save_small_checkpoint(keras.Variable([1.0, 2.0]))
    assert checkpoint.Checkpoint("key", [keras.Variable([0.0, 0.0])]).load().next_step == 2
    assert checkpoint.Checkpoint("key", [keras.Variable([0.0])]).load() is None
    (path,) = checkpoint_directory.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    variable = keras.Variable([0.0, 0.0])
    assert checkpoint.Checkpoint("key", [variable]).load() is None
    assert not variable.numpy().any()


def test_a_concurrent_run_may_finish_first_and_only_abandoned_files_go_with_it(checkpoint_directory):
    save_small_checkpoint(keras.Variable([1.0]))
    for name in ("abandoned", "recent"):
        (checkpoint_directory / name).touch()
    os.utime(checkpoint_directory / "abandoned", (0, 0))
    for _ in range(2):
        checkpoint.Checkpoint("key", []).remove()
    assert [path.name for path in checkpoint_directory.iterdir()] == ["recent"]


def test_an_unwritable_cache_warns_once_and_the_run_completes(checkpoint_directory, monkeypatch):
    checkpoint_directory.write_text("a file where the directory should be")
    warnings = []
    monkeypatch.setattr(checkpoint.log, "warning", lambda text, *values: warnings.append(text % values))
    assert restore_painting().pixels.shape == PAINTING.shape
    assert len(warnings) == 1 and "cannot be resumed" in warnings[0]


def test_a_diverged_run_leaves_no_checkpoint(checkpoint_directory, monkeypatch):
    monkeypatch.setattr("dipst_tf.methods.objective._DIVERGED_FACTOR", 0)
    with pytest.raises(DivergedError):
        restore_painting()
    assert not list(checkpoint_directory.iterdir())


def test_the_benchmarks_jax_step_is_the_tensorflow_step(tmp_path):
    program = f"""
import sys
sys.modules["tensorflow"] = None
import paper_jax
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.methods.job import Job
from dipst_tf.methods.settings_loader import load_settings
settings = load_settings(config="dipst_paper", overrides={SMALL_PRIOR})
job = Job(MaskedImage(painting, hole_mask), np.float32(painting[::-1] / 255))
np.savez("weights.npz", *paper_jax.PaperObjective(job, settings, None).prior.get_weights())
run_step = paper_jax.build_step(job, settings)
np.save("terms.npy", [[value for _, value in sorted(run_step()[0].items())] for _ in range(4)])
"""
    search_path = os.pathsep.join([str(ROOT), str(ROOT / "benchmarks")])
    assert run_program(program, tmp_path, KERAS_BACKEND="jax", PYTHONPATH=search_path) == 0
    settings = load_settings(config="dipst_paper", overrides=SMALL_PRIOR)
    job = Job(MaskedImage(PAINTING, HOLE_MASK), np.float32(PAINTING[::-1] / 255))
    run_step = build_step(job, settings, load_vgg_features("float32"))
    # Each backend has its own random generator.
    for variable, value in zip(run_step.variables, np.load(tmp_path / "weights.npz").values(), strict=False):
        variable.assign(value)
    expected = [[value for _, value in sorted(run_step()[0].items())] for _ in range(4)]
    np.testing.assert_allclose(np.load(tmp_path / "terms.npy"), expected, rtol=0.003)
