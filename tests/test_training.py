import itertools
import json
import logging
import os
import shutil
import subprocess
import sys
import time
import types
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import yaml
from conftest import ROOT, TINY_GAN, find_free_port, make_hole_mask, make_test_image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dipst_tf
from dipst_tf import training
from dipst_tf.core import duration
from dipst_tf.core.runtime import keras, read_cpu_flags, tf
from dipst_tf.networks.generator import load_generator
from dipst_tf.networks.weights import find_generator
from dipst_tf.training import monitoring, trainer
from dipst_tf.training.config import load_training_config
from dipst_tf.training.optimizers import build_optimizer
from dipst_tf.training.validation import Validation

SETS = [f"--set={key}={value}" for key, value in TINY_GAN.items()]


def read_checkpoint(run):
    return safetensors.numpy.load_file(run / "checkpoint.safetensors")


def read_step(run):
    return int(read_checkpoint(run)["generator_adam/000"])


def read_files(run):
    return {path: path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}


def start_training(paintings, run, *more, **environment):
    command = [sys.executable, ROOT / "train.py", "--data", paintings, "--out", run, *SETS, *more]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def test_the_recipe_has_the_papers_values():
    recipe = load_training_config("gan.yaml")
    assert (recipe.learning_rate, recipe.discriminator_learning_rate, recipe.betas) == (1e-4, 1e-4, (0.5, 0.999))
    assert (recipe.batch_size, recipe.epochs, recipe.size) == (16, 100, 256)
    assert (recipe.l1_weight, recipe.adversarial_weight, recipe.l2_weight, recipe.perceptual_weight) == (
        1,
        1,
        0,
        0,
    )
    assert recipe.discriminator_widths == (64, 128, 256, 256, 256, 256)


def test_a_run_leaves_its_config_scalars_samples_and_generators(tiny_run):
    assert load_training_config(tiny_run / "config.yaml").widths == tuple(TINY_GAN["widths"])
    assert yaml.safe_load((tiny_run / "config.yaml").read_text())["batch_size"] == 4
    assert sorted(path.stem for path in (tiny_run / "samples").iterdir()) == ["0000000", "0000002", "0000004"]
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    scalars = {(tag, event.step) for tag in events.Tags()["tensors"] for event in events.Tensors(tag)}
    assert {("score/real", 4), ("score/fake", 1), ("loss/l1", 3), ("validation/l1", 2)} <= scalars
    assert {image.step: image.encoded_image_string for image in events.Images("validation/samples")} == {
        int(path.stem): path.read_bytes() for path in (tiny_run / "samples").iterdir()
    }
    painting, hole_mask = make_test_image(45, 67), make_hole_mask(45, 67)
    for model in (tiny_run, tiny_run / "latest.keras"):
        np.testing.assert_array_equal(
            dipst_tf.restore(painting, hole_mask, model=model).pixels[~hole_mask], painting[~hole_mask]
        )


def test_two_steps_a_kill_and_two_more_equal_four(paintings, tiny_run, tmp_path, dipst):
    process = start_training(paintings, tmp_path, "--set=max_steps=3")
    while process.poll() is None and not (tmp_path / "samples" / "0000003.png").exists():
        time.sleep(0.005)
    process.kill()  # in the middle of saving step 3
    stderr_before_kill = process.communicate()[1]
    stopped_at = read_step(tmp_path)
    (tmp_path / ".dipst-0.part").write_text("half a file")
    status, _, errors = dipst("train --data", paintings, "--out", tmp_path, *SETS)
    assert status == 0 and stopped_at >= 2 and f"from step {stopped_at}" in errors
    assert "steps will take about" in stderr_before_kill
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    first_loss = float(tf.make_ndarray(events.Tensors("loss/generator")[0].tensor_proto))
    assert f"Step 1 of 3: generator loss {first_loss:.4f} (adversarial " in stderr_before_kill
    assert "Step 4 of 4: generator loss" in errors and "Step 4 of 4: validation L1" in errors
    assert not list(tmp_path.rglob("*.part"))
    np.testing.assert_equal(read_checkpoint(tmp_path), read_checkpoint(tiny_run))


