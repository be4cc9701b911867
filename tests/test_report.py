"""The treatment report's text, date and close-ups."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image

import dipst_tf
from dipst_tf.exports.close_ups import select_close_ups


def test_close_ups_lie_on_the_edge_of_a_large_loss():
    hole_mask = make_hole_mask(1400, 1400, np.s_[200:1200, 200:1200])
    fractions = [hole_mask[box.slices].mean() for box in select_close_ups(hole_mask, "")]
    assert len(fractions) >= 4 and min(fractions) > 0.2 and max(fractions) < 0.8


def test_chosen_close_ups_and_text_stay_with_the_treatment(files, dipst):
    dipst_tf.restore("painting.png", "mask.png", method="tv").save(
        "first.png", artist="<Anon>", medium="Fresco", condition="Flaking", close_ups=[(5, 5), (60, 40)]
    )
    assert dipst("restore first.png --retouch lighter -o second.png --report")[0] == 0
    report = Path("second.png.html").read_text()
    assert all(text in report for text in ("&lt;Anon&gt;", "Fresco", "Flaking", "Close-up B, after"))
    assert select_close_ups(np.ones((400, 700), bool), "600,10") == [(0, 380, 320, 700)]
    for centre, cause in (("5;5", "such as 120,80"), ("500,5", "outside the painting")):
        status, _, errors = dipst(f"restore painting.png mask.png --method tv -o third.png --close-ups {centre}")
        assert status == 2 and cause in errors and not Path("third.png").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no tzset")
def test_the_date_is_local_and_names_its_zone(files, monkeypatch):
    result = dipst_tf.restore("painting.png", "mask.png", method="tv")
    result.record.__dict__["started"] = "2027-01-08T20:00:00+00:00"
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "TOT-13")
        time.tzset()
        result.save("out.png", report=True)
    time.tzset()
    assert "2027-01-09 (UTC+13:00)" in Path("out.png.html").read_text()


def test_the_account_names_a_variant_and_does_not_credit_a_guided_fill_to_the_paint(files):
    truth = make_test_image(128, 128)
    result = dipst_tf.restore(truth, make_hole_mask(128, 128), guide=truth[..., 1], variants=2)
    result.variants[1].save("second.png", report=True)
    report = Path("second.png.html").read_text()
    assert "variant 2 of 2" in report and "rests on the guide" in report and "own intact parts" not in report
