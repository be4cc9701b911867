import csv
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image

from dipst_tf import evaluation
from dipst_tf.evaluation import metrics


def test_scores_of_a_uniform_error_ignore_the_intact_part():
    truth, hole_mask = make_test_image(45, 67) // 2, make_hole_mask(45, 67)
    scores = evaluation.score(np.where(hole_mask[..., None], truth + 51, np.uint8(0)), truth, hole_mask)
    assert list(scores) == ["psnr", "ssim", "lpips", "detail", "l1", "l2"]
    assert [scores[name] for name in ("l1", "l2", "psnr")] == pytest.approx([0.2, 0.04, 13.9794], abs=1e-4)
    assert scores == evaluation.score(truth + 51, truth, hole_mask)


def test_scoring_in_tiles_changes_nothing(monkeypatch):
    truth, hole_mask = make_test_image(32, 640), make_hole_mask(32, 640, np.s_[8:20, 100:600])
    whole = evaluation.score(truth[::-1], truth, hole_mask)
    monkeypatch.setattr(metrics, "_TILE_SIZE", 320)
    assert evaluation.score(truth[::-1], truth, hole_mask) == pytest.approx(whole, abs=1e-4)


def test_a_perfect_fill_gives_valid_json(files, dipst):
    scores = json.loads(dipst("score painting.png painting.png mask.png --json")[1])
    assert scores == pytest.approx({"psnr": None, "ssim": 1, "lpips": 0, "detail": 1, "l1": 0, "l2": 0})


def test_the_published_outputs_get_their_reference_scores(data, dipst):
    with (data / "reference_scores.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["method"].startswith("published/")]
    assert len(rows) == 10
    for row in rows:
        truth, mask = (data / "paper" / kind / f"{row['case']}.jpg" for kind in ("paintings", "masks"))
        scores = json.loads(dipst("score --json --size 512", data / "paper" / row["method"], truth, mask)[1])
        for name in ("psnr", "ssim", "lpips", "detail"):
            assert scores[name] == pytest.approx(float(row[name]), abs=0.005), (row["method"], name)


def test_style_distances_match_an_independent_measurement(data):
    names = ["starry_night", "starry_night_shifted", "self_portrait"]
    distances = evaluation.style_distances([data / "paper" / "paintings" / f"{name}.jpg" for name in names])
    assert distances[0] == pytest.approx([0, 0.62, 4.23], abs=0.01)


def test_styles_prints_and_draws_a_symmetric_table(files, dipst):
    Path("mask.png").rename("$_{$.png")
    status, table, _ = dipst("styles painting.png $_{$.png -o table.png")
    (own, across), (back, other) = (line.replace("|", "").split()[1:] for line in table.strip().splitlines()[2:])
    assert (status, own, other, across) == (0, "0.00", "0.00", back)
    assert float(across) > 1
    assert np.array(Image.open("table.png")).std() > 10


def test_evaluate_writes_the_scores_of_the_fills_it_saves(files, dipst):
    for kind in ("painting", "mask"):
        Path(f"cases/{kind}s").mkdir(parents=True)
        Path(f"{kind}.png").rename(f"cases/{kind}s/=1+1.png")
    line = "evaluate cases --method tv --method patch --set steps=5 -o report"
    assert dipst(line)[0] == 0
    rows = list(csv.DictReader(Path("report/scores.csv").read_text().splitlines()))
    assert [(row["case"], row["method"]) for row in rows] == [
        (case, method) for case in ("'=1+1", "mean") for method in ("tv", "patch")
    ]
    saved = evaluation.score("report/patch/=1+1.png", "cases/paintings/=1+1.png", "cases/masks/=1+1.png")
    assert float(rows[1]["lpips"]) == pytest.approx(saved["lpips"], abs=1e-4)
    assert saved["lpips"] > 0.01
    assert Image.open("report/comparison.png").width >= 4 * 67
    assert dipst(line)[0] == 2


def test_a_12_bit_scan_is_scored_on_its_own_scale():
    truth, hole_mask = make_test_image(45, 67) * np.uint16(12), make_hole_mask(45, 67)
    assert evaluation.score(truth + 400, truth, hole_mask)["psnr"] == pytest.approx(
        20 * np.log10(4095 / 400), abs=0.01
    )
