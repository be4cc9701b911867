import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy
from conftest import make_hole_mask, make_test_image

from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks.attention import ContextualAttention
from dipst_tf.networks.cpu.compiled_gate import apply_compiled_gate
from dipst_tf.networks.cpu.convolution import convolve
from dipst_tf.networks.discriminator import Discriminator, SpectralConv2D
from dipst_tf.networks.gated import GatedConv2D, PartialConv2D
from dipst_tf.networks.generator import Generator
from dipst_tf.networks.inference import freeze_generator
from dipst_tf.networks.input_features import SmoothFill

ARCHITECTURES = {name: [4, 4, 8] for name in ("gated", "partial", "plain", "attention")} | {"gated_unet": [4] * 5}


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def make_two_masks(size):
    hole_mask = np.zeros((2, size, size, 1), np.float32)
    hole_mask[0, 2:9, 3:12] = hole_mask[1, -7:, -10:] = 1
    return hole_mask


@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (5, 2, 1), (3, 2, 1), (3, 1, 4), (1, 1, 1)])
@pytest.mark.parametrize("flags", [set(), {"avx512f"}])
def test_a_convolution_and_its_gradients_match_float64(size, stride, dilation, flags, monkeypatch):
    monkeypatch.setattr("dipst_tf.networks.cpu.convolution.read_cpu_flags", lambda: flags)

    def compute_results(function, dtype):
        inputs = [
            tf.constant(array, dtype) for array in (sample_normal(2, 9, 12, 3), sample_normal(size, size, 3, 4))
        ]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = tf.sin(function(*inputs))
        return output, *tape.gradient(output, inputs)

    actual = compute_results(lambda x, k: convolve(x, k, stride, dilation), tf.float32)
    expected = compute_results(
        lambda x, k: tf.nn.convolution(x, k, stride, "SAME", dilations=dilation), tf.float64
    )
    for first, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(first, other, atol=2e-4)


def test_a_dilation_that_overhangs_the_image_stays_off_onednns_slow_reference_code():
    script = """
from dipst_tf.core.runtime import tf
from dipst_tf.networks.cpu.convolution import convolve
picture, kernel = tf.Variable(tf.ones([1, 32, 64, 16])), tf.Variable(tf.ones([3, 3, 16, 16]))
tf.function(lambda: tf.gradients(convolve(picture, kernel, 1, 16), [picture, kernel]), autograph=False)()
"""
    completed_process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"ONEDNN_VERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    if not (kernels := [line for line in completed_process.stdout.splitlines() if ",convolution," in line]):
        pytest.skip("oneDNN is not in use")
    assert [line for line in kernels if ",ref" in line] == []


def test_the_papers_generator_has_yus_layers():
    generator = Generator("gated", [24, 48, 96])
    layers = [layer for layer in generator.layers if layer.weights]
    assert [layer.filters for layer in layers] == [24, 48, 48, *[96] * 9, 48, 48, 24, 12, 3]
    assert [layer.dilation for layer in layers[6:10]] == [2, 4, 8, 16]
    assert generator.count_params() == pytest.approx(1.6e6, rel=0.03)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_initial_activations_and_gradients_neither_vanish_nor_explode_at_any_depth(architecture):
    keras.utils.set_random_seed(0)
    generator = Generator(architecture, [24, 48, 96, 128, 128][: len(ARCHITECTURES[architecture])])
    layers = [layer for layer in generator.layers if layer.weights]
    probe = keras.Model(generator.inputs, [[layer.output for layer in layers], generator.output["fill"]])
    image = np.float32(make_test_image(64, 64)[None]) / 127.5 - 1
    mask = np.float32(make_hole_mask(64, 64, np.s_[20:44, 20:44]))[None, ..., None]
    with tf.GradientTape() as tape:
        activations, fill = probe([image, mask])
        loss = tf.reduce_mean(abs(fill - image))
    gradients = tape.gradient(loss, [layer.kernel for layer in layers])
    for layer, activation, gradient in zip(layers, activations, gradients, strict=True):
        assert 5e-3 < np.std(activation) < 3, layer.name
        assert 1e-6 < np.std(gradient) < 0.3, layer.name  # at least 100 times Adam's epsilon


@pytest.mark.parametrize("input_channels", [16, 96, 192])
def test_a_new_gated_layer_preserves_the_scale_of_its_input(input_channels):
    keras.utils.set_random_seed(0)
    output = GatedConv2D(96)(0.25 * sample_normal(1, 24, 24, input_channels))
    assert np.std(output) == pytest.approx(0.25, rel=0.1)


