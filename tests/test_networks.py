import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.signal import correlate

from dipst_tf.core import runtime
from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks import vgg_weights
from dipst_tf.networks.cpu.compiled_gate import apply_compiled_gate
from dipst_tf.networks.cpu.convolution import convolve, convolve_by_transposition, convolve_upsampled
from dipst_tf.networks.cpu.padding import pad_reflect
from dipst_tf.networks.cpu.winograd import WinogradConvolution
from dipst_tf.networks.layers import ImageNormalization, LanczosDownsampling, ReflectedConv2D
from dipst_tf.networks.prior import build_prior
from dipst_tf.networks.vgg import compute_gram_sum, load_vgg_features


def sample_normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def compute_value_and_gradients(function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        output = function(*tensors)
    return [output, *tape.gradient(output, tensors, tf.constant(sample_normal(*output.shape)))]


def assert_same_function(actual, reference, *arrays):
    for got, expected in zip(*(compute_value_and_gradients(f, *arrays) for f in (actual, reference)), strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-4)


@given(st.integers(1, 14), st.integers(1, 14))
def test_winograd_is_a_convolution(height, width):
    kernel = sample_normal(3, 3, 4, 5)
    reference = lambda image: tf.nn.conv2d(image, kernel, 1, "SAME")  # noqa: E731
    assert_same_function(WinogradConvolution(kernel), reference, sample_normal(1, height, width, 4))


@pytest.mark.parametrize("flags", [set(), {"avx512f"}])
def test_doubling_inside_the_convolution_is_upsampling_before_it(flags, monkeypatch):
    monkeypatch.setattr("dipst_tf.networks.cpu.convolution.read_cpu_flags", lambda: flags)
    reference = lambda batch, kernel: convolve(tf.repeat(tf.repeat(batch, 2, 1), 2, 2), kernel)  # noqa: E731
    assert_same_function(convolve_upsampled, reference, sample_normal(2, 3, 5, 4), sample_normal(3, 3, 4, 2))


def test_the_compiled_gate_is_the_gate_even_when_saturated():
    both = sample_normal(2, 3, 4, 6)
    both[0, 0, 0] = [200, -200, 0, -200, 200, 0]
    assert_same_function(apply_compiled_gate, lambda x: tf.nn.elu(x[..., :3]) * tf.sigmoid(x[..., 3:]), both)


@given(st.integers(4, 9), st.integers(4, 9), st.sampled_from([1, 3]))
def test_reflection_by_pixels_is_tensorflows(height, width, margin):
    margins = [[0, 0], [margin] * 2, [margin] * 2, [0, 0]]
    image = sample_normal(1, height, width, 2)
    assert_same_function(lambda x: pad_reflect(x, margin), lambda x: tf.pad(x, margins, "REFLECT"), image)


@pytest.mark.parametrize("channels", [4, 16])
def test_an_image_is_normalised_by_its_own_statistics(channels):
    def reference(image):
        mean, variance = tf.nn.moments(image, (1, 2))
        return (image - mean) / tf.sqrt(variance + 1e-4)

    assert_same_function(ImageNormalization(), reference, 3 + sample_normal(1, 5, 6, channels))


@given(st.integers(3, 9), st.integers(3, 9), st.sampled_from([1, 3]))
def test_transposition_is_a_convolution(height, width, size):
    reference = lambda image, kernel: tf.nn.conv2d(image, kernel, 1, "VALID")  # noqa: E731
    assert_same_function(
        convolve_by_transposition, reference, sample_normal(1, height, width, 4), sample_normal(size, size, 4, 2)
    )


def test_the_gram_shortcut_has_the_true_gradient():
    assert_same_function(
        compute_gram_sum, lambda samples: tf.einsum("gnc,gnd->gcd", samples, samples), sample_normal(2, 7, 3)
    )


@pytest.mark.parametrize("flags", [set(), {"avx512f"}])
def test_the_prior_convolves_with_reflected_borders(flags, monkeypatch):
    monkeypatch.setattr("dipst_tf.networks.cpu.convolution.read_cpu_flags", lambda: flags)
    image, layer = sample_normal(1, 6, 7, 1), ReflectedConv2D(1, 3)
    output = layer(image)[0, ..., 0]
    expected = correlate(np.pad(image[0, ..., 0], 1, "reflect"), layer.kernel.numpy()[..., 0, 0], "valid")
    np.testing.assert_allclose(output, expected, atol=1e-5)


def test_lanczos_halves_a_smooth_image_as_pillow_does():
    rows, columns = np.mgrid[:32, :32]
    image = (np.sin(rows / 4) * np.cos(columns / 3)).astype(np.float32)
    actual = LanczosDownsampling()(image[None, ..., None])[0, 3:-3, 3:-3, 0]
    reference = np.array(Image.fromarray(image).resize((16, 16), Image.Resampling.LANCZOS))[3:-3, 3:-3]
    np.testing.assert_allclose(actual, reference, atol=0.02)


def test_the_prior_has_the_weights_of_ulyanovs_network():
    widths = (16, 32, 64, 128, 128)
    prior = build_prior(
        input_channels=8, output_channels=3, widths=widths, skip_channels=4, rng=np.random.default_rng(0)
    )
    expected = 16 * 3 + 3
    for above, width, below in zip((8, *widths), widths, (*widths[1:], 128), strict=False):
        convolutions = above * 4 + 9 * above * width + 9 * width**2 + 9 * (below + 4) * width + width**2
        expected += convolutions + 2 * (4 + below + 4 + 4 * width)
    assert prior.count_params() == expected


def test_the_hidden_kernel_bound_applies_to_every_kernel_but_the_outputs():
    options = {"input_channels": 8, "output_channels": 3, "widths": [16], "skip_channels": 8}
    prior = build_prior(**options, hidden_kernel_bound=0.6, rng=np.random.default_rng(0))
    *hidden_bounds, output_bound = (abs(weight).max() for weight in prior.get_weights() if weight.ndim == 4)
    np.testing.assert_allclose(hidden_bounds, 0.6, rtol=0.1)
    assert output_bound <= 16**-0.5


def test_the_features_are_those_of_keras_vgg16():
    image = np.random.default_rng(0).random((16, 16, 3), np.float32)
    model = keras.applications.VGG16(weights=None, include_top=False)
    model.set_weights(vgg_weights.load_weights())
    names = ["block1_conv2", "block2_conv2", "block3_conv3", "block4_conv3", "block5_conv3"]
    scaled = (image[None] - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = keras.Model(model.input, [model.get_layer(name).output for name in names])(scaled)
    for actual, reference in zip(load_vgg_features("float32").extract_features(image), expected, strict=True):
        np.testing.assert_allclose(actual, reference, atol=2e-3)


@pytest.mark.parametrize(
    ("flags", "onednn", "expected"),
    [({"avx512_bf16"}, True, "bfloat16"), ({"avx512_bf16"}, False, "float32"), ({"avx512f"}, True, "float32")],
)
def test_precision_follows_the_hardware(flags, onednn, expected, monkeypatch):
    monkeypatch.setattr(runtime, "_GPUS", [])
    monkeypatch.setattr(runtime, "read_cpu_flags", lambda: flags)
    monkeypatch.setattr(runtime, "IsMklEnabled", lambda: onednn)
    assert runtime.resolve_precision("auto") == expected
