"""The optimiser's history: in the result, in files, and in the record."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import dipst_tf
from dipst_tf.treatment.parts import FileDigest

SMALL_PRIOR = {"widths": [4, 4], "steps": 25, "precision": "float32"}
QUICK_OPTIONS = "--set steps=2 --set thin_depth=0"


def read_losses(directory):
    with Path(directory, "losses.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("options", "expected_terms"),
    [
        ({"method": "dip"}, ["fidelity", "tv"]),
        ({"config": "dipst_paper.yaml"}, ["fidelity", "tv", "style"]),
        ({"config": "dipst_best.yaml"}, ["fidelity", "tv", "feature", "style"]),
    ],
)
def test_the_history_has_each_term_at_each_step_and_the_files_match_it(options, expected_terms, tmp_path):
    result = dipst_tf.restore(
        make_test_image(45, 67), make_hole_mask(45, 67), overrides=SMALL_PRIOR, history=tmp_path, **options
    )
    (optimization,) = result.history
    losses = optimization.losses
    assert list(losses) == [*expected_terms, "total"]
    np.testing.assert_allclose(sum(np.array(losses[name]) for name in expected_terms), losses["total"], rtol=1e-5)
    assert list(optimization.predictions) == [*range(0, 25, 3), 25]

    rows, events = read_losses(tmp_path), EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()
    assert [(row["optimization"], int(row["step"])) for row in rows] == [("1", step) for step in range(26)]
    for name, values in losses.items():
        assert [float(row[name]) for row in rows] == values
        assert [make_ndarray(event.tensor_proto) for event in events.Tensors(f"optimization_1/{name}")] == values
    for step, prediction in optimization.predictions.items():
        np.testing.assert_array_equal(Image.open(tmp_path / f"prediction_001_{step:05}.png"), prediction)


def test_a_prediction_is_the_networks_whole_output_at_its_step():
    painting, mask = make_test_image(45, 67), make_hole_mask(45, 67)
    (optimization,) = dipst_tf.restore(painting, mask, method="dip", overrides=SMALL_PRIOR).history
    for step, prediction in optimization.predictions.items():
        fidelity = np.square(prediction.astype(float) - painting)[~mask].mean()
        assert fidelity == pytest.approx(optimization.losses["fidelity"][step], rel=0.005)


def test_each_variant_has_a_history_that_only_force_replaces(files, dipst):
    command = f"restore painting.png mask.png {QUICK_OPTIONS} --history history"
    assert dipst(f"{command} -o out/first.png --variants 2")[0] == 0
    assert read_losses("history") != read_losses("history/variant2")
    assert json.loads(Path("out/first.variant2.png.json").read_text())["treatment"]["fills"][0]["history"] == {
        "path": "../history/variant2/losses.csv",
        "sha256": FileDigest.from_file("history/variant2/losses.csv").sha256,
    }
    before = read_losses("history")
    Path("history/notes.txt").write_text("mine")

    status, _, stderr = dipst(f"{command} -o second.png")
    assert status == 2 and "--force" in stderr
    assert dipst(f"{command} -o second.png --force --style absent.png")[0] == 2
    assert dipst("redo out/first.png.json")[0] == 0
    assert read_losses("history") == before

    assert dipst(f"{command} -o second.png --set steps=1 --force")[0] == 0
    remaining = [path.name for path in Path("history").rglob("*.*") if not path.name.startswith("events.")]
    assert sorted(remaining) == ["losses.csv", "notes.txt", "prediction_001_00000.png", "prediction_001_00001.png"]


def test_a_history_never_replaces_an_input(files, dipst):
    shutil.copy("painting.png", source := "prediction_001_00000.png")
    status, _, stderr = dipst(f"restore {source} mask.png -o out.png --history . --force")
    assert status == 2 and "is an input" in stderr


def test_a_diverged_run_leaves_its_history(tmp_path):
    overrides = {"learning_rate": 1, "thin_depth": 0}
    with pytest.raises(dipst_tf.DivergedError):
        dipst_tf.restore(make_test_image(45, 67), make_hole_mask(45, 67), overrides=overrides, history=tmp_path)
    rows = read_losses(tmp_path)
    assert float(rows[-1]["total"]) > float(rows[0]["total"])


@pytest.mark.parametrize("options", ["--method patch", "--method gan", "--config dipst_draft.yaml"])
def test_a_method_without_an_optimiser_refuses_a_history(options, files, dipst):
    status, _, stderr = dipst(f"restore painting.png mask.png -o out.png --history history {options}")
    assert status == 2 and "runs no optimiser" in stderr


def test_a_directory_run_writes_a_history_for_each_painting_and_is_not_repeated(files, dipst):
    Path("scans").mkdir()
    for name in ("a.png", "b.png"):
        shutil.copy("painting.png", Path("scans", name))
    command = f"restore scans mask.png -o out {QUICK_OPTIONS} --history scans/history"
    assert dipst(command)[0] == 0
    assert len(read_losses("scans/history/a")) == len(read_losses("scans/history/b")) == 3
    status, _, stderr = dipst(command)
    assert (status, stderr.count("Skipped"), stderr.count("Wrote")) == (0, 2, 0)