def test_the_compiled_gate_is_accurate_near_zero():
    features = -np.logspace(-9, 1, 11)
    output = apply_compiled_gate(tf.constant(np.stack([features, 0 * features], axis=-1), tf.float32))
    np.testing.assert_allclose(output[:, 0], np.expm1(features) / 2, rtol=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_generator_is_blind_to_the_loss_and_to_its_batch_and_survives_saving(architecture, tmp_path):
    generator = Generator(architecture, ARCHITECTURES[architecture])
    image, hole_mask = np.tanh(sample_normal(2, 48, 48, 3)), make_two_masks(48)
    fill = generator([image, hole_mask])["fill"].numpy()
    generator.save(tmp_path / "g.keras")
    reloaded = keras.saving.load_model(tmp_path / "g.keras")
    alone = reloaded([np.where(hole_mask > 0, np.nan, image)[1:], hole_mask[1:]])["fill"]
    np.testing.assert_allclose(alone, fill[1:], atol=1e-5)
    frozen = freeze_generator(generator)(image / 2 + 0.5, hole_mask > 0)
    np.testing.assert_allclose(frozen, np.where(hole_mask > 0, fill.clip(-1, 1), image) / 2 + 0.5, atol=1e-4)
    assert fill[0, 2:9, 3:12].std() > 1e-4


def test_the_discriminator_starts_from_glorots_range_as_yus_does():
    kernel, bound = Discriminator([64, 1]).get_weights()[0], (6 / (25 * 4 + 25 * 64)) ** 0.5
    assert abs(kernel).max() <= bound and kernel.std() == pytest.approx(bound / 3**0.5, rel=0.05)


def test_the_discriminator_survives_saving(tmp_path):
    discriminator, inputs = Discriminator([4, 8, 8]), [sample_normal(2, 32, 32, 3), make_two_masks(32)]
    discriminator.run_power_iteration()
    discriminator.save(tmp_path / "d.keras")
    scores = keras.saving.load_model(tmp_path / "d.keras")(inputs)
    assert scores.shape == (2, 4, 4, 8)
    np.testing.assert_array_equal(scores, discriminator(inputs))


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_spectral_normalisation_divides_by_the_largest_singular_value_and_passes_its_gradient(policy):
    layer, kernel = SpectralConv2D(4, activation="linear", dtype=policy), sample_normal(3, 3, 2, 4)
    layer.build((None, None, None, 2))
    layer.kernel.assign(kernel)
    for _ in range(200):
        layer.run_power_iteration()
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer.compute_normalized_kernel())
    left, values, right = np.linalg.svd(kernel.reshape(-1, 4).astype(float))
    expected = 1 / values[0] - kernel.sum() / values[0] ** 2 * np.outer(left[:, 0], right[0])
    np.testing.assert_allclose(tape.gradient(total, layer.kernel), expected.reshape(kernel.shape), atol=1e-4)
    assert layer(sample_normal(1, 4, 4, 2)).dtype == policy.removeprefix("mixed_")
    np.testing.assert_array_equal(layer.kernel.numpy(), kernel)


def test_a_partial_convolution_rescales_and_shrinks_the_hole():
    valid = np.ones((1, 9, 9, 1), np.float32)
    valid[0, 2:7, 2:7] = 0
    layer = PartialConv2D(1, activation="linear")
    layer.build((1, 9, 9, 2))
    layer.set_weights([np.full((3, 3, 1, 1), 1 / 9), np.ones(1)])
    output = layer(np.concatenate([np.where(valid, 3, 99), valid], -1, dtype=np.float32)).numpy()[0]
    reached = scipy.ndimage.maximum_filter(valid[0, ..., 0], 3)
    np.testing.assert_array_equal(output[..., 1], reached)
    np.testing.assert_allclose(output[..., 0], 4 * reached, atol=1e-5)


def test_attention_matches_a_patch_by_patch_loop():
    features, hole_mask = 0.1 * sample_normal(2, 12, 12, 2), make_two_masks(48)
    actual = ContextualAttention()(features, hole_mask)
    positions = list(itertools.product(range(6), repeat=2))
    for image, mask, result in zip(features, hole_mask, actual, strict=True):
        small, full = (np.pad(p, [(1, 1), (1, 1), (0, 0)]) for p in (image[::2, ::2], image))
        patches = np.array([small[y : y + 3, x : x + 3].ravel() for y, x in positions])
        scores = (patches @ patches.T / np.linalg.norm(patches, axis=1)).reshape(6, 6, 6, 6)
        for diagonal in (np.eye(3)[:, None, :, None], np.eye(3)[None, :, None, :]):
            scores = scipy.ndimage.correlate(scores, diagonal, mode="constant")
        intact = [
            not mask[max(0, 8 * y - 8) : 8 * y + 16, max(0, 8 * x - 8) : 8 * x + 16].any() for y, x in positions
        ]
        weights = scipy.special.softmax(np.where(intact, 10 * scores.reshape(36, 36), -np.inf), axis=1)
        values = np.array([full[2 * y : 2 * y + 4, 2 * x : 2 * x + 4] for y, x in positions])
        expected = np.zeros_like(full)
        for (y, x), row in zip(positions, weights, strict=True):
            expected[2 * y : 2 * y + 4, 2 * x : 2 * x + 4] += np.tensordot(row, values, 1) / 4
        np.testing.assert_allclose(result, expected[1:-1, 1:-1], atol=1e-5)


def test_the_smooth_fill_keeps_paint_and_runs_between_its_colours():
    image, hole_mask = np.zeros((1, 16, 80, 3), np.float32), np.zeros((1, 16, 80, 1), np.float32)
    image[:, :, 40:], hole_mask[:, :, 10:70] = 1, 1
    row = SmoothFill(2)(image, hole_mask).numpy()[0, 8, :, 0]
    assert (row[:10] == 0).all() and (row[70:] == 1).all()
    assert (np.diff(row) >= 0).all() and 0.2 < row[40] < 0.8
