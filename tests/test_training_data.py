import textwrap

import numpy as np
import pytest
from conftest import make_test_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dipst_tf import InputError
from dipst_tf.training import hole_masks
from dipst_tf.training.config import load_training_config
from dipst_tf.training.dataset import split_dataset
from dipst_tf.training.examples import TrainingExamples, load_validation_example
from dipst_tf.training.validation import load_validation_batches

FAKE_KAGGLE_SCRIPT = """
    import pathlib, sys
    from PIL import Image
    assert sys.argv[1:4] == ["datasets", "download", "herbulaneum/oil-painting-images"] and "--unzip" in sys.argv
    with open(pathlib.Path(__file__).with_name("calls"), "a") as calls:
        calls.write("x")
    for side in (128, 256):
        folder = pathlib.Path(sys.argv[sys.argv.index("-p") + 1], f"oilpainting_{side}", "crop")
        folder.mkdir(parents=True)
        for name in ("a.jpg", "b.jpg", "c.jpg", "a.jpg_flip", "b.jpg_flip.jpg"):
            Image.new("RGB", (side, side)).save(folder / name, "JPEG")
"""


@pytest.fixture
def kaggle_command(tmp_path, monkeypatch):
    """The file that runs in place of `python -m kaggle`."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "kaggle.py"


def test_kaggle_is_fetched_once_without_small_or_flipped_copies(kaggle_command):
    kaggle_command.write_text(textwrap.dedent(FAKE_KAGGLE_SCRIPT))
    for _ in range(2):
        found = split_dataset(load_training_config("gan.yaml"))
        assert sorted(found.training + found.validation) == [f"oilpainting_256/crop/{n}.jpg" for n in "abc"]
    assert kaggle_command.with_name("calls").read_text() == "x"


def test_a_failed_download_says_what_to_do_and_is_not_kept(kaggle_command):
    kaggle_command.write_text(textwrap.dedent(FAKE_KAGGLE_SCRIPT) + "sys.exit('401 Unauthorized')")
    for _ in range(2):
        with pytest.raises(InputError, match=r"401 Unauthorized.*kaggle auth login.*data="):
            split_dataset(load_training_config("gan.yaml"))


def test_any_directory_is_read_and_bad_files_are_named(tmp_path, dipst):
    (tmp_path / "deep" / "er [1]").mkdir(parents=True)
    for name, mode, size in [("a.JPG", "L", 20), ("deep/é.png", "RGBA", 300), ("deep/er [1]/c.gif", "P", 70)]:
        Image.fromarray(make_test_image(size, size + 9)).convert(mode).save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "deep" / "é.png").read_bytes()[:900])
    (tmp_path / "notes.txt").write_text("not a picture")
    recipe = load_training_config("gan_shipped", {"data": str(tmp_path), "size": 32})
    found = split_dataset(recipe)
    names = found.training + found.validation
    assert sorted(names) == ["a.JPG", "deep/er [1]/c.gif", "deep/é.png"]
    examples = TrainingExamples([tmp_path / name for name in names], recipe)
    assert {(p.shape, m.shape) for p, m in (examples[n] for n in range(30))} == {((32, 32, 3), (32, 32))}
    (tmp_path / "a.JPG").write_text("")
    (tmp_path / "deep" / "é.png").unlink()
    status, _, errors = dipst("train --data", tmp_path, "--out", tmp_path / "run")
    assert status == 2 and "cut.png" in errors and "a.JPG" in errors and "at least two" in errors


def test_the_split_and_its_masks_hold_as_files_are_added(tmp_path):
    recipe, splits = load_training_config("gan", {"data": str(tmp_path), "validation_share": 0.2, "size": 32}), []
    for numbers in (range(40), range(40, 80)):
        for number in numbers:
            Image.new("L", (8, 8)).save(tmp_path / f"{number}.png")
        splits.append(split_dataset(recipe))
    assert set(splits[0].validation) < set(splits[1].validation)
    assert set(splits[0].training) < set(splits[1].training)
    masks = [load_validation_example(tmp_path, "3.png", recipe.model_copy(update={"seed": n}))[1] for n in (0, 1)]
    np.testing.assert_array_equal(*masks)


def test_each_epoch_holds_every_painting_once_in_a_new_order_under_new_masks(tmp_path):
    for tone in range(12):
        Image.new("L", (40, 32), tone).save(tmp_path / f"{tone}.png")
    examples = TrainingExamples(sorted(tmp_path.iterdir()), load_training_config("gan", {"size": 32}))
    first, second = ([examples[12 * epoch + n][0][0, 0, 0] for n in range(12)] for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(12)) and first != second
    assert len({examples[n][1].tobytes() for n in range(24)}) == 24


@given(st.integers(0, 2**32), st.sampled_from([64, 256]))
def test_a_mask_loses_some_paint_and_keeps_some(seed, side):
    rng = np.random.default_rng(seed)
    assert 0.14 <= hole_masks.sample_free_form_mask(side, rng).mean() < 0.8
    assert 0 < hole_masks.sample_mixed_mask(side, rng).mean() < 0.8
    assert (
        hole_masks.sample_mixed_mask(side, rng).view(np.uint8).max() == 1
    )  # JAX takes a True's byte as its value


def test_a_small_directory_is_validated_on_many_parts_and_masks(paintings):
    recipe = load_training_config("gan", {"data": str(paintings), "size": 32})
    for kind in zip(*load_validation_batches(split_dataset(recipe), recipe), strict=True):
        assert len(np.unique(kind, axis=0)) > 12


def test_a_failure_that_signing_in_cannot_cure_is_given_by_its_first_error(kaggle_command):
    kaggle_command.write_text("import sys; sys.exit('ConnectionError: no route\\n\\nPlease report this as a bug')")
    with pytest.raises(InputError, match=r"\(ConnectionError: no route\)\. Try again"):
        split_dataset(load_training_config("gan.yaml"))
