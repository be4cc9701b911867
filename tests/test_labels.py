"""Kinds and exclusions, from a mask as users save it to every output."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image

import dipst_tf
from dipst_tf import InputError
from dipst_tf.imaging.files import read_image
from dipst_tf.masks.labels import CRACKS, EXCLUDED, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.masks.parsing import parse_mask

SCAN = make_test_image(128, 160)
IDS = np.zeros((128, 160), np.uint8)
IDS[20:40, 20:40], IDS[70:90, 90:110] = 1, 2
MARKS = np.zeros_like(IDS)
MARKS[50:53, 10:150], MARKS[20:41, 21:42], MARKS[99:, 5:] = CRACKS, LOSSES, EXCLUDED


def parse_labels(mask, **options):
    return parse_mask(mask, read_image(SCAN, "painting"), **options).label_map.values


def save_marks(path, values=MARKS):
    Path(path).write_bytes(encode_mask_png(LabelMap(values)))


def read_marks_as_rgb():
    save_marks("marks.png")
    return np.array(Image.open("marks.png").convert("RGB"))


@pytest.mark.parametrize(
    "mask",
    [
        np.uint8([[48, 112, 32], [176, 112, 32], [0, 0, 0]])[IDS],
        np.uint8([[128, 64, 0], [0, 0, 255], [255, 255, 0]])[IDS],
        np.uint8([[255, 255, 0], [255, 0, 0], [0, 0, 0]])[IDS],
        np.uint8([128, 0, 255])[IDS],
        np.uint8([1, 0, 2])[IDS],
        np.uint8([2, 0, 1])[IDS],
        np.uint8([3, 1, 2])[IDS],
        (IDS > 0) + 1,
        np.uint8(2 - (IDS > 0)),
        IDS + 1,
        np.uint16(IDS) + 1,
    ],
    ids=lambda mask: str(mask[[0, 30, 80], [0, 30, 100]].tolist()),
)
def test_the_background_is_the_dominant_class(mask):
    np.testing.assert_array_equal(parse_labels(mask) > 0, IDS > 0)


def test_a_coloured_background_survives_jpeg(tmp_path):
    Image.fromarray(np.uint8([[48, 112, 32], [176, 112, 32], [0, 0, 0]])[IDS]).save(tmp_path / "m.jpg", quality=90)
    assert np.count_nonzero((parse_labels(tmp_path / "m.jpg") > 0) != (IDS > 0)) < 100


def test_every_instance_id_is_a_loss():
    mask = np.zeros_like(IDS)
    mask[4:84:8, 4:124:6] = np.arange(1, 201).reshape(10, 20)
    np.testing.assert_array_equal(parse_labels(mask) > 0, mask > 0)


@pytest.mark.parametrize("name", ["m.jpg", "m.tif", "m.bmp"])
@pytest.mark.parametrize("white_block", [False, True])
def test_resaved_and_edited_marks_keep_their_labels(name, white_block, files):
    colours, expected = read_marks_as_rgb(), MARKS.copy()
    if white_block:
        colours[60:95, 5:150], expected[60:95, 5:150] = 255, LOSSES
    if name == "m.tif":
        tifffile.imwrite(name, colours * np.uint16(257))
    else:
        Image.fromarray(colours).save(name)
    labels = parse_labels(name)
    assert np.count_nonzero(labels != expected) <= (30 if name == "m.jpg" else 0)
    assert not np.isin(labels[expected == EXCLUDED], [CRACKS, LOSSES]).any()


def test_a_mask_of_exclusions_alone_protects_them_from_detection(files, dipst):
    Image.open(ROOT / "examples" / "cracked.png").crop((100, 100, 260, 228)).save("scan.png")
    save_marks("x.png", MARKS * (MARKS == EXCLUDED))
    assert dipst_tf.detect("scan.png").mask[MARKS == EXCLUDED].any()
    assert dipst("restore scan.png --detect --exclude x.png --report -o o.png --method tv")[0] == 0
    scan, result = (np.array(Image.open(name))[MARKS == EXCLUDED] for name in ("scan.png", "o.png"))
    np.testing.assert_array_equal(result, scan)
    assert f"{np.count_nonzero(MARKS == EXCLUDED):,} pixels were excluded" in Path("o.png.html").read_text()
    np.testing.assert_array_equal(parse_labels("o.mask.png") == EXCLUDED, MARKS == EXCLUDED)


@pytest.mark.parametrize("is_foreign", [False, True])
def test_the_report_has_the_kinds_that_the_mask_gave(is_foreign, files, dipst):
    Image.fromarray(SCAN).save("scan.png")
    save_marks("marks.png", IDS)  # a square crack, which its shape would make a loss
    if is_foreign:
        Image.fromarray(IDS).save("marks.png")
    assert dipst("restore scan.png marks.png -o o.png --method tv --report --layers")[0] == 0
    totals = dipst_tf.map(SCAN, "marks.png").totals
    assert [total.area_px for total in totals] == [400, 400] and dipst_tf.map(SCAN, "o.mask.png").totals == totals
    rows = re.findall(r"<tr><th>([^<]*)<td>1<td>([^<]*)", Path("o.png.html").read_text())
    assert rows == [(total.kind.capitalize(), total.amount) for total in totals]


def test_exclusions_pass_through_extended_marks(files):
    save_marks("marks.png")
    detection = dipst_tf.detect(SCAN, extend="marks.png")
    detection.save("extended.png")
    np.testing.assert_array_equal(parse_labels("extended.png")[MARKS > 0], MARKS[MARKS > 0])
    assert not detection.mask[MARKS == EXCLUDED].any()


def test_a_label_image_teaches_once_its_damage_class_is_chosen():
    with pytest.raises(InputError, match=r"classes 1, 2.*Choose those with classes="):
        dipst_tf.detect(SCAN, examples=IDS)
    layer = np.uint8([[0, 0, 0, 0], [0, 0, 0, 255], [255] * 4])[IDS]
    expected = dipst_tf.detect(SCAN, examples=layer).mask
    np.testing.assert_array_equal(dipst_tf.detect(SCAN, examples=IDS, classes=[2]).mask, expected)


def test_a_boolean_array_from_pillow_gives_the_files_result(files):
    from_array, from_file = (
        dipst_tf.restore("painting.png", mask, config="dipst_draft")
        for mask in (np.array(Image.open("mask.png")), "mask.png")
    )
    np.testing.assert_array_equal(from_array.pixels, from_file.pixels)
    from_array.save("o.png")
    assert dipst_tf.redo("o.png.json").matches


def test_the_soft_edge_of_a_transparent_loss_becomes_opaque():
    radius = np.hypot(*np.ogrid[-64:64, -80:80])
    alpha = np.uint8(255 * np.clip((radius - 8) / 16, 0, 1))
    alpha[:5, :5] = 200  # translucent, but no part of a loss
    result = dipst_tf.restore(np.dstack([SCAN, alpha]), method="tv")
    np.testing.assert_array_equal(result.lost, radius < 24)
    assert (result.pixels[5:, :, 3] == 255).all()


def test_a_16_bit_grey_png_can_name_its_transparent_value(tmp_path):
    Image.fromarray(np.where(IDS > 0, 65535, 40000).astype(np.uint16)).save(tmp_path / "s.png", transparency=65535)
    np.testing.assert_array_equal(dipst_tf.restore(tmp_path / "s.png", method="tv").lost, IDS > 0)


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"detect": True, "holes": "white"}, "holes"),
        ({"mask": IDS, "classes": [1], "holes": "black"}, "holes"),
        ({"mask": IDS > 0, "classes": [1]}, "classes"),
        ({"detect": True, "classes": [1]}, "classes"),
        ({"mask": IDS, "retouch": "neutral", "variants": 2}, "variants"),
        ({"mask": IDS, "replace_exclusions": True}, "replace_exclusions"),
        ({"craquelure": 1, "method": "tv"}, "method"),
        ({"mask": IDS, "min_area": "2mm2"}, "min_area"),
        ({"mask": IDS, "min_area": "-2"}, "min_area"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, parameter):
    with pytest.raises(InputError) as refusal:
        dipst_tf.restore(SCAN, **options)
    assert refusal.value.parameter == parameter


def test_a_directory_pairs_exclusions_or_names_the_file(files, dipst):
    for directory in ("scans", "frames"):
        Path(directory).mkdir()
    for name in "abc":
        Image.open("painting.png").save(f"scans/{name}.png")
    for name in ("a_exclude", "b_1932"):
        Image.fromarray(make_hole_mask(45, 67, np.s_[:18])).save(f"frames/{name}.png")
    status, _, messages = dipst("restore scans mask.png --exclude frames -o out --method tv")
    assert status == 1 and re.search(r"Failed: b.png: frames.b_1932.png.*b_exclude.png", messages)
    changed_rows = {
        path.stem: (np.array(Image.open(path)) != Image.open("painting.png")).any(axis=(1, 2)).argmax()
        for path in Path("out").glob("*.png")
    }
    assert changed_rows == {"a": 18, "c": 15}
