from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image

import dipst_tf
from dipst_tf.exports.uncertainty import compute_uncertainty_map
from dipst_tf.imaging.colour import Encoding

DRAFT = "--config dipst_draft.yaml"


def test_each_variant_is_what_its_seed_gives_alone():
    painting, hole_mask = make_test_image(45, 67), make_hole_mask(45, 67)
    result = dipst_tf.restore(painting, hole_mask, config="dipst_draft", seed=7, variants=3)
    alone = [dipst_tf.restore(painting, hole_mask, config="dipst_draft", seed=seed) for seed in (7, 8, 9)]
    np.testing.assert_array_equal([item.pixels for item in result.variants], [item.pixels for item in alone])
    np.testing.assert_array_equal(result.pixels, alone[0].pixels)
    assert len({fill.tobytes() for fill in result.fills}) == 3 and alone[0].disagreement is None


def test_the_map_is_high_in_busy_paint_low_in_plain_and_nothing_outside():
    painting, busy, plain = make_test_image(100, 260).copy(), np.s_[30:70, 30:70], np.s_[30:70, 190:230]
    painting[:, 120:] = 30, 60, 200
    hole_mask = make_hole_mask(100, 260, busy, plain)
    spread = dipst_tf.restore(painting, hole_mask, config="dipst_draft", variants=3).disagreement
    assert spread[busy].mean() > 4 * spread[plain].mean() and not spread[~hole_mask].any()


def test_the_map_is_a_standard_deviation_also_across_tiles():
    hole_mask = make_hole_mask(8, 2100, np.s_[2:5])
    fills = [np.full((hole_mask.sum(), 1), tone, np.uint8) for tone in (41, 51, 61)]
    np.testing.assert_allclose(
        compute_uncertainty_map(fills, hole_mask, Encoding(1, 255))[hole_mask], 10 / 255, rtol=1e-4
    )


def test_every_variant_is_written_with_a_record_that_redoes_it(files, dipst):
    assert dipst(f"restore painting.png mask.png -o o.png --variants 2 {DRAFT}")[0] == 0
    assert dipst("redo o.variant2.png.json")[0] == 0
    spread = np.array(Image.open("o.disagreement.png"))
    assert spread[make_hole_mask(45, 67)].any() and not spread[~make_hole_mask(45, 67)].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--variants 0", "1 to 16"), ("--variants 2 --method gan", "only one fill"), ("--variants 3", "exists")],
)
def test_what_cannot_be_done_is_refused_before_any_work(options, cause, files, dipst):
    Path("o.variant3.png").write_text("someone's own")
    status, _, message = dipst(f"restore painting.png mask.png -o o.png {options}")
    assert status == 2 and cause in message and not Path("o.png").exists()


def test_a_forced_rerun_removes_what_the_replaced_run_made_and_nothing_else(files, dipst):
    line = f"restore painting.png mask.png -o o.png {DRAFT} --force"
    dipst(line, "--variants=3", "--report")
    Path("o.variant3.png").write_text("retouched")
    assert "o.variant3.png was changed" in dipst(line)[2]
    left = {path.name for path in files.glob("o.*")} - {"o.variant3.png.json"}
    assert left == {"o.png", "o.png.json", "o.variant3.png"}


def test_a_directory_gains_missing_variants_but_keeps_a_retouched_one(files, dipst):
    Path("scans").mkdir()
    Path("painting.png").rename("scans/a.png")
    line = f"restore scans mask.png -o out {DRAFT} --variants"
    assert [dipst(line, 2)[2].count("Skipped"), dipst(line, 2)[2].count("Skipped")] == [0, 1]
    assert dipst(line, 3)[0] == 0 and Path("out/a.variant3.png").exists()
    Path("out/a.variant2.png").write_text("retouched")
    assert dipst(line, 4)[0] == 1 and Path("out/a.variant2.png").read_text() == "retouched"