def test_two_workers_give_the_single_process_update(paintings, tiny_run, tmp_path):
    addresses = [f"127.0.0.1:{find_free_port()}" for _ in range(2)]
    clusters = [{"cluster": {"worker": addresses}, "task": {"type": "worker", "index": n}} for n in (0, 1)]
    for steps in (2, 4):  # the second pair resumes
        workers = [
            start_training(paintings, tmp_path, f"--set=max_steps={steps}", TF_CONFIG=json.dumps(c))
            for c in clusters
        ]
        try:
            errors = [worker.communicate(timeout=200)[1] for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
        assert [worker.returncode for worker in workers] == [0, 0], errors
    shared = read_checkpoint(tmp_path)
    for name, expected in read_checkpoint(tiny_run).items():
        np.testing.assert_allclose(
            shared[name], expected, rtol=1e-3, atol=1e-3 * abs(expected).max(), err_msg=name
        )


def test_another_config_or_an_unrelated_directory_is_left_alone(paintings, tiny_run, dipst):
    before = read_files(tiny_run)
    status, _, errors = dipst("train --data", paintings, "--out", tiny_run, *SETS, "--set=seed=1")
    assert status == 2 and "seed is 0, not 1" in errors and read_files(tiny_run) == before
    status, _, errors = dipst("train --data", paintings, "--out", paintings, *SETS)
    assert status == 2 and "not a training run" in errors


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(paintings, tiny_run, tmp_path, monkeypatch):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    monkeypatch.setattr(
        "dipst_tf.training.losses.compute_l1", lambda prediction, _: tf.reduce_mean(prediction) * np.nan
    )
    with pytest.raises(dipst_tf.DivergedError, match="step 5"):
        training.train(data=paintings, out=run, overrides=TINY_GAN | {"max_steps": 6, "epochs": 200})
    for name in ("checkpoint.safetensors", "latest.keras", "best.keras"):
        assert (run / name).read_bytes() == (tiny_run / name).read_bytes()


def test_fine_tuning_starts_from_the_shipped_weights(paintings, tmp_path, dipst):
    sets = [f"--set={item}" for item in ("size=32", "batch_size=1", "max_steps=2")]
    assert dipst("train --config gan_finetune.yaml --data", paintings, "--out", tmp_path, *sets)[0] == 0
    shipped, tuned = (
        load_generator(find_generator(model)).get_weights() for model in (None, tmp_path / "latest.keras")
    )
    assert 0 < max(abs(first - other).max() for first, other in zip(shipped, tuned, strict=True)) < 1e-3


def run_thirty_steps(config, **overrides):
    gan_trainer = trainer.Trainer(load_training_config(config, TINY_GAN | overrides))
    batch = [
        tf.cast(array[None], "float32")
        for array in (make_test_image(48, 48) / 127.5 - 1, make_hole_mask(48, 48)[..., None])
    ]
    first, *_, last = (gan_trainer.train_step(batch) for _ in range(30))
    return first, last


@pytest.mark.parametrize("config", ["gan_partial", "gan_plain", "gan_attention"])
def test_each_rival_learns(config):
    first, last = run_thirty_steps(config, learning_rate=3e-3)
    assert last["loss/l1"] < 0.8 * first["loss/l1"]


def test_the_cpu_recipe_trains_the_papers_generator_with_its_two_losses():
    shared_keys = {"architecture", "widths", "l1_weight", "l2_weight", "perceptual_weight", "initial_weights"}
    cpu_recipe, paper_recipe = (
        load_training_config(name).model_dump(include=shared_keys) for name in ("gan_cpu", "gan")
    )
    assert cpu_recipe == paper_recipe and load_training_config("gan_cpu").adversarial_weight > 0
    first, last = run_thirty_steps("gan_cpu", widths=[8, 8, 8], learning_rate=3e-3)
    assert last["loss/l1"] < 0.8 * first["loss/l1"]


def test_muon_steps_along_the_orthogonalised_gradient_of_a_kernel():
    model = keras.Sequential([keras.Input((4, 4, 8)), keras.layers.Conv2D(16, 3, kernel_initializer="zeros")])
    optimizer = build_optimizer(model, "muon", 1.0, load_training_config("gan"))
    gradient = np.random.default_rng(0).standard_normal((72, 16)) * np.geomspace(1, 0.05, 16)
    optimizer.apply([tf.constant(gradient.reshape(3, 3, 8, 16), tf.float32), tf.ones(16)], model.trainable_weights)
    kernel, bias = model.get_weights()
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    # Five Newton-Schulz iterations bring every singular value near 1. The update's RMS is then about 0.2.
    singular_values = left.T @ -kernel.reshape(72, 16) @ right.T / (0.2 * 72**0.5)
    np.testing.assert_allclose(singular_values, np.eye(16), atol=0.35)
    np.testing.assert_allclose(bias, -1, rtol=1e-3)  # Adam's first step


@pytest.mark.parametrize("decay_steps", [None, 100])
def test_the_rate_is_the_product_of_the_warm_up_and_the_cosine(decay_steps):
    config = load_training_config("gan", {"warmup_steps": 20, "decay_steps": decay_steps})
    optimizer = build_optimizer(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), "adam", 2.0, config)
    for step in (0, 10, 19, 50, 100, 150):
        optimizer.iterations.assign(step)
        decay = np.cos(np.pi / 2 * min(step / decay_steps, 1)) ** 2 if decay_steps else 1
        assert float(optimizer.learning_rate) == pytest.approx(2 * min((step + 1) / 20, 1) * decay, abs=1e-6)


