"""Regions, class ids and converted masks are read as they were meant, or with a message."""

import io
import logging

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from dipst_tf import InputError
from dipst_tf.imaging.files import read_image
from dipst_tf.masks.labels import CRACKS, EXCLUDED, FIRST_CLASS, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.masks.parsing import parse_mask
from dipst_tf.masks.pass_masks import parse_pass_masks, parse_source_mask

SCAN = read_image(np.zeros((128, 160), np.uint8), "painting")
IDS = np.zeros((128, 160), np.uint8)
IDS[20:40, 20:40], IDS[70:90, 90:110] = 1, 2
MARKS = np.zeros_like(IDS)
MARKS[50:53, 10:150], MARKS[20:41, 21:42], MARKS[99:, 5:] = CRACKS, LOSSES, EXCLUDED
WHITE_ON_BLACK = np.uint8(IDS > 0) * 255


@pytest.fixture(autouse=True)
def capture_info(caplog):
    caplog.set_level(logging.INFO, "dipst_tf")


def parse_labels(mask, **options):
    return parse_mask(mask, SCAN, **options).label_map.values


def make_region(column_count):
    return np.tile(np.arange(160) < column_count, (128, 1))


def capture_error(function, *arguments, **options):
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return caught.value


MASK_OPTIONS = [
    {},
    {"mask": WHITE_ON_BLACK},
    {"mask": ~WHITE_ON_BLACK},
    {"mask": ~WHITE_ON_BLACK, "holes": "black"},
    {"extend": ~WHITE_ON_BLACK},
    {"exclude": ~WHITE_ON_BLACK, "holes": "black"},
]


@pytest.mark.parametrize("options", MASK_OPTIONS, ids=lambda options: " ".join(options))
def test_a_region_has_one_reading_whatever_the_masks(options):
    small, large = make_region(52), make_region(133)
    layer = large[..., None] * np.uint8([0, 0, 0, 255])
    for region, expected in ((np.uint8(small) * 255, small), (layer, large), (large, large)):
        np.testing.assert_array_equal(parse_pass_masks(SCAN, within=region, **options).within_mask, expected)
        np.testing.assert_array_equal(parse_source_mask(region, SCAN, options.get("holes")), expected)
    error = capture_error(parse_pass_masks, SCAN, within=np.uint8(large) * 255, **options)
    assert (error.code, error.parameter) == ("ambiguous_region", "within") and "83% white" in str(error)
    assert (
        capture_error(parse_source_mask, np.uint8(large) * 255, SCAN, options.get("holes")).parameter == "source"
    )


def test_holes_answers_for_an_ambiguous_region():
    region = make_region(133)
    for options, expected in (
        ({"holes": "white"}, region),
        ({"holes": "white", "mask": WHITE_ON_BLACK}, region),
        ({"holes": "black"}, ~region),
    ):
        masks = parse_pass_masks(SCAN, within=np.uint8(region) * 255, **options)
        np.testing.assert_array_equal(masks.within_mask, expected)


@pytest.mark.parametrize(
    "ids",
    [
        *map(np.uint8, ([0, 2, 255], [0, 3, 254], [0, 4, 200], [255, 253, 0], [255, 254, 253])),
        *map(np.uint8, ([2, 3, 4], [4, 2, 3], [3, 2, 4], [10, 20, 30], [100, 101, 102], [101, 100, 102])),
        np.uint16([0, 2, 65535]),
        np.uint16([1000, 1001, 1002]),
        np.int32([0, -1, 1]),
        np.float32([2, 3, 4]),
    ],
    ids=str,
)
def test_every_class_id_is_taken_and_named(ids, caplog):
    np.testing.assert_array_equal(parse_labels(ids[IDS]) > 0, IDS > 0)
    assert f"classes {min(ids[1:]):g} (2.0%), {max(ids[1:]):g} (2.0%) of" in caplog.text


@pytest.mark.parametrize(("size", "step"), [(1, 1), (2, 2), (1, 3), (2, 3)])
@pytest.mark.parametrize(("count", "dtype"), [(1000, np.uint16), (200, np.uint8), (1000, np.int32)])
def test_every_instance_id_is_taken_even_if_they_touch(size, step, count, dtype, caplog):
    cell = np.pad(np.ones((size, size), dtype), (0, step - size))
    block = np.kron(np.arange(1, count + 1, dtype=dtype).reshape(-1, 40), cell)
    mask = np.pad(block, [(9, 119 - block.shape[0]), (9, 151 - block.shape[1])])
    np.testing.assert_array_equal(parse_labels(mask) > 0, mask > 0)
    assert f"classes 1 to {count} " in caplog.text


@pytest.mark.parametrize(
    "stored", [IDS, np.uint16(IDS), np.uint8(IDS == 1), IDS + 2], ids=["8", "16", "binary", "offset"]
)
def test_a_min_is_white_tiff_has_its_stored_ids(stored, tmp_path):
    tifffile.imwrite(path := tmp_path / "mask.tif", stored, photometric="miniswhite")
    np.testing.assert_array_equal(parse_labels(path) > 0, stored != stored[0, 0])
    np.testing.assert_array_equal(parse_labels(path, classes=[stored[30, 30]]) > 0, IDS == 1)


