"""Guides and sketches as users really have them. A guide never makes a fill worse than no guide."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image, ImageDraw
from skimage import data as sample_images
from test_guides import ARCH, SPOON, TRUTH, compute_mean_error, make_two_colour_image, restore_draft

import dipst_tf
from dipst_tf.guidance.control_points import read_points
from dipst_tf.guidance.registration import register_guide
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage

POINTS = [[10, 20, 11, 22], [200, 30, 202, 33], [190, 180, 195, 185], [20, 170, 24, 177]]


def test_a_mirrored_guide_of_a_nearly_symmetric_painting_is_mirrored_back():
    painting = sample_images.coffee()[8:392, 44:556]
    hole_mask = make_hole_mask(384, 512, np.s_[240:315, 275:370])
    fill = restore_draft(painting, hole_mask, guide=painting[:, ::-1, 1]).pixels
    assert 10 * np.log10(255**2 / np.square(fill - painting.astype(float))[hole_mask].mean()) > 22


def test_a_partly_transparent_guide_leaks_nothing_and_leaves_no_seam():
    hidden = make_hole_mask(256, 300, np.s_[100:220, 125:200])
    first, second = (
        restore_draft(
            TRUTH, guide=np.dstack([np.where(hidden[..., None], colour, TRUTH), 255 * ~hidden]).astype("u1")
        )
        for colour in ([0, 0, 0], [0, 255, 0])
    )
    np.testing.assert_array_equal(first.pixels, second.pixels)
    assert compute_mean_error(first.pixels) < compute_mean_error(restore_draft(TRUTH).pixels)
    actual, true = (
        abs(np.diff(image[130:190, 112:132].astype(float), axis=1)).mean((0, 2)) for image in (first.pixels, TRUTH)
    )
    assert (actual < 1.3 * true).all()


@pytest.mark.parametrize("level", [20, 140])
def test_damage_that_the_guide_shows_too_is_not_evidence(level):
    scar = make_hole_mask(256, 300, np.s_[30:70, 200:250])
    infrared = TRUTH[..., 0].copy()
    infrared[33:67, 203:247] = np.random.default_rng(0).normal(level, 5, (34, 44)).clip(0)
    guided, unguided = (restore_draft(TRUTH, scar | SPOON, guide=guide) for guide in (infrared, None))
    assert compute_mean_error(guided.pixels, mask=scar) < 1.15 * compute_mean_error(unguided.pixels, mask=scar)
    assert compute_mean_error(guided.pixels) < compute_mean_error(unguided.pixels) / 2
    assert guided.record.treatment.fills[-1].evidence.on_guide == pytest.approx(
        SPOON.sum() / (scar | SPOON).sum(), abs=0.05
    )


def test_real_retouchings_in_an_infrared_image_do_not_return(data):
    scan, mask, guide = (data / "real" / "guided" / f"retouched{name}.png" for name in ("", "_mask", "_infrared"))
    guided, unguided = (dipst_tf.restore(scan, mask, guide=item) for item in (guide, None))
    assert guided.record.treatment.fills[-1].evidence.on_guide == 0
    np.testing.assert_allclose(guided.pixels, unguided.pixels.astype(int), atol=1)


def test_a_drawing_of_a_whole_mural_aligns_to_a_detail(data):
    mural, lines = (Image.open(data / "guides" / "drawings" / f"mural_1{name}.jpg") for name in ("", "_lines"))
    detail, drawing = np.array(mural)[250:550, 400:700], np.array(lines.convert("L")) / np.float32(255)
    masked_image = MaskedImage(detail, make_hole_mask(300, 300))
    found = register_guide(masked_image, drawing, np.ones(drawing.shape, bool), None)
    np.testing.assert_allclose(
        found.map_grid(150, 150)[0, 0], np.multiply([550, 400], lines.width / mural.width), atol=4
    )


def test_a_sketch_on_white_with_an_erased_pixel_is_the_same_sketch():
    truth, sketch = make_two_colour_image()
    opaque = Image.alpha_composite(Image.new("RGBA", sketch.size, "white"), sketch)
    (erased := opaque.copy()).putpixel((3, 3), (0, 0, 0, 0))
    np.testing.assert_array_equal(*(restore_draft(truth, ARCH, sketch=item).pixels for item in (opaque, erased)))


@pytest.mark.parametrize("background", [(0, 0, 0, 0), "white"])
def test_a_very_dark_stroke_is_a_colour(background):
    truth, _ = make_two_colour_image()
    ImageDraw.Draw(sketch := Image.new("RGBA", (160, 120), background)).line((60, 60, 100, 60), "#272421", 9)
    stroke = restore_draft(truth, ARCH, sketch=sketch).pixels[58:63, 65:95]
    assert stroke.mean(axis=(0, 1)) == pytest.approx([0x27, 0x24, 0x21], abs=10)


def test_the_scan_as_its_own_guide_corrects_a_stain_beside_an_earlier_retouching(files):
    truth, stain = make_test_image(128, 128, top=0, left=380), np.hypot(*np.mgrid[-64:64, -64:64]) < 32
    stained = np.uint8(truth * np.where(stain[..., None], [0.75, 0.7, 0.45], 1))
    Image.fromarray(stained).save("scan.png")
    beside = make_hole_mask(128, 128, np.s_[55:75, 90:110]) & ~stain
    dipst_tf.restore("scan.png", beside, retouch="dots").save("first.png")
    fill = dipst_tf.restore("first.png", stain, guide="scan.png", retouch="none", within=stain).pixels
    assert compute_mean_error(fill, truth, stain) < compute_mean_error(stained, truth, stain) / 5


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("name,x,y,guide x,guide y", "Left eye {4},{0},{1},{2},{3}"),
        ("id;x;y;guide_x;guide_y;", "{4};{0},0;{1};{2};{3};"),
        ("x,y,,Guide X,Guide Y", "{0},{1},,{2},{3}"),
        ("guide y\tguide x\ty\tx", "{3}\t{2}\t{1}\t{0}"),
        ("photo x,photo y,scan x,scan y", "{2},{3},{0},{1}"),
        ("x1 y1 x2 y2", "{0} {1} {2} {3}"),
        ("", '"nose, tip",{0},{1},{2},{3}'),
    ],
)
def test_control_points_are_read_by_their_heading(heading, row, tmp_path):
    lines = [heading, *(row.format(*pair, index) for index, pair in enumerate(POINTS))]
    Path(path := tmp_path / "points.csv").write_text("\r\n".join(lines), "utf-8-sig")
    image = ImageData(np.zeros((220, 220, 1), np.uint8), "image")
    assert read_points(path, image, image).tolist() == POINTS


@pytest.mark.parametrize(("width", "colour"), [(3, (60, 40, 40)), (12, (70, 65, 75)), (5, (250, 245, 235))])
@pytest.mark.parametrize("offset", [0, 2])
def test_a_contour_carries_a_painted_line_across_with_its_width_and_contrast(width, colour, offset):
    rows, columns = np.mgrid[:160, :220]
    height = rows - 40 - columns / 3 - 10 * np.sin(columns / 40)
    coverage = np.clip(width / 2 + 0.5 - abs(height) * 0.92, 0, 1)[..., None]
    paint = np.where(height[..., None] < 0, [140, 145, 155], [175, 150, 130]) * (1 - coverage) + coverage * colour
    truth = np.uint8(paint + np.random.default_rng(0).normal(0, 3, (160, 220, 1)).clip(-5, 5))
    sketch = np.zeros((160, 220, 4), np.uint8)
    path = np.int32([(x, abs(height[:, x]).argmin() + offset) for x in range(45, 176, 5)])
    cv2.polylines(sketch, [path], False, (0, 0, 0, 255), 2)
    hole_mask = make_hole_mask(160, 220, np.s_[30:130, 60:160])
    fill = dipst_tf.restore(truth, hole_mask, sketch=sketch).pixels
    middle = (abs(columns - 110) < 15) & (abs(height) < width / 2 + 4)
    actual, expected = (image[middle].mean(axis=1) - 150 for image in (fill, truth))
    assert actual @ expected / (expected @ expected) == pytest.approx(1, abs=0.25)
    assert np.corrcoef(actual, expected)[0, 1] > 0.9