def test_the_duration_is_estimated_once_and_without_the_first_step(monkeypatch, caplog):
    clock = itertools.count(100, 9)
    monkeypatch.setattr(duration, "time", mock.Mock(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(duration, "log", logging.getLogger("duration"))
    estimator = duration.DurationEstimator(11_700, "validation")
    with caplog.at_level(logging.INFO):
        for _ in range(10):
            estimator.record_step()
    assert caplog.messages == ["The 11700 steps will take about 29.2 h at 9 s a step, plus validation."]


@pytest.fixture
def monitoring_messages(monkeypatch, caplog):
    monkeypatch.setattr(monitoring, "log", logging.getLogger("monitoring"))
    caplog.set_level(logging.INFO)
    return lambda: caplog.messages


def test_the_console_shows_mean_losses_at_intervals(monkeypatch, monitoring_messages):
    monkeypatch.setattr(monitoring, "time", mock.Mock(monotonic=lambda: 10 * step))
    step = 0
    logger = monitoring.LossLogger(9)
    for step in range(1, 6):
        scalars = {"loss/l1": step, "loss/generator": 2 * step, "loss/discriminator": 1.5}
        logger.record_step(step, scalars | {"score/real": 0.25, "score/fake": -0.25})
    logger.flush()
    logger.flush()
    assert monitoring_messages() == [
        f"Step {step} of 9: generator loss {2 * mean}.0000 (l1 {mean}.0000), "
        "discriminator loss 1.5000 (real 0.250, fake -0.250)"
        for step, mean in [(1, 1), (4, 3), (5, 5)]
    ]


@pytest.mark.parametrize(
    ("config", "stretches", "expected"),
    [
        ("gan", [(2.0, 1000)], ["nothing in steps 1 to 300"]),
        ("gan", [(2.0, 200), (1.7, 1000)], []),
        ("gan", [(1.97, 300), (1.99, 300)] * 3, ["nothing in steps"]),
        (
            "gan",
            [(2.0, 300), (1.0, 300), (2.3, 300)],
            ["nothing in steps 1 to", "is learning", "nothing in steps"],
        ),
        ("gan_finetune", [(2.0, 1000)], []),  # its discriminator is unused
    ],
)
def test_a_discriminator_at_chance_gets_one_line_for_each_stretch(
    config, stretches, expected, monitoring_messages
):
    monitor = monitoring.DiscriminatorMonitor(load_training_config(config))
    for step, loss in enumerate((loss for loss, step_count in stretches for _ in range(step_count)), 1):
        monitor.record_step(step, {"loss/discriminator": loss})
    assert all(part in message for part, message in zip(expected, monitoring_messages(), strict=True))


def test_the_discriminator_learns_to_score_real_above_fake():
    _, last = run_thirty_steps("gan", learning_rate=1e-9, discriminator_learning_rate=1e-2)
    assert last["score/real"] > last["score/fake"] + 0.01


def test_the_discriminator_alone_pulls_the_generators_fill_up_its_score():
    first, last = run_thirty_steps("gan", learning_rate=3e-3, discriminator_learning_rate=1e-9, l1_weight=0)
    assert last["score/fake"] - last["score/real"] > abs(first["score/fake"] - first["score/real"])


@pytest.mark.parametrize("config", ["gan_partial", "gan_attention", "gan_shipped"])
def test_a_bfloat16_step_is_near_the_float32_one(config, monkeypatch):
    if "avx512f" not in read_cpu_flags():  # oneDNN has no bfloat16 there
        monkeypatch.setattr("dipst_tf.networks.cpu.is_enabled", lambda: False)
    batch = [
        tf.cast(array[None], "float32")
        for array in (make_test_image(16, 16) / 127.5 - 1, make_hole_mask(16, 16)[..., None])
    ]
    small = TINY_GAN | {"widths": [4] * (5 if config == "gan_shipped" else 3), "perceptual_weight": 0}
    low = trainer.Trainer(load_training_config(config, small | {"precision": "bfloat16"})).train_step(batch)
    exact = trainer.Trainer(load_training_config(config, small))
    exact.discriminator.run_power_iteration()
    _, high = exact._compute_objectives(*batch)
    assert float(low["loss/l1"]) == pytest.approx(float(high["loss/l1"]), rel=0.02)
    assert float(low["score/real"]) == pytest.approx(float(high["score/real"]), abs=0.01)


def test_a_batch_in_parts_gives_the_same_step(monkeypatch):
    rng = np.random.default_rng(0)
    batch = [tf.constant(rng.random((4, 32, 32, n)).round(n - 1), tf.float32) for n in (3, 1)]
    moments, image_counts = [], []
    compute_gradients = trainer.Trainer._compute_gradients

    def record_image_count(self, image, hole_mask):
        image_counts.append(image.shape[0])
        return compute_gradients(self, image, hole_mask)

    monkeypatch.setattr(trainer.Trainer, "_compute_gradients", record_image_count)
    monkeypatch.setattr(trainer, "cpu", types.SimpleNamespace(is_enabled=lambda: True))
    for pixels in (10**6, 2 * 32 * 32):
        monkeypatch.setattr(trainer, "_CPU_MICROBATCH_PIXELS", pixels)
        gan_trainer = trainer.Trainer(load_training_config("gan", TINY_GAN | {"clip_norm": None}))
        gan_trainer.train_step(batch)
        moments.append(
            np.concatenate([variable.numpy().ravel() for variable in gan_trainer.state["generator_adam"]])
        )
    assert set(image_counts) == {4, 2}
    np.testing.assert_allclose(*moments, rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set bach_size=2", "Did you mean 'batch_size'"),
        ("--set size=100", "multiple of 16"),
        ("--set architecture=gated_unet", "takes 5 widths"),
        ("--set base=gan_shiped.yaml", "Did you mean 'gan_shipped.yaml'"),
        ("--config dipst.yaml", "for restoring"),
        ("--data nowhere", "not a directory"),
        ("--data . --set initial_weights=mask.png", "not a generator"),
        ("--data kaggle:../up", "OWNER/NAME"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_run(arguments, message, files, dipst):
    status, _, errors = dipst(f"train {arguments}")
    assert (status, errors.count("\n")) == (2, 1) and message in errors
    assert not (files / "runs").exists()


def test_a_blur_is_not_the_best_generator():
    rng, hole_mask = np.random.default_rng(0), np.float32(make_hole_mask(48, 48)[None, ..., None])
    truth, other = (np.float32(rng.normal(0, 0.2, (1, 48, 48, 3))) for _ in range(2))
    blurred, textured = (
        Validation(lambda _, fill=fill: {"fill": fill}, [(tf.constant(truth), tf.constant(hole_mask))])()[0]
        for fill in (0 * truth, other)
    )
    assert blurred["validation/l1"] < textured["validation/l1"]
    assert blurred["validation/error"] > textured["validation/error"]


def test_adding_a_painting_does_not_let_a_worse_generator_become_the_best(paintings, tiny_run, tmp_path):
    data, run = (shutil.copytree(directory, tmp_path / directory.name) for directory in (paintings, tiny_run))
    config = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace(str(paintings), str(data)))
    shutil.copy(data / "0.png", data / "new.png")
    shutil.copy(find_generator(None), run / "best.keras")  # far better than a tiny run will be
    training.train(data=data, out=run, overrides=TINY_GAN | {"max_steps": 5})
    assert (run / "best.keras").read_bytes() == find_generator(None).read_bytes() and read_step(run) == 5


def test_a_run_does_not_go_on_at_a_rate_of_0(paintings, tmp_path, monkeypatch):
    monkeypatch.setattr(monitoring, "_STALL_STEP_COUNT", 1)
    monkeypatch.setattr(monitoring, "log", mock.Mock())
    fading = TINY_GAN | {"decay_steps": 1}
    assert read_step(training.train(data=paintings, out=tmp_path, overrides=fading)) == 1
    monitoring.log.warning.assert_called_once()  # an untrained discriminator is at chance
    with pytest.raises(dipst_tf.InputError, match=r"falls to 0 at decay_steps.*initial_weights"):
        training.train(data=paintings, out=tmp_path, overrides=fading)
