import pytest

from dipst_tf import DipstError, InputError
from dipst_tf.networks import vgg_weights


def test_a_bad_weights_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "vgg").write_text("not weights")
    monkeypatch.setenv("DIPST_VGG16", str(tmp_path / "vgg"))
    with pytest.raises(InputError, match="Cannot read VGG16 from"):
        vgg_weights.load_weights()


def test_a_failed_download_says_how_to_work_offline_and_caches_nothing(tmp_path, monkeypatch):
    def raise_connection_error(hub, *_, revision=None):
        asked.append((hub.token, len(revision)))
        raise ConnectionError

    asked = []
    monkeypatch.delenv("DIPST_VGG16", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr("huggingface_hub.HfFileSystem.open", raise_connection_error)
    with pytest.raises(DipstError, match="DIPST_VGG16"):
        vgg_weights.load_weights()
    assert not list(tmp_path.iterdir())
    assert asked == [(False, 40)]  # no token, and a commit
