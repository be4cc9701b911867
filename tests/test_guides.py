"""Fills from an image, from the scan itself, and from a sketch."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image, ImageDraw
from scipy import ndimage

import dipst_tf
from dipst_tf.guidance.control_points import read_points
from dipst_tf.guidance.registration import register_guide
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage

EXAMPLE = np.array(Image.open(ROOT / "examples" / "damaged.png"))
TRUTH = EXAMPLE[128:384, 200:500]
SPOON = make_hole_mask(256, 300, np.s_[125:195, 90:160])
ROWS, COLUMNS = np.mgrid[:256, :300].astype(np.float32)


def restore_draft(painting, hole_mask=SPOON, **options):
    return dipst_tf.restore(painting * ~hole_mask[..., None], hole_mask, **{"config": "dipst_draft"} | options)


def compute_mean_error(pixels, truth=TRUTH, mask=SPOON):
    return abs(pixels.astype(int) - truth)[mask].mean()


def simulate_photograph(turn=3, scale=0.8, warp=0):
    grey = cv2.remap(
        TRUTH.mean(axis=2), COLUMNS + warp * np.sin(ROWS / 50), ROWS + warp * np.sin(COLUMNS / 45), 1, borderMode=1
    )
    placing = cv2.getRotationMatrix2D((150, 128), turn, scale) + np.array([[0, 0, 30], [0, 0, 50]])
    photograph = cv2.warpAffine(
        30 + 0.7 * cv2.GaussianBlur(grey, (0, 0), 0.8) * (0.9 + COLUMNS / 2000),
        placing,
        (360, 360),
        borderValue=225,
    )
    return np.uint8(photograph + np.random.default_rng(0).normal(0, 2, photograph.shape)), placing


@pytest.fixture(scope="module")
def unguided():
    return restore_draft(TRUTH).pixels


@pytest.mark.parametrize(
    "guide",
    [
        simulate_photograph()[0],
        simulate_photograph(90, 0.6)[0],
        255 - simulate_photograph()[0],
        simulate_photograph(warp=3)[0],
        TRUTH[60:, 40:220, ::-1],
        simulate_photograph()[0][:, ::-1],
    ],
    ids=["mounted", "on its side", "negative", "warped", "a part, in false colours", "mirrored"],
)
def test_a_lost_form_comes_back(guide, unguided):
    result = restore_draft(TRUTH, guide=guide)
    assert (
        compute_mean_error(result.pixels) < compute_mean_error(unguided) / 2.5
        and result.record.treatment.fills[-1].evidence.on_guide > 0.9
    )
    np.testing.assert_array_equal(result.pixels[~SPOON], TRUTH[~SPOON])


def test_alignment_is_true_to_half_a_pixel_inside_the_loss():
    guide, placing = simulate_photograph()
    found = register_guide(MaskedImage(TRUTH, SPOON), guide / np.float32(255), np.ones(guide.shape, bool), None)
    np.testing.assert_allclose(found.map_grid(125, 160)[0, 0], placing @ [125, 160, 1], atol=0.5)


def test_what_lay_under_the_mask_does_not_reach_a_guided_fill():
    first, second = (
        dipst_tf.restore(p, SPOON, config="dipst_draft", guide=simulate_photograph()[0])
        for p in (TRUTH, TRUTH * ~SPOON[..., None])
    )
    np.testing.assert_array_equal(first.pixels, second.pixels)


@pytest.mark.parametrize(
    "points", [None, [(20, 20, 20, 20), (200, 20, 200, 20), (200, 100, 200, 100), (20, 100, 20, 100)]]
)
def test_an_image_of_something_else_is_refused(points):
    with pytest.raises(dipst_tf.InputError, match="does not match the intact paint"):
        restore_draft(TRUTH, guide=EXAMPLE[:120], guide_points=points)


@pytest.mark.parametrize("blank", ["cut off", "painted out"])
def test_where_the_guide_shows_nothing_the_fill_is_the_unguided_one(blank, unguided):
    guide = TRUTH[:110] if blank == "cut off" else np.where(SPOON[..., None], np.uint8(128), TRUTH)
    np.testing.assert_allclose(restore_draft(TRUTH, guide=guide).pixels, unguided.astype(int), atol=1)


@pytest.mark.parametrize("form", ["{},{},{},{}\r\n", "{};{};{};{}\n", "{} {}  {} {}\n"])
def test_points_align_a_mirrored_guide_and_are_redone(form, files, dipst, unguided):
    Image.fromarray(TRUTH).save("painting.png")
    Image.fromarray(SPOON).save("mask.png")
    Image.fromarray(TRUTH[:, ::-1, 1]).save("copy.png")
    rows = [form.format(x + 1.5, y, 299 - x, y - 2) for x, y in ((20, 20), (280, 30), (270, 240), (30, 230))]
    text = "x y x y\n" + "".join(rows)
    Path("points.csv").write_text(text.replace(".", ",") if ";" in form else text, "utf-8-sig")
    line = "restore painting.png mask.png -o o.png --config dipst_draft --guide copy.png"
    assert dipst(line, "--guide-points=points.csv", "--report")[0] == 0
    assert compute_mean_error(np.array(Image.open("o.png"))) < compute_mean_error(unguided) / 2.5
    assert dipst("redo o.png.json")[0] == 0 and "The aligned guide" in Path("o.png.html").read_text()


def test_points_align_a_freely_painted_copy(unguided):
    def distort_coordinates(x, y):
        return x + 8 * np.sin(y / 60), y + 8 * np.cos(x / 70)

    copy = cv2.medianBlur(cv2.remap(TRUTH, *distort_coordinates(COLUMNS, ROWS), 1, borderMode=1), 7) // 24 * 24
    points = [
        (*distort_coordinates(x, y), x, y) for x, y in ((20, 20), (280, 30), (270, 240), (30, 230), (150, 110))
    ]
    assert (
        compute_mean_error(restore_draft(TRUTH, guide=copy, guide_points=points).pixels)
        < compute_mean_error(unguided) / 1.5
    )


@pytest.mark.parametrize(("slack", "left"), [(0, 1 / 10), (7, 1 / 3)], ids=["a close mask", "a loose one"])
def test_the_scan_as_its_own_guide_loses_a_stain_and_keeps_the_drawing(slack, left):
    truth, away = make_test_image(128, 128, top=0, left=380), np.hypot(*np.mgrid[-64:64, -64:64])
    stained = np.uint8(truth * np.where(away[..., None] < 32, [0.75, 0.7, 0.45], 1))
    result = dipst_tf.restore(
        stained, away < 32 + slack, guide=stained, overrides={"steps": 4, "samples": 2}
    ).pixels
    assert compute_mean_error(result, truth, away < 32) < left * compute_mean_error(stained, truth, away < 32)
    actual, true = (np.diff(image[44:76, 44:84, 1].astype(float)).ravel() for image in (result, truth))
    assert np.corrcoef(actual, true)[0, 1] > 0.9


def make_two_colour_image(outline=0):
    """Blue over yellow, with an arch between them that the loss hides. Also that arch as a sketch."""
    rows, columns = np.mgrid[:120, :160]
    height = rows - 75 + 35 * np.exp(-(((columns - 80) / 18) ** 2))
    painting = np.where(height[..., None] < 0, [70, 110, 190], [220, 190, 90])
    sketch = Image.new("RGBA", (160, 120))
    ImageDraw.Draw(sketch).line([(x, abs(height[:, x]).argmin()) for x in range(44, 117)], "black", 2)
    painting[ndimage.distance_transform_edt(abs(height) > 1) < outline] = 110, 30, 20
    return np.uint8(painting + np.random.default_rng(0).normal(0, 5, (120, 160, 1))), sketch


ARCH = make_hole_mask(120, 160, np.s_[25:100, 42:118])


@pytest.mark.parametrize("on_white", [False, True])
def test_a_boundary_follows_the_sketch_with_no_ink(on_white):
    truth, sketch = make_two_colour_image()
    if on_white:
        sketch = Image.alpha_composite(Image.new("RGBA", sketch.size, "white"), sketch).convert("RGB")
    sketched = restore_draft(truth, ARCH, sketch=sketch).pixels
    assert (
        compute_mean_error(sketched, truth, ARCH)
        < compute_mean_error(restore_draft(truth, ARCH).pixels, truth, ARCH) / 2
    )
    assert sketched[ARCH].max(axis=1).min() > 110 and sketched[60:70, 76:84, 0].std() > 2


def test_a_painted_outline_goes_on_in_its_own_colour():
    truth, sketch = make_two_colour_image(outline=2)
    crown = restore_draft(truth, ARCH, sketch=sketch).pixels[37:44, 80].astype(int)
    assert abs(crown - [110, 30, 20]).max(axis=1).min() < 30


def test_a_coloured_stroke_colours_the_area_that_a_contour_encloses():
    truth, sketch = make_two_colour_image()
    (pen := ImageDraw.Draw(sketch := Image.new("RGBA", sketch.size))).ellipse(
        (60, 30, 100, 60), outline="black", width=2
    )
    pen.line((74, 45, 86, 45), (200, 40, 40), 3)
    sketched = restore_draft(truth, ARCH, sketch=sketch).pixels
    assert sketched[38:53, 70:90].mean(axis=(0, 1)) == pytest.approx([200, 40, 40], abs=20)
    assert sketched[26:40, 44:54].mean(axis=(0, 1)) == pytest.approx([70, 110, 190], abs=12)


def test_a_large_harmonic_fill_is_near_the_exact_one(monkeypatch):
    truth, sketch = make_two_colour_image()
    exact = restore_draft(truth, ARCH, sketch=sketch, overrides={"stroke_strength": 0}).pixels
    monkeypatch.setattr("dipst_tf.guidance.contours._MAX_UNKNOWN_COUNT", 2000)
    assert (
        compute_mean_error(
            restore_draft(truth, ARCH, sketch=sketch, overrides={"stroke_strength": 0}).pixels, exact, ARCH
        )
        < 4
    )


def test_tiles_of_guidance_meet_without_a_seam(monkeypatch):
    whole = restore_draft(TRUTH, guide=simulate_photograph()[0]).pixels
    monkeypatch.setattr("dipst_tf.guidance.composition._TILE_SIZE", 144)
    assert compute_mean_error(
        restore_draft(TRUTH, guide=simulate_photograph()[0]).pixels
    ) < 1.2 * compute_mean_error(whole)


def test_the_examples_guide_and_sketch_work_together_with_the_hybrid_and_variants():
    part = np.s_[96:256, 160:352]
    guide, sketch, mask = (
        np.array(Image.open(ROOT / "examples" / f"{name}.png")) for name in ("guide", "sketch", "mask")
    )
    options = {"method": "hybrid", "overrides": {"steps": 2, "samples": 2}, "variants": 2}
    result = dipst_tf.restore(EXAMPLE[part], mask[part], guide=guide, sketch=sketch[part], **options)
    assert (
        result.record.treatment.fills[-1].evidence.on_guide > 0.5
        and {"guide", "sketch"} < result.record.treatment.fills[-1].inputs.keys()
    )
    assert (result.fills[0] != result.fills[1]).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method gan --guide mask.png", "takes no guide or sketch"),
        ("--guide-points three.txt", "Name it with --guide"),
        ("--guide mask.png --guide-points three.txt", "four or more"),
        ("--guide mask.png --guide-points outside.txt", "500, 5 lies outside"),
        ("--guide mask.png --guide-points mask.png", "four numbers a line"),
        ("--sketch painting.png", "looks like an image"),
    ],
)
def test_a_mistake_is_one_line(options, message, files, dipst):
    Path("three.txt").write_text("1 2 3 4\n" * 3)
    Path("outside.txt").write_text("500 5 3 4\n" * 4)
    status, _, errors = dipst(f"restore painting.png mask.png -o o.png --holes white {options}")
    assert (status, errors.count("\n")) == (2, 1) and message in errors


@pytest.mark.parametrize(
    ("first", "cause"),
    [("x,x,x,y", "two x and two y"), ("n/a,2,3,4", "n/a"), ("eye; left,5,6,7,8", "line 1 has both")],
)
def test_points_that_could_be_misread_are_refused(files, first, cause):
    (files / "points.csv").write_text(f"{first}\n1,1,1,1\n40,1,40,1\n40,40,40,40\n1,40,1,40\n")
    with pytest.raises(dipst_tf.InputError, match=cause):
        dipst_tf.restore("painting.png", "mask.png", guide=make_test_image(50, 50), guide_points="points.csv")


POINTS = [[10, 20, 11, 22], [200, 30, 202, 33], [190, 180, 195, 185], [20, 170, 24, 177]]


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("photo x,photo y,x,y", "{2},{3},{0},{1}"),
        ("photo x photo y x y", "{2} {3} {0} {1}"),
        ("x photo y photo x y", "{2} {3} {0} {1}"),
        ("x y photo x photo y", "{0} {1} {2} {3}"),
        ("PhotoX,PhotoY,X (px),Y (px)", "{2},{3},{0},{1}"),
        ("irx,iry,x,y", "{2},{3},{0},{1}"),
        ("фото x;фото y;x;y", "{2};{3};{0};{1}"),
        ("x_before,x_after,y_after,y_before", "{2},{0},{1},{3}"),
        ("x,y,x in photo,y in photo", "{0},{1},{2},{3}"),
        ("x1,x2,y2,y1", "{0},{2},{3},{1}"),
        ("name,x,y,guide x,guide y", "левый глаз,{0},{1},{2},{3}"),
        ("名前,photo x,photo y,x,y", "左 目,{2},{3},{0},{1}"),
        ("name guide_x guide_y x y", "αριστερό μάτι {2} {3} {0} {1}"),
        ("", "1st eye,{0},{1},{2},{3}"),
    ],
)
def test_points_are_read_whatever_their_heading_and_labels(heading, row, tmp_path):
    (path := tmp_path / "points.csv").write_text(
        "\n".join([heading, *(row.format(*pair) for pair in POINTS)]), "utf-8"
    )
    image = ImageData(np.zeros((220, 220, 1), np.uint8), "image")
    assert read_points(path, image, image).tolist() == POINTS


def make_tiled_wall(period, has_odd_tile=True):
    """A motif in 7 x 8 tiles, and the mask of one tile, which may show something else."""
    wall = np.tile(make_test_image(period, period, top=170, left=290), (7, 8, 1))
    tile = np.s_[3 * period : 4 * period, 3 * period : 4 * period]
    if has_odd_tile:
        wall[tile] = make_test_image(period, period, top=60, left=200)
    return wall, make_hole_mask(*wall.shape[:2], tile)


@pytest.mark.parametrize(("period", "margin"), [(32, 0), (37, 0), (48, 70)])
def test_a_guide_of_a_tiled_motif_is_ambiguous_until_points_are_given(period, margin):
    wall, hole_mask = make_tiled_wall(period)
    guide, part = wall.mean(axis=2, dtype=np.float32) / 255, np.s_[margin:, margin:]
    arguments = MaskedImage(wall[part], hole_mask[part]), guide, np.ones(guide.shape, bool)
    with pytest.raises(dipst_tf.InputError, match=r"ambiguous.*guide_points"):
        register_guide(*arguments, None)
    corners = np.array([[10.0, 10], [200, 10], [200, 200], [10, 200]])
    found = register_guide(*arguments, np.hstack([corners, corners + margin + 1]))
    np.testing.assert_allclose(found.map_grid(110, 110)[0, 0], 110 + margin, atol=0.5)


def test_a_tiled_motif_whose_positions_all_agree_is_not_ambiguous():
    wall, hole_mask = make_tiled_wall(37, has_odd_tile=False)
    guide = wall.mean(axis=2, dtype=np.float32) / 255
    assert register_guide(MaskedImage(wall, hole_mask), guide, np.ones(guide.shape, bool), None)
