"""Building a result in several passes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image

import dipst_tf

FIRST = make_hole_mask(45, 67)
SECOND = make_hole_mask(45, 67, np.s_[20:30, 30:50])


def read_pixels(name):
    return np.array(Image.open(name))


@pytest.fixture
def first(files, dipst):
    Image.fromarray(SECOND).save("more.png")
    assert dipst("restore painting.png mask.png -o one.png --method tv")[0] == 0


def test_a_pass_changes_only_its_own_part_and_the_chain_is_redone(first, dipst):
    assert dipst("restore painting.png more.png -o two.png --after one.png.json --method patch --seed 4")[0] == 0
    one, two = read_pixels("one.png"), read_pixels("two.png")
    np.testing.assert_array_equal(two[~SECOND], one[~SECOND])
    assert (two != one)[SECOND & FIRST].any() and (two != one)[SECOND & ~FIRST].any()
    fills = json.loads(Path("two.png.json").read_text())["treatment"]["fills"]
    methods_and_counts = [(item["settings"]["method"], item["region"]["pixel_count"]) for item in fills]
    assert methods_and_counts == [("tv", FIRST.sum()), ("patch", 200)]
    for name in ("one.png", "one.png.json"):
        Path(name).unlink()
    assert dipst("redo two.png.json")[:2] == (0, "The pixels match the record.\n")
    Path("mask.png").rename("moved.png")
    status, _, messages = dipst("redo two.png.json")
    assert status == 0 and "The 1.mask" in messages and "the record's own mask" in messages
    assert dipst("redo two.png.json --input 1.mask=moved.png")[0] == 0


def test_a_later_pass_sees_nothing_that_any_mask_covered(files):
    results = []
    for tone in (0, 255):
        Image.fromarray(np.where((FIRST | SECOND)[..., None], np.uint8(tone), make_test_image(45, 67))).save(
            "scan.png"
        )
        dipst_tf.restore("scan.png", FIRST, exclude=SECOND & ~FIRST, method="patch").save("a.png", force=True)
        second = dipst_tf.restore("scan.png", SECOND, after="a.png.json", replace_exclusions=True, method="patch")
        results.append(second.pixels)
    np.testing.assert_array_equal(*results)


def test_our_own_result_is_never_taken_for_original_paint(first, dipst):
    result = dipst_tf.restore("one.png", SECOND, method="tv")
    np.testing.assert_array_equal(result.filled, FIRST | SECOND)
    assert result.record.treatment.scan.file.name == "painting.png"

    shutil.copy("one.png", "stray.png")
    status, _, messages = dipst("restore stray.png more.png -o two.png --method tv --report")
    assert status == 0 and "itself a reconstruction" in messages
    assert "not original paint" in Path("two.png.html").read_text()


def test_a_record_of_another_scan_or_an_edited_result_is_refused(first, dipst):
    Image.fromarray(make_test_image(45, 67, top=0)).save("other.png")
    status, _, messages = dipst("restore other.png more.png -o two.png --after one.png.json")
    assert status == 2 and "another scan" in messages
    assert "input" in dipst("restore painting.png more.png -o one.png --after one.png.json --force")[2]
    shutil.copy("other.png", "one.png")
    status, _, messages = dipst("restore painting.png more.png -o two.png --after one.png.json")
    assert status == 2 and "is not the image" in messages


def test_without_a_mask_the_earlier_fills_are_retouched(first, dipst):
    assert dipst("restore painting.png --after one.png.json --retouch dots -o two.png --variants 2")[0] == 0
    for seed, name in enumerate(("two.png", "two.variant2.png")):
        direct = dipst_tf.restore("painting.png", "mask.png", method="tv", retouch="dots", seed=seed).pixels
        np.testing.assert_array_equal(read_pixels(name), direct)
    assert dipst("redo two.png.json")[0] == 0