@pytest.mark.parametrize("kind", ["grey", "palette", "16-bit", "signed", "many classes"])
def test_a_large_ignore_label_is_asked_about(kind):
    ignore_id, dtype = {"16-bit": (65535, np.uint16), "signed": (-1, np.int16)}.get(kind, (255, np.uint8))
    ids = dtype(IDS == 1)
    if kind == "many classes":
        ids[60:64, 20:140:10] = np.arange(2, 14)
    ids[102:] = ignore_id
    mask = ids
    if kind == "palette":
        (mask := Image.fromarray(ids)).putpalette([0, 0, 0, 128, 0, 0, *[9] * 759, 224, 224, 192])
    error = capture_error(parse_labels, mask)
    assert error.code == "ambiguous_ignore_label" and f"{ignore_id} (20.3%)" in str(error)
    np.testing.assert_array_equal(parse_labels(mask, classes=[1]) > 0, ids == 1)
    np.testing.assert_array_equal(parse_labels(mask, holes="white") > 0, ids != 0)


def open_own_mask(values=MARKS):
    return Image.open(io.BytesIO(encode_mask_png(LabelMap(values))))


def convert_to_grey(weights):
    return Image.fromarray(np.uint8(np.rint(np.array(open_own_mask().convert("RGB")) @ weights)))


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("grey.png", lambda: open_own_mask().convert("L")),
        ("grey.jpg", lambda: open_own_mask().convert("L")),
        ("grey.gif", lambda: open_own_mask().convert("L")),
        ("desaturated.png", lambda: open_own_mask().convert("L").convert("RGB")),
        ("16_bits.png", lambda: Image.fromarray(np.array(open_own_mask().convert("L")) * np.uint16(257))),
        ("bt709.png", lambda: convert_to_grey([0.2126, 0.7152, 0.0722])),
        ("mean.png", lambda: convert_to_grey([1 / 3] * 3)),
        ("cmyk.tif", lambda: open_own_mask().convert("CMYK")),
        ("cmyk.jpg", lambda: open_own_mask().convert("CMYK")),
    ],
)
def test_our_own_mask_keeps_its_exclusions_in_grey_and_cmyk(name, convert, tmp_path):
    convert().save(tmp_path / name, quality=90)
    labels = parse_labels(tmp_path / name)
    assert np.count_nonzero(labels != MARKS) <= (10 if name.endswith("jpg") else 0)
    assert not np.isin(labels[MARKS == EXCLUDED], [CRACKS, LOSSES]).any()


def test_a_grey_level_that_may_be_an_exclusion_is_asked_about(tmp_path):
    grey = np.uint8([0, 255, 255, 59])[MARKS]
    assert capture_error(parse_labels, grey).code == "ambiguous_exclusions"
    np.testing.assert_array_equal(parse_labels(grey, holes="white") > 0, MARKS > 0)
    np.testing.assert_array_equal(parse_pass_masks(SCAN, exclude=grey).excluded_mask, MARKS > 0)
    (legend := PngImagePlugin.PngInfo()).add_text(*next(iter(open_own_mask().text.items())))
    Image.fromarray(np.uint8([0, 200, 210, 97])[MARKS]).save(tmp_path / "mask.png", pnginfo=legend)
    assert capture_error(parse_labels, tmp_path / "mask.png").code == "ambiguous_exclusions"


@pytest.mark.parametrize("interpolation", [cv2.INTER_LINEAR, cv2.INTER_CUBIC], ids=["linear", "cubic"])
@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize(
    "colours",
    [
        [(0, 0, 0), (255, 0, 0), (0, 255, 0)],
        [(0, 0, 0), (128, 0, 0), (0, 128, 0)],
        [(0, 0, 0), (255, 255, 255), (0, 0, 255)],
        [(0, 0, 0), (255, 0, 0), (128, 0, 0)],
        [(0, 0, 0), (255, 255, 0), (255, 0, 255)],
        [(255, 255, 255), (255, 0, 0), (0, 200, 0)],
    ],
    ids=str,
)
def test_a_resized_mask_of_two_colours_has_two_whole_losses(colours, factor, interpolation):
    ids = np.zeros((48, 64), np.uint8)
    ids[8:16, 8:16], ids[28:36, 36:46] = 1, 2
    mask = cv2.resize(np.uint8(colours)[ids], None, fx=factor, fy=factor, interpolation=interpolation)
    label_map = parse_mask(mask, read_image(mask, "painting")).label_map
    expected = np.kron(ids, np.ones((factor, factor), np.uint8))
    assert len(label_map.class_names) == 2
    for label in (FIRST_CLASS, FIRST_CLASS + 1):
        found_mask = label_map.values == label
        true_mask = expected == np.median(expected[found_mask])
        assert np.count_nonzero(found_mask != true_mask) < 0.03 * np.count_nonzero(true_mask)


def save_turned(pixels, path, orientation):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    return path


def test_a_turned_scan_is_named_unless_the_mask_is_known_to_fit(files, dipst):
    save_turned(np.array(Image.open("painting.png")), "turned.jpg", 3)
    save_turned(np.array(Image.open("mask.png").convert("L")), "turned_mask.png", 3)
    (files / "own.png").write_bytes(encode_mask_png(LabelMap.from_mask(np.array(Image.open("mask.png")))))
    for mask, expected in (("mask.png", True), ("turned_mask.png", False), ("own.png", False)):
        status, _, messages = dipst(f"restore turned.jpg {mask} -o result_{mask} --method tv")
        assert (status, "turned.jpg was turned by 180°" in messages) == (0, expected)


def test_a_mask_of_the_stored_size_is_refused_with_the_turn_as_its_cause(tmp_path):
    painting = read_image(save_turned(IDS, tmp_path / "scan.jpg", 6), "painting")
    error = capture_error(parse_mask, WHITE_ON_BLACK, painting)
    assert (error.code, error.parameter) == ("size_mismatch", "mask") and "turned by 90° clockwise" in str(error)
