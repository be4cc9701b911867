"""The recipes of the detector, its head and the network that fades craquelure."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from conftest import make_hole_mask, make_test_image
from PIL import Image

from dipst_tf.detection.features import ScanFeatures
from dipst_tf.detection.head import list_head_inputs, predict_logits
from dipst_tf.networks.detector import load_weights
from dipst_tf.networks.detector_head import build_detector_head
from dipst_tf.networks.weights import DETECTOR_HEAD
from dipst_tf.training.detector import head_loop, loop
from dipst_tf.training.detector.head_data import LOSS_INTERIOR, PLAIN_PAINT, LabelledPixels
from dipst_tf.training.detector.synthetic import HELD_OUT_PHOTOGRAPHS, SyntheticDataset


@pytest.fixture
def training_data(paintings, tmp_path, monkeypatch):
    shutil.copytree(paintings, tmp_path / "open")
    lines = make_hole_mask(96, 96, np.s_[20::30], np.s_[:, 40])
    labels = np.uint8(np.where(make_hole_mask(96, 96), LOSS_INTERIOR, PLAIN_PAINT))
    photograph = make_test_image(96, 96) // np.uint8(1 + 2 * lines[..., None])
    images = {"cracks/photographs": photograph, "cracks/main_lines": lines, "cracks/patterns": lines}
    for directory, image in (images | {"real/pictures": photograph, "real/labels": labels}).items():
        (tmp_path / directory).mkdir(parents=True)
        for name in ("00", HELD_OUT_PHOTOGRAPHS[0]):
            Image.fromarray(image).save(tmp_path / directory / f"{name}.png")
    for name in (
        "synthetic._GROWN_NETWORK_COUNT",
        "synthetic._VORONOI_NETWORK_COUNT",
        "loop._VALIDATION_EXAMPLE_COUNT",
    ):
        monkeypatch.setattr(f"dipst_tf.training.detector.{name}", 2)
    return tmp_path


def test_the_detectors_recipe_trains_and_resumes(training_data):
    scenes = SyntheticDataset(training_data, 64)
    np.testing.assert_equal(scenes[5], scenes[5])
    examples = [scenes[number] for number in range(60)]
    assert all(np.isfinite(item.rgb).all() and item.loss_mask[item.damage].all() for item in examples)
    assert all(0.003 < fraction < 0.2 for fraction in np.mean([item.damage for item in examples], axis=(0, 1, 2)))
    for steps in (1, 2):
        loop.train_detector(training_data, training_data / "run", steps, 2)
    assert safetensors.numpy.load_file(training_data / "run" / "checkpoint.safetensors")["optimizer/000"] == 2


def test_each_sampled_pixel_names_the_real_picture_that_it_shows(training_data):
    pixels, sources = head_loop.load_labelled_pixels(training_data, training_data / "pixels", scene_count=4)
    assert set(sources[:, 0]) == {"", "00", HELD_OUT_PHOTOGRAPHS[0]}
    assert np.isfinite(pixels.broad_inputs).all() and pixels.damage[sources[:, 0] == "00", 1].any()


def test_a_head_learns_nothing_from_a_held_out_picture():
    rng = np.random.default_rng(0)
    broad, fine = (rng.normal(5, 2, (400, 3)).astype(np.float16) for _ in range(2))
    sources = np.array([["a", ""]] * 100 + [["", "b"]] * 300)
    damage = (fine[:, :2] > 5) ^ (sources[:, 1:] == "b")  # the held-out majority says the opposite
    head = head_loop.fit_head(LabelledPixels(broad, fine, damage, np.ones_like(damage)), sources, ["b"], 150, 64)
    assert ((np.array(head([broad, fine])) > 0) == (fine[:, :2] > 5)).mean() > 0.8


def test_the_head_on_a_scan_is_its_keras_model():
    features = ScanFeatures(make_test_image(64, 80))
    tile_features = features.get_tile_features(features.tiles[0])
    coordinates = np.argwhere(np.ones((64, 80)))
    inputs = [
        np.hstack([feature_map.sample_points(coordinates) for feature_map in maps])
        for maps in list_head_inputs(features, tile_features)
    ]
    head = load_weights(build_detector_head(*(values.shape[1] for values in inputs)), DETECTOR_HEAD.find(None))
    actual = predict_logits(features, tile_features, DETECTOR_HEAD.find(None)).reshape(-1, 2)
    assert abs(actual - head(inputs)).numpy().mean() < 0.03 * actual.std()  # one ReLU runs on a coarser grid
