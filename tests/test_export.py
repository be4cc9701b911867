import hashlib
import json
import pickle
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import yaml
from conftest import ROOT, TINY_GAN
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2
from serving_requests import (
    decode_image,
    encode_image,
    make_file_inputs,
    make_image_inputs,
    make_malformed_requests,
)
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks.generator import Generator, load_generator
from dipst_tf.networks.origin import Origin, copy_with_origin, strip_directories
from dipst_tf.networks.weights import GENERATOR, find_generator
from dipst_tf.serving import PROVENANCE_FILE, WARMUP_FILE
from dipst_tf.serving.codecs import decode_mask
from dipst_tf.serving.export import export_generator
from dipst_tf.serving.messages import prediction_log_pb2
from dipst_tf.serving.signatures import get_pixel_limit

INVALID_ARGUMENT = 3
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the C++ library is found by its Linux name")


def run_in_cpp(directory, requests, temporary_directory):
    signatures = SavedModel.FromString((directory / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def
    jobs = []
    for name, inputs in requests:
        (output,) = signatures[name].outputs.values()
        jobs.append((str(directory), {signatures[name].inputs[k].name: v for k, v in inputs.items()}, output.name))
    (temporary_directory / "jobs").write_bytes(pickle.dumps(jobs))
    command = [
        sys.executable,
        ROOT / "tests" / "cpp_loader.py",
        temporary_directory / "jobs",
        temporary_directory / "results",
    ]
    subprocess.run(command, check=True, timeout=200)
    return pickle.loads((temporary_directory / "results").read_bytes())


def run_in_keras(generator, image, mask):
    padding = [(0, 0), (0, -image.shape[1] % 16), (0, -image.shape[2] % 16), (0, 0)]
    fill = generator([np.pad(a, padding, "symmetric").astype("float32") for a in (image / 127.5 - 1, mask)])[
        "fill"
    ]
    return np.where(mask, (fill.numpy()[:, : image.shape[1], : image.shape[2]].clip(-1, 1) + 1) * 127.5, image)


@linux_only
def test_the_cpp_loader_runs_every_signature_and_survives_every_bad_request(exported, tmp_path):
    batch, speck, bad = make_image_inputs(45, 67, count=2), make_image_inputs(1, 3), make_malformed_requests()
    image, mask = batch["image"][0], batch["mask"][0, ..., 0] * 255
    rgba, jpeg = np.dstack([image, 200 - mask // 2]), encode_image(image, "JPEG")
    layer = np.dstack([0 * image, mask])  # black strokes on a clear layer
    good = [
        ("serving_default", batch),
        ("serving_default", speck),
        (
            "restore_float",
            batch | {"image": np.where(batch["mask"], np.nan, batch["image"] / 255).astype("float32")},
        ),
        (
            "restore_bytes",
            make_file_inputs(
                [encode_image(image), encode_image(rgba), jpeg],
                [encode_image(mask, "JPEG"), encode_image(layer), encode_image(mask > 0)],
            ),
        ),
    ]
    results = run_in_cpp(exported / "1", [*bad.values(), *good], tmp_path)
    assert {
        name: code if isinstance(code, int) else "accepted" for name, code in zip(bad, results, strict=False)
    } == dict.fromkeys(bad, INVALID_ARGUMENT)

    whole, tiny, floats, pngs = results[len(bad) :]
    generator = load_generator(find_generator(None))
    np.testing.assert_allclose(whole, run_in_keras(generator, **batch), atol=0.51)
    np.testing.assert_allclose(tiny, run_in_keras(generator, **speck), atol=0.51)
    np.testing.assert_allclose(floats * 255, run_in_keras(generator, **batch), atol=0.01)
    np.testing.assert_allclose(decode_image(pngs[0]), whole[0].astype(int), atol=1)
    np.testing.assert_array_equal(
        decode_image(pngs[1]), np.dstack([decode_image(pngs[0]), np.where(mask, 255, 200)])
    )
    np.testing.assert_array_equal(decode_image(pngs[2])[mask == 0], decode_image(jpeg)[mask == 0])


@linux_only
@pytest.mark.parametrize("architecture", ["gated", "partial", "plain", "attention"])
def test_every_architecture_exports_with_its_own_limit(architecture, tmp_path):
    keras.utils.set_random_seed(0)
    generator = Generator(architecture, [4, 4, 8])
    head = [layer for layer in generator.layers if layer.weights][-1].kernel
    head.assign(head * 30)  # a new generator's fill is too faint to tell a wrong export by
    generator.save(tmp_path / "best.keras")
    batch, size = make_image_inputs(45, 67, count=2), int(get_pixel_limit(architecture) ** 0.5)
    requests = [("serving_default", batch), ("serving_default", make_image_inputs(size, size + 1))]
    restored, refused = run_in_cpp(export_generator(tmp_path, tmp_path / "models"), requests, tmp_path)
    np.testing.assert_allclose(restored, run_in_keras(generator, **batch), atol=0.6)
    assert restored[batch["mask"][..., 0] > 0].std(axis=0).max() > 3
    assert refused == INVALID_ARGUMENT


def test_each_signature_has_a_warmup_request(exported):
    records = tf.data.TFRecordDataset(str(exported / "1" / WARMUP_FILE)).as_numpy_iterator()
    requests = [prediction_log_pb2.PredictionLog.FromString(record).predict_log.request for record in records]
    assert {r.model_spec.signature_name for r in requests} == {"serving_default", "restore_float", "restore_bytes"}


def test_a_version_appears_whole_or_not_at_all(tmp_path, monkeypatch):
    (tmp_path / "9").mkdir()
    (tmp_path / "notes").mkdir()

    def write(source, directory):
        (directory / PROVENANCE_FILE).parent.mkdir(parents=True)
        valid_mask.append(sorted(path.name for path in tmp_path.glob("[!.]*")))
        if len(valid_mask) == 1:
            raise KeyboardInterrupt

    valid_mask = []
    monkeypatch.setattr("dipst_tf.serving.export._write_saved_model", write)
    with pytest.raises(KeyboardInterrupt):
        export_generator(None, tmp_path)
    assert export_generator(None, tmp_path) == tmp_path / "10"
    assert valid_mask == [["9", "notes"]] * 2 and not list(tmp_path.glob(".dipst-*"))


def test_an_export_of_the_shipped_weights_holds_their_entry_in_the_table(exported):
    provenance = json.loads((exported / "1" / PROVENANCE_FILE).read_text())
    assert (provenance["sha256"], provenance["shipped"]["licence"]) == (GENERATOR.sha256, GENERATOR.licence)
    assert not any(str(ROOT).encode() in path.read_bytes() for path in (exported / "1").rglob("*.pb"))


@pytest.fixture
def export_provenance(tmp_path, monkeypatch, dipst):
    """Runs `dipst export` without the slow tracing, and returns its messages and its JSON file."""

    def export_model(model):
        status, _, messages = dipst("export", model, "-o", tmp_path / "models")
        assert status == 0, messages
        return messages, json.loads((max((tmp_path / "models").glob("[0-9]")) / PROVENANCE_FILE).read_text())

    monkeypatch.setattr(
        "dipst_tf.serving.export._write_saved_model",
        lambda _, directory: (directory / PROVENANCE_FILE).parent.mkdir(parents=True),
    )
    return export_model


def test_an_export_names_its_run_step_config_and_hash_but_no_path(
    tiny_run, paintings, tmp_path, export_provenance
):
    moved = shutil.copy(tiny_run / "latest.keras", tmp_path / "moved.keras")
    messages, provenance = export_provenance(moved)
    assert f"from step 4 of the run {tiny_run.name}." in messages
    assert (provenance["run"], provenance["step"], provenance["shipped"]) == (tiny_run.name, 4, None)
    assert provenance["sha256"] == hashlib.sha256(moved.read_bytes()).hexdigest()
    assert provenance["config"].items() >= (TINY_GAN | {"data": paintings.name}).items()
    assert str(paintings.parent) not in json.dumps(provenance)
    assert str(paintings.parent).encode() not in moved.read_bytes()


def test_an_export_of_a_run_names_the_step_of_its_best_generator(tiny_run, tmp_path, export_provenance):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    with (run / "best.keras").open("wb") as file:
        copy_with_origin(tiny_run / "best.keras", file, Origin(run=tiny_run.name, step=2))
    messages, provenance = export_provenance(run)
    assert (provenance["checkpoint"], provenance["step"]) == ("best.keras", 2)
    assert "from step 2 of" in messages and "latest.keras is from step 4" in messages


def test_an_export_of_an_older_file_says_what_is_not_known(tmp_path, export_provenance):
    run = ROOT / "tests" / "stored" / "run_1"
    messages, provenance = export_provenance(run)
    assert (provenance["run"], provenance["step"], provenance["config"]["max_steps"]) == ("run_1", None, 4)
    assert "does not record its step" in messages and "/" not in provenance["config"]["data"]
    (tmp_path / "config.yaml").write_text("widths: [1, 2, 3]")  # of another model
    messages, provenance = export_provenance(shutil.copy(run / "best.keras", tmp_path))
    assert [provenance[key] for key in ("run", "step", "config", "shipped")] == [None] * 4
    assert "neither its run nor its step" in messages


def test_paths_of_any_system_lose_their_directories():
    config = {"data": r"C:\Users\ann\oils", "initial_weights": "/home/ann/runs/first"}
    assert strip_directories(config) == {"data": "oils", "initial_weights": "first"}
    assert strip_directories(config := {"data": "kaggle:owner/name", "initial_weights": None}) == config


def test_a_damaged_generator_is_named_and_not_exported(tiny_run, tmp_path, dipst):
    with zipfile.ZipFile(tiny_run / "best.keras") as source, zipfile.ZipFile(tmp_path / "a.keras", "w") as damaged:
        damaged.writestr("config.json", source.read("config.json"))
        damaged.writestr("model.weights.h5", b"damaged")
    status, _, errors = dipst("export", tmp_path / "a.keras", "-o", tmp_path / "models")
    assert (status, errors) == (2, f"Error: {tmp_path / 'a.keras'} is damaged. Use another copy.\n")
    assert not list((tmp_path / "models").iterdir())


def test_an_error_that_is_not_about_the_generator_keeps_its_message(tmp_path, monkeypatch, dipst):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.delitem(sys.modules, "dipst_tf.core.runtime")
    status, _, errors = dipst("export -o", tmp_path)
    assert status == 2 and "KERAS_BACKEND=jax" in errors


def build_batching_parameters_class():
    """The API's wheel lacks this message, so it is declared here after session_bundle_config.proto."""
    numbers = ["max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"]
    fields = [
        {"name": name, "number": n, "type_name": ".google.protobuf.Int64Value"}
        for n, name in enumerate(numbers, 1)
    ]
    fields.append({"name": "allowed_batch_sizes", "number": 6, "type": "TYPE_INT64", "label": "LABEL_REPEATED"})
    file = descriptor_pb2.FileDescriptorProto(
        name="batching.proto",
        dependency=[wrappers_pb2.DESCRIPTOR.name],
        message_type=[{"name": "BatchingParameters", "field": fields}],
    )
    descriptor_pool.Default().Add(file)
    return message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("BatchingParameters"))()


def test_the_deployment_files_parse_and_agree():
    serve = ROOT / "serve"
    (model,) = text_format.Parse(
        (serve / "models.config").read_text(), ModelServerConfig()
    ).model_config_list.config
    assert (model.name, model.base_path) == ("inpaint", "/models/inpaint")
    batching = text_format.Parse((serve / "batching.config").read_text(), build_batching_parameters_class())
    sizes = list(batching.allowed_batch_sizes)
    assert sizes == sorted(set(sizes)) and sizes[-1] == batching.max_batch_size.value
    assert sizes[-1] * 256**2 <= get_pixel_limit("attention")
    for service in yaml.safe_load((serve / "compose.yaml").read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert service["build"]["args"] == ["TF_SERVING_VERSION"]
        assert ("enable_batching" in str(service)) == ("profiles" in service)
    dockerfile = (serve / "Dockerfile").read_text()
    assert "tensor_content" not in dockerfile
    assert re.search(r"ARG (TF_SERVING_VERSION)=[\d.]+\nFROM tensorflow/serving:\$\{\1\}\n", dockerfile)


@pytest.mark.parametrize("tones", [[0, 1, 2, 3], [0, 85, 170, 255]])
def test_a_served_mask_marks_every_class_as_a_local_one_does(tones):
    ids = np.zeros((20, 40), int)
    ids[5:9, 4:9], ids[5:9, 14:19], ids[15] = 3, 2, 1
    marked_mask = tf.function(decode_mask, autograph=False)(tf.io.encode_png(np.uint8(tones)[ids][..., None]))
    np.testing.assert_array_equal(marked_mask[..., 0], ids > 0)
