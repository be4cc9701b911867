"""The table of weights, and downloads from the hub."""

import hashlib
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from hub import run_fake_hub
from huggingface_hub import constants, hf_hub_download

from dipst_tf import DipstError, InputError
from dipst_tf.core.resources import PACKAGE_DIRECTORY
from dipst_tf.networks import hub as hub_module
from dipst_tf.networks import vgg_weights
from dipst_tf.networks.weights import ALL_WEIGHTS, DINOV2, VGG16, ShippedWeights

FEATURES = {"features.0.weight": np.arange(5, dtype=np.float32)}
HUB_FILE = safetensors.numpy.save(FEATURES | {"head.weight": np.ones(10**6, np.float32)}, {"format": "pt"})
WHOLE = DINOV2._replace(sha256=hashlib.sha256(HUB_FILE).hexdigest())
EXTRACT = VGG16._replace(sha256=hashlib.sha256(safetensors.numpy.save(FEATURES)).hexdigest(), megabytes=1)
each_kind = pytest.mark.parametrize("weights", [WHOLE, EXTRACT], ids=["whole", "extract"])


def hash_file(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def add_to_cache(weights, commit):
    with mock.patch.multiple(constants, HF_HUB_ETAG_TIMEOUT=10, HF_HUB_DOWNLOAD_TIMEOUT=10):
        return Path(hf_hub_download(weights.source, "model.safetensors", revision=commit))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that holds HUB_FILE, and a client with an empty cache, no token, and a mirror's timeouts."""
    for name in ("HF_TOKEN", "DIPST_VGG16", "DIPST_DINOV2"):
        monkeypatch.delenv(name, raising=False)
    with run_fake_hub(HUB_FILE) as server:
        settings = {
            "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
            "HF_TOKEN_PATH": str(tmp_path / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 1_500_000_000,
            "HF_HUB_DOWNLOAD_TIMEOUT": 1_500_000_000,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        yield server


def test_every_file_of_weights_in_the_package_has_its_hash_in_the_table():
    paths = (path for path in PACKAGE_DIRECTORY.rglob("*") if path.suffix in (".keras", ".safetensors", ".npz"))
    expected = {weights.find(): weights.sha256 for weights in ALL_WEIGHTS if isinstance(weights, ShippedWeights)}
    assert {path: hash_file(path) for path in paths} == expected


def test_the_table_and_a_local_copy_need_neither_tensorflow_nor_the_hubs_client():
    script = f"""
import os, sys
os.environ["DIPST_VGG16"] = {__file__!r}
from dipst_tf.networks.weights import VGG16
assert str(VGG16.find()) == {__file__!r} and not {{"tensorflow", "huggingface_hub"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@each_kind
def test_the_pinned_revision_is_downloaded_once(weights, hub):
    assert hash_file(path := weights.find()) == weights.sha256
    assert {url for _, url, _ in hub.requests} == {
        f"/{weights.source}/resolve/{weights.revision}/model.safetensors"
    }
    hub.requests.clear()
    assert weights.find() == path and not hub.requests
    assert constants.HF_HUB_ETAG_TIMEOUT == 1_500_000_000  # the host program's setting


@pytest.mark.parametrize("mode", ["available", "ignoring Range"])
def test_only_the_first_megabytes_of_an_extract_are_requested(mode, hub):
    hub.mode = mode
    np.testing.assert_equal(safetensors.numpy.load_file(EXTRACT.find()), FEATURES)
    assert [span for method, _, span in hub.requests if method == "GET"] == ["bytes=0-999999"]


@each_kind
@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_copy_that_another_program_cached_serves_offline(weights, is_pinned, hub, monkeypatch):
    commit = weights.revision if is_pinned else "a" * 40
    repository = add_to_cache(weights, commit).parents[2]
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hash_file(weights.find()) == weights.sha256


def test_a_cache_that_cannot_be_written_serves_its_whole_file(hub, tmp_path):
    path = add_to_cache(EXTRACT, EXTRACT.revision)
    (tmp_path / "assets").touch()  # permissions would not stop root
    assert EXTRACT.find() == path


@each_kind
@pytest.mark.parametrize("server_token", ["users-token", None], ids=["private mirror", "stale token"])
def test_the_users_token_is_sent_unless_it_is_refused(weights, server_token, hub, monkeypatch):
    hub.token = server_token
    monkeypatch.setenv("HF_TOKEN", "users-token")
    assert hash_file(weights.find()) == weights.sha256


@each_kind
def test_a_refusal_names_the_token_and_the_variable_and_caches_nothing(weights, hub, tmp_path):
    hub.token = "another-token"
    with pytest.raises(DipstError, match=f"HTTP 401.*HF_TOKEN.*{weights.path_variable}"):
        weights.find()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("weights", "mode"), [(WHOLE, "hanging"), (EXTRACT, "hanging"), (EXTRACT, "hanging after HEAD")]
)
def test_a_silent_server_is_an_error_after_one_timeout(weights, mode, hub, monkeypatch):
    hub.mode, start_time = mode, time.monotonic()
    monkeypatch.setattr(hub_module, "_MAX_TIMEOUT_SECONDS", dict.fromkeys(hub_module._MAX_TIMEOUT_SECONDS, 0.5))
    with pytest.raises(DipstError, match=f"ReadTimeout.*{weights.path_variable}"):
        weights.find()
    assert time.monotonic() - start_time < 10


@each_kind
@pytest.mark.parametrize(
    "content", [HUB_FILE.replace(b"\0\0\x80\x40", b"\0\0\0\0"), b"<html>"], ids=["bit", "page"]
)
def test_a_corrupt_download_is_refused_and_the_next_replaces_it(weights, content, hub):
    hub.content = content
    with pytest.raises(DipstError, match="checksum"):
        weights.find()
    hub.content = HUB_FILE
    assert hash_file(weights.find()) == weights.sha256


@each_kind
def test_a_damaged_file_in_the_cache_is_downloaded_again(weights, hub):
    weights.find().write_bytes(b"damaged")
    assert hash_file(weights.find()) == weights.sha256


@pytest.mark.parametrize("exists", [True, False])
def test_a_bad_local_copy_is_named(exists, tmp_path, monkeypatch):
    if exists:
        shutil.copy(__file__, tmp_path / "vgg")
    monkeypatch.setenv("DIPST_VGG16", str(tmp_path / "vgg"))
    with pytest.raises(InputError, match="Cannot read VGG16 from") as caught:
        vgg_weights.load_weights()
    assert (caught.value.parameter, caught.value.value) == ("DIPST_VGG16", tmp_path / "vgg")
