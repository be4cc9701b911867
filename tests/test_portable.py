"""The shipped networks without TensorFlow."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image

from dipst_tf.detection.context import embed_patches
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.networks.detector import build_craquelure_network, build_detector, load_weights
from dipst_tf.networks.detector_input import build_detector_input
from dipst_tf.networks.inference import load_frozen_generator
from dipst_tf.networks.portable import create_onnx_network, load_onnx_network, read_weights
from dipst_tf.networks.weights import CRAQUELURE, DETECTOR, GENERATOR


@pytest.mark.parametrize("shape", [(5, 9), (45, 67), (144, 208)])
def test_the_generators_graph_is_its_keras_models(shape):
    rgb, hole_mask, path = to_rgb(make_test_image(*shape)), make_hole_mask(*shape)[..., None], GENERATOR.find(None)
    expected = load_frozen_generator(path, "float32")(rgb[None], hole_mask[None])[0]
    np.testing.assert_allclose(load_onnx_network(path)(rgb, hole_mask)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("weights", "build_network"), [(DETECTOR, build_detector), (CRAQUELURE, build_craquelure_network)]
)
def test_a_unets_graph_is_its_keras_models(weights, build_network):
    image, path = build_detector_input(to_rgb(make_test_image(48, 80))), weights.find(None)
    references = load_weights(build_network(), path)(image[None])
    for actual, reference in zip(load_onnx_network(path)(image, count=4), references, strict=True):
        np.testing.assert_allclose(actual, reference[0], atol=1e-3)


def test_dinov2_gives_the_tokens_of_the_reference_implementation():
    patches = make_test_image(56, 70).reshape(4, 14, 5, 14, 3).transpose(0, 2, 4, 1, 3)
    # From the hidden states of transformers 5.17, under a layer normalisation without weights.
    expected = [-0.936, -0.371, 2.051, 0.5, -0.299, 1.335, -0.291, -0.179]
    np.testing.assert_allclose(embed_patches(patches)[1, 3, ::144], expected, atol=2e-3)


def test_onnx_runtime_gets_no_more_threads_than_the_cpu_quota(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    with mock.patch("onnxruntime.InferenceSession") as session_class:
        create_onnx_network("detector", read_weights(DETECTOR.find(None)))
    assert session_class.call_args.args[1].intra_op_num_threads == 1


def test_detecting_cracks_the_generator_and_the_client_start_without_tensorflow(files):
    script = """
import sys, numpy as np, dipst_tf, dipst_tf.serving.client
dipst_tf.detect("painting.png")
dipst_tf.restore("painting.png", craquelure=1)
dipst_tf.restore("painting.png", "mask.png", method="gan")
dipst_tf.restore("painting.png", np.eye(45, 67, dtype=bool))
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
