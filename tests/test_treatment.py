"""The state that belongs to a whole treatment, and the files that no later run may lose."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image
from psd_tools import PSDImage

import dipst_tf
from dipst_tf import InputError

SCAN = make_test_image(45, 67)
LOSS = make_hole_mask(45, 67)
CRACK = make_hole_mask(45, 67, np.s_[18:20, 5:60])
FRAME = make_hole_mask(45, 67, np.s_[:, 30:45])
RESTORE = "restore painting.png mask.png --method tv"


def read_pixels(name):
    return np.array(Image.open(name))


def read_json(name):
    return json.loads(Path(name).read_text())


@pytest.fixture
def scans(files):
    Path("scans").mkdir()
    shutil.copy("painting.png", "scans/a.png")


def test_a_later_pass_neither_fills_nor_reads_what_an_earlier_one_excluded(files):
    fills = []
    for tone in (0, 255):
        Image.fromarray(np.where(FRAME[..., None], np.uint8(tone), SCAN)).save("scan.png")
        dipst_tf.restore("scan.png", LOSS, exclude=FRAME, method="tv").save("a.png", force=True)
        second = dipst_tf.restore("a.png", LOSS | CRACK, method="patch")
        np.testing.assert_array_equal(second.lost, (LOSS | CRACK) & ~FRAME)
        fills.append(second.fills)
    np.testing.assert_array_equal(*fills)
    assert not dipst_tf.detect("a.png", extend=CRACK).mask[FRAME].any()
    with pytest.raises(InputError, match="replace_exclusions"):
        dipst_tf.restore("a.png", LOSS & FRAME)


def test_retouching_obeys_exclusions_and_refuses_what_it_cannot_use(files, dipst):
    dipst(f"{RESTORE} -o a.png")
    result = dipst_tf.restore("a.png", retouch="neutral", exclude=FRAME)
    np.testing.assert_array_equal((result.pixels != read_pixels("a.png")).any(axis=-1), LOSS & ~FRAME)
    for option in ("--grow 5", "--method patch", "--style painting.png", "--config dipst_best"):
        status, _, messages = dipst(f"restore a.png --retouch neutral -o b.png {option}")
        assert status == 2 and f"{option.split()[0]} cannot apply" in messages


def test_a_rerun_keeps_variants_and_text(scans, dipst):
    line = "restore scans mask.png -o out --method patch"
    assert dipst(f"{line} --variants 3 --title T --notes N")[0] == 0
    images = {path: path.read_bytes() for path in Path("out").glob("*.png")}
    assert dipst(f"{line} --number 1")[0] == 0
    assert len(images) == 4 and all(path.read_bytes() == content for path, content in images.items())
    for name in ("a", "a.variant3"):
        assert read_json(f"out/{name}.png.json")["treatment"]["report"]["text"] == {
            "title": "T",
            "notes": "N",
            "number": "1",
        }
    Path("out/a.png").unlink()
    assert dipst(line)[0] == 0 and "Skipped" in dipst(f"{line} --title T")[2]


def test_a_later_pass_inherits_text_and_resolution(files, dipst):
    Image.fromarray(SCAN).save("scan.png", dpi=(300, 300))
    dipst("restore scan.png mask.png --method tv -o a.png --dpi 50 --title Cup --notes Gesso")
    assert dipst("restore a.png mask.png --method tv -o b.png --report --notes", "")[0] == 0
    page, area = Path("b.png.html").read_text(), f"{LOSS.sum() * (2.54 / 50) ** 2:.2f} cm²"
    assert area in page and "50 dpi, as given" in page and "<h1>Cup" in page and "Gesso" not in page
    assert area in dipst("map b.png mask.png -o map.csv")[1]


def test_strength_blends_every_fill_with_the_scan_unless_a_region_bounds_it(files):
    scan = np.where(LOSS[..., None], np.uint8(255), SCAN)
    Image.fromarray(scan).save("scan.png")
    dipst_tf.restore("scan.png", LOSS, method="tv").save("a.png")
    full, half = (dipst_tf.restore("a.png", CRACK, method="tv", strength=value).pixels for value in (1, 0.5))
    np.testing.assert_allclose(half, (full + scan.astype(int)) / 2, atol=0.5)
    bounded = dipst_tf.restore("a.png", CRACK, method="tv", strength=0.5, within=CRACK).pixels
    np.testing.assert_array_equal(bounded, np.where(CRACK[..., None], half, full))


def test_strength_mixes_in_nothing_that_is_transparent():
    scan = np.dstack([SCAN, np.full_like(LOSS, 255, np.uint8)]) * ~LOSS[..., None]
    np.testing.assert_array_equal(
        *(dipst_tf.restore(scan, method="tv", strength=value).pixels for value in (1, 0.5))
    )


def test_no_input_of_an_earlier_pass_is_removed_or_replaced(files, dipst):
    dipst(f"{RESTORE} -o r.png --layers")
    dipst("restore painting.png r.mask.png --method tv -o one.png")
    line = f"{RESTORE} --after one.png.json -o r.png --force"
    assert "is an input" in dipst(f"{line} --layers")[2]
    assert dipst(line)[0] == 0 and Path("r.mask.png").exists() and not Path("r.fill.png").exists()


def test_a_deleted_result_does_not_cost_its_record_or_its_variants(files, dipst):
    dipst("restore painting.png mask.png --method patch -o a.png --variants 2")
    Path("a.png").unlink()
    assert dipst(f"{RESTORE} -o a.png --title T")[0] == 0 and Path("a.variant2.png").exists()
    Path("a.png").unlink()
    assert "a.png.json exists" in dipst(f"{RESTORE} -o a.png")[2]


def test_one_mask_file_may_be_edited_between_passes(files, dipst):
    dipst(f"{RESTORE} -o a.png")
    Image.fromarray(CRACK).save("mask.png")
    dipst(f"{RESTORE} --after a.png.json -o b.png")
    assert dipst("redo b.png.json -o c.png")[0] == dipst("redo c.png.json")[0] == 0


def test_a_renamed_result_and_record_stay_a_pair(files, dipst):
    dipst(f"{RESTORE} -o a.png")
    for suffix in ("", ".json"):
        Path(f"a.png{suffix}").rename(f"final.png{suffix}")
    assert dipst("redo final.png.json")[0] == dipst(f"{RESTORE} --after final.png.json -o b.png")[0] == 0
    shutil.copy("painting.png", "final.png")
    assert dipst("redo final.png.json")[0] == 1


def test_a_missing_result_is_not_needed_for_an_edit_and_is_rebuilt_by_redo(files, dipst):
    dipst(f"{RESTORE} -o a.png --title T")
    contents = [Path(name).read_bytes() for name in ("a.png", "a.png.json")]
    Path("a.png").unlink()
    assert dipst("restore painting.png --after a.png.json -o b.png")[0] == 0
    assert dipst("redo a.png.json -o a.png")[0] == 0
    assert [Path(name).read_bytes() for name in ("a.png", "a.png.json")] == contents
    assert Path("b.png").read_bytes() == contents[0]


def test_a_directory_of_results_is_restored_without_its_sidecars(scans, dipst):
    dipst("restore scans mask.png -o one --method tv --layers")
    assert dipst("restore one -o two --retouch lighter")[0] == 0
    assert sorted(path.name for path in Path("two").iterdir()) == ["a.png", "a.png.json"]


def test_each_fill_keeps_its_layer_and_its_evidence(files):
    scan = make_test_image(200, 200)
    Image.fromarray(scan).save("scan.png")
    loss, patch = make_hole_mask(200, 200), make_hole_mask(200, 200, np.s_[60:80, 60:80])
    guided = dipst_tf.restore("scan.png", loss, guide=scan[..., 1], config="dipst_draft")
    guided.save("a.png")
    patched = dipst_tf.restore("a.png", patch, method="tv")
    patched.save("b.png")
    retouched = dipst_tf.restore("b.png", retouch="dots")
    retouched.save("c.png", layers=True, report=True)
    page = Path("c.png.html").read_text()
    assert "What fill 1 rests on" in page and "The aligned guide" in page and "rests on the guide" in page
    for layer, result in zip(list(PSDImage.open("c.layers.psd"))[1:], (guided, patched, retouched), strict=True):
        rgba = np.array(layer.topil())
        np.testing.assert_array_equal(rgba[rgba[..., 3] == 255, :3], result.fills[0])


def test_a_layered_files_flat_image_is_matted_on_white(files):
    dipst_tf.restore(np.full((45, 67, 4), (200, 100, 50, 128), np.uint8), LOSS, method="tv").save(
        "a.png", layers=True
    )
    np.testing.assert_allclose(PSDImage.open("a.layers.psd").topil().getpixel((0, 0)), (200, 100, 50, 128), atol=2)
