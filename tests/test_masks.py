"""Masks as they are drawn, and arrays as they are given."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import Image
from scipy import ndimage
from skimage.morphology import disk

import dipst_tf
from dipst_tf import InputError
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.morphology import dilate_disk
from dipst_tf.masks.labels import LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.masks.parsing import read_mask

PAINTING = make_test_image(45, 67)
HOLE_MASK = make_hole_mask(45, 67)
CANVAS = read_image(np.zeros((10, 30), np.uint8), "painting")


def make_column_mask(count):
    return make_hole_mask(10, 30, np.s_[:, :count]).astype(np.uint8) * 255


def restore_painting(painting, mask=HOLE_MASK, **options):
    return dipst_tf.restore(painting, mask, method="tv", **options)


@pytest.mark.parametrize(("white", "lost"), [(1, 1), (10, 10), (24, 6), (29, 1)])
def test_the_rare_tone_is_the_loss(white, lost):
    assert read_mask(make_column_mask(white), CANVAS).sum() == lost * 10


@pytest.mark.parametrize("white", [11, 15, 23])
def test_a_doubtful_mask_must_be_explained(white):
    with pytest.raises(InputError, match="holes='white' or holes='black'"):
        read_mask(make_column_mask(white), CANVAS)
    assert read_mask(make_column_mask(white), CANVAS, "white").sum() == white * 10
    assert read_mask(make_column_mask(white), CANVAS, "black").sum() == (30 - white) * 10


@pytest.mark.parametrize("white", [0, 15, 29])
def test_a_boolean_mask_is_never_guessed_at(white):
    assert read_mask(make_column_mask(white) > 0, CANVAS).sum() == white * 10


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("noisy.jpg", np.uint8(~HOLE_MASK * 255)),
        (
            "strays.png",
            np.uint8(~HOLE_MASK * 255 + (HOLE_MASK * 2 - 1) * (np.indices(HOLE_MASK.shape).sum(axis=0) % 41 == 0)),
        ),
        ("ones.png", np.uint8(HOLE_MASK)),
        ("deep.png", np.uint16(HOLE_MASK * 65535)),
        ("red.bmp", HOLE_MASK[..., None] * np.uint8([255, 0, 0])),
        ("layer.png", HOLE_MASK[..., None] * np.uint8([0, 0, 0, 255])),
        ("inverse.tif", ~HOLE_MASK),
        ("soft.png", ndimage.gaussian_filter(np.uint8(HOLE_MASK * 255), 0.7)),
        ("beige.jpg", np.where(HOLE_MASK[..., None], np.uint8(20), np.uint8([235, 220, 190]))),
        ("red.jpg", HOLE_MASK[..., None] * np.uint8([255, 0, 0])),
        ("palette.gif", HOLE_MASK[..., None] * np.uint8([128, 0, 0])),
        ("colours.png", np.dstack([PAINTING, np.uint8(HOLE_MASK * 128)])),
    ],
)
def test_masks_as_people_save_them(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_array_equal(restore_painting(PAINTING, tmp_path / name).lost, HOLE_MASK)


@pytest.mark.parametrize(
    ("painting", "mask", "message"),
    [
        (PAINTING, HOLE_MASK[1:], "67x44 but the painting is 67x45"),
        (PAINTING, np.ones_like(HOLE_MASK), "one tone"),
        (PAINTING, np.uint8(HOLE_MASK * 2 + 253), "one tone"),
        (np.uint8(HOLE_MASK * 255), PAINTING, "looks like an image"),
        (PAINTING.astype(float), HOLE_MASK, "outside 0 to 1"),
        (PAINTING.astype(int), HOLE_MASK, "uint8"),
        (PAINTING[None], HOLE_MASK, "shape"),
        (Image.fromarray(PAINTING).convert("HSV"), HOLE_MASK, "HSV"),
        (PAINTING, None, "no transparent parts"),
    ],
)
def test_unusable_input_names_its_cause(painting, mask, message):
    with pytest.raises(InputError, match=message):
        restore_painting(painting, mask)


def test_floats_stay_exact_even_with_nan_under_the_mask():
    painting = np.where(HOLE_MASK[..., None], np.nan, PAINTING / 255)
    result = restore_painting(painting).pixels
    np.testing.assert_array_equal(result[~HOLE_MASK], painting[~HOLE_MASK])
    np.testing.assert_allclose(result * 255, restore_painting(PAINTING).pixels, atol=0.51)


def test_a_painting_without_a_mask_loses_its_transparent_part_and_comes_back_opaque():
    result = restore_painting(np.dstack([PAINTING, np.uint8(~HOLE_MASK * 255)]), None)
    np.testing.assert_array_equal(result.pixels, np.insert(restore_painting(PAINTING).pixels, 3, 255, axis=2))


@pytest.mark.parametrize("pixels", [1, 5])
def test_growing_takes_in_all_within_that_distance(pixels):
    hole_mask = make_hole_mask(600, 40, np.s_[0, 0], np.s_[302:304, 20], np.s_[599, 10:30])
    np.testing.assert_array_equal(dilate_disk(hole_mask, pixels), ndimage.binary_dilation(hole_mask, disk(pixels)))


def test_real_paintings_are_not_taken_for_masks_and_real_masks_are(data):
    for path in (*(data / "cases" / "paintings").iterdir(), *(data / "frescoes").glob("*.*")):
        image = read_image(path, "painting")
        if "mask" in path.name:
            assert 0 < read_mask(path, image, "black").mean() < 0.6
        else:
            with pytest.raises(InputError, match="looks like an image"):
                read_mask(path, image, "black")


def test_a_result_never_replaces_its_source(files):
    Path("link.png").symlink_to("painting.png")
    for painting in ("painting.png", Image.open("painting.png")):
        with pytest.raises(InputError, match="never overwritten"):
            restore_painting(painting).save("link.png", force=True)


def make_class_mask(*values, background=0):
    """Three squares of 100 pixels, and the first value also as a hairline of 60."""
    mask = np.full((45, 67, *np.shape(values[0])), background)
    for number, value in enumerate(values):
        mask[8:18, 8 + 18 * number : 18 + 18 * number] = value
    mask[30, :60] = values[0]
    return mask


ALL_CLASSES = make_class_mask(1, 1, 1) > 0
VOC = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0]])


def make_palette_image(ids):
    (image := Image.fromarray(np.uint8(ids))).putpalette(VOC.ravel())
    return image


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("voc.png", make_palette_image(make_class_mask(1, 2, 3))),
        ("voc.tif", make_palette_image(make_class_mask(1, 2, 3))),
        ("ids.png", np.uint8(make_class_mask(1, 2, 3))),
        ("void.png", np.uint8(make_class_mask(1, 2, 255))),
        ("instances.png", np.uint16(make_class_mask(1, 700, 3000))),
        ("greys.png", np.uint8(make_class_mask(85, 170, 255))),
        ("on_white.png", np.uint8(make_class_mask((255, 255, 0), (0, 0, 0), (255, 0, 0), background=255))),
        ("bytes_in_16_bits.png", np.uint16(make_class_mask(255, 255, 255))),
        ("floats.tif", np.float32(make_class_mask(1, 1, 1))),
        ("int32.tif", np.int32(make_class_mask(1, 2, 3))),
    ],
)
def test_every_class_is_filled(name, mask, tmp_path):
    (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(tmp_path / name)
    np.testing.assert_array_equal(restore_painting(PAINTING, tmp_path / name).lost, ALL_CLASSES)


def test_a_dark_class_is_filled_from_a_jpeg_too(tmp_path):
    Image.fromarray(np.uint8(make_class_mask((255, 255, 255), (128, 0, 0), (0, 0, 160)))).save(
        tmp_path / "m.jpg", quality=95
    )
    assert (restore_painting(PAINTING, tmp_path / "m.jpg").lost != ALL_CLASSES).sum() < 20


@pytest.mark.parametrize("chosen", ["2,3", "#008000,olive"])
def test_classes_are_chosen_by_id_or_colour_and_redone(chosen, files, dipst):
    make_palette_image(make_class_mask(1, 2, 3)).save("mask.png")
    assert dipst(f"restore painting.png mask.png -o o.png --method tv --classes {chosen}")[0] == 0
    np.testing.assert_array_equal(dipst_tf.redo("o.png.json").result.lost, make_class_mask(1, 2, 3) > 1)
    assert "It has #000000, #800000" in dipst("restore painting.png mask.png -o p.png --classes blue")[2]


@pytest.mark.parametrize("invert", [False, True])
def test_an_exclusion_is_read_in_the_masks_tone(invert):
    excluded_mask = make_hole_mask(45, 67, np.s_[:, 11:])
    mask, exclude = (
        np.uint8(item ^ invert) * 255 for item in (make_hole_mask(45, 67, np.s_[9:20, 4:30]), excluded_mask)
    )
    np.testing.assert_array_equal(
        restore_painting(PAINTING, mask, exclude=exclude).lost, make_hole_mask(45, 67, np.s_[9:20, 4:11])
    )


@pytest.mark.parametrize("columns", [0, 38, 64])
def test_our_own_masks_are_never_guessed_at(columns, tmp_path):
    hole_mask = make_hole_mask(45, 67, np.s_[:, :columns])
    (tmp_path / "m.png").write_bytes(encode_mask_png(LabelMap.from_mask(hole_mask)))
    np.testing.assert_array_equal(restore_painting(PAINTING, tmp_path / "m.png").lost, hole_mask)


def test_the_fraction_that_is_replaced_is_reported(files, dipst):
    fraction = ndimage.binary_dilation(HOLE_MASK, disk(2)).mean()
    assert f"Replacing {fraction:.1%}" in dipst("restore painting.png mask.png -o o.png --method tv --grow 2")[2]


@pytest.mark.parametrize("declared", [0, 2], ids=["unspecified", "alpha"])
def test_a_saved_selection_can_be_the_mask(declared, files, dipst):
    stored = np.dstack([PAINTING, np.uint8(HOLE_MASK * 255)])
    tifffile.imwrite("in.tif", stored, photometric="rgb", extrasamples=[declared])
    assert dipst("restore in.tif --channel 1 -o o.tif --method tv")[0] == 0
    np.testing.assert_array_equal(
        tifffile.imread("o.tif"), np.dstack([restore_painting(PAINTING).pixels, stored[..., 3]])
    )
    assert "no channel 2" in dipst("restore in.tif --channel 2 -o p.tif")[2]
