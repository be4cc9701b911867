"""Large losses: the default's even fill, `source`, `lacunae`, and neutral tones."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import Image
from scipy import ndimage
from skimage.feature import match_template

import dipst_tf
from dipst_tf.masks.lacunae import find_lacunae

SCAN = make_test_image(160, 240)
LACUNA = make_hole_mask(160, 240, np.s_[30:110, 20:100])
SMALL = make_hole_mask(160, 240, np.s_[60:62, 100:200], np.s_[120:132, 150:162])
DAMAGE = LACUNA | SMALL


def make_wall(height, width, colour, seed=0):
    return np.add(colour, np.random.default_rng(seed).normal(0, 4, (height, width, 1)))


def test_far_from_paint_a_fill_is_even_and_a_figure_does_not_bleed_into_it():
    wall, hole_mask = make_wall(400, 400, [60, 80, 110]), make_hole_mask(400, 400, np.s_[50:350, 50:350])
    wall[170:230, 350:] = 240, 170, 150
    fill = dipst_tf.restore(np.uint8(wall), hole_mask).pixels[80:320, 80:320].astype(float)
    assert abs(ndimage.gaussian_filter(fill, (5, 5, 0)) - [60, 80, 110]).max() < 12
    assert fill[..., 0].std() == pytest.approx(4, rel=0.4)


def test_a_gradient_runs_on_through_a_lacuna():
    sky = make_wall(400, 400, [90, 120, 170]) + np.linspace(0, 60, 400)[:, None, None]
    fill = dipst_tf.restore(np.uint8(sky), make_hole_mask(400, 400, np.s_[80:320, 80:320])).pixels
    assert abs(ndimage.gaussian_filter(fill - sky, (6, 6, 0))).max() < 12


@pytest.mark.parametrize("seed", range(3))
def test_no_fill_copies_a_form_from_beside_the_loss(seed):
    wall, hole_mask = make_wall(200, 260, [190, 170, 150]), make_hole_mask(200, 260, np.s_[40:160, 40:160])
    distance = np.hypot(*np.mgrid[-12:13, -12:13] * [[[1.6]], [[1]]])
    eye = np.where((distance < 3) | (abs(distance - 10) < 1.5), -130, 0)
    for top in (45, 85, 125):
        wall[top : top + 25, 164:189] += eye[..., None]
    fill = dipst_tf.restore(np.uint8(wall), hole_mask, seed=seed).pixels[40:160, 40:160].mean(axis=2)
    assert match_template(fill, eye.astype(float)).max() < 0.4
    assert np.ptp(ndimage.gaussian_filter(fill[:, :100], 1.5)) < 25


@pytest.mark.parametrize("size", [10, 50, 200])
def test_texture_comes_only_from_the_source(size):
    wall = make_wall(300, 700, [150, 130, 100])
    wall[:60, 640:] = np.add([150, 130, 100], 20 * np.sin(np.arange(60) * np.pi / 3)[:, None, None])
    hole_mask = make_hole_mask(300, 700, np.s_[50 : 50 + size, 50 : 50 + size])
    source = make_hole_mask(300, 700, np.s_[:60, 640:])
    fill = dipst_tf.restore(np.uint8(wall), hole_mask, source=source).pixels[53:, 53:, 0][: size - 6, : size - 6]
    down, across = (np.diff(fill.astype(float), axis=axis).std() for axis in (0, 1))
    assert down > 2 * across


def test_a_lacuna_is_a_whole_wide_loss_without_the_cracks_that_run_into_it():
    found = find_lacunae(DAMAGE, 30)
    assert found[LACUNA].all() and not found[:, 112:].any()
    assert find_lacunae(DAMAGE, 78).any() and not find_lacunae(DAMAGE, 82).any()


@pytest.mark.parametrize("treatment", ["neutral", "abstract", "leave"])
def test_one_run_imitates_small_losses_and_treats_a_lacuna_and_says_which(treatment, files, dipst):
    scan = np.where(DAMAGE[..., None], np.uint8(250), SCAN) * np.uint16(257)
    tifffile.imwrite("scan.tif", scan)
    Image.fromarray(DAMAGE).save("damage.png")
    line = f"restore scan.tif damage.png -o out.tif --lacunae {treatment} --lacuna-size 3mm --dpi 254"
    assert dipst(line, "--report", "--layers")[0] == 0 and dipst("redo out.tif.json")[0] == 0
    result = tifffile.imread("out.tif")
    np.testing.assert_array_equal(result[~DAMAGE], scan[~DAMAGE])
    assert abs(result[120:132, 150:162] / 257 - SCAN[120:132, 150:162]).mean() < 15
    assert (result[LACUNA] == scan[LACUNA]).all() == (treatment == "leave")
    if treatment != "leave":
        broad = ndimage.gaussian_filter(result[38:102, 28:92].mean(axis=2) / 257, 4)
        assert abs(ndimage.laplace(broad)).max() < 1
    pattern = r"<li>Number 1 on the damage map, at x \d+, y \d+:\s+0.6\d cm²"
    assert len(re.findall(pattern, Path("out.tif.html").read_text())) == 1


def test_a_later_pass_does_not_draw_on_a_lacuna_that_was_left(files):
    beside = make_hole_mask(160, 240, np.s_[70:90, 100:115])
    fills = []
    for plaster in (0, 255):
        Image.fromarray(np.where(LACUNA[..., None], np.uint8(plaster), SCAN)).save("scan.png")
        dipst_tf.restore("scan.png", DAMAGE, lacunae="leave").save("first.png", force=True)
        result = dipst_tf.restore("first.png", beside)
        assert (result.pixels[LACUNA] == plaster).all()
        fills.append(result.pixels[beside])
    np.testing.assert_array_equal(*fills)


def test_lacunae_of_an_earlier_result_are_treated_and_can_be_undone(files):
    Image.fromarray(SCAN).save("scan.png")
    (first := dipst_tf.restore("scan.png", DAMAGE)).save("first.png")
    (second := dipst_tf.restore("first.png", lacunae="neutral", tone="tan")).save("second.png")
    assert second.lost[LACUNA].all() and not second.lost[120:].any()
    assert second.pixels[LACUNA].mean(axis=0) == pytest.approx([210, 180, 140], abs=3)
    lighter, expected = (
        dipst_tf.restore(name, retouch="lighter", lacunae="imitate").pixels for name in ("second.png", "first.png")
    )
    np.testing.assert_array_equal(lighter, expected)
    assert (lighter != first.pixels).any()


def test_a_neutral_tone_has_the_walls_grain_and_light():
    wall = make_wall(200, 400, [150, 140, 120]) * np.linspace(0.7, 1.3, 400)[:, None]
    hole_mask = make_hole_mask(200, 400, np.s_[50:150, 100:300])
    fill = dipst_tf.restore(np.uint8(wall), hole_mask, retouch="neutral", tone="#969696").pixels[50:150, 100:300]
    assert fill.mean(axis=(0, 1)) == pytest.approx([150] * 3, abs=2)
    assert fill[:, -20:].mean() - fill[:, :20].mean() > 8
    assert np.diff(fill[..., 0].astype(float), axis=0).std() == pytest.approx(4 * 2**0.5, rel=0.35)


def test_stroke_width_sizes_the_hatching_and_leaves_the_resolution_alone():
    fine, coarse, metric = (
        dipst_tf.restore(SCAN, LACUNA, method="tv", retouch="tratteggio", stroke_width=width, dpi=254)
        for width in (2, 6, "0.6mm")
    )
    fine_steps, coarse_steps = (
        abs(np.diff(item.pixels[35:105, 25:95] * 1.0, axis=1)).mean() for item in (fine, coarse)
    )
    assert fine_steps > 1.5 * coarse_steps and coarse.record.treatment.scan.dpi == 254
    np.testing.assert_allclose(metric.pixels, coarse.pixels.astype(int), atol=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tone tan", "--tone cannot apply"),
        ("--retouch neutral --tone tanned", "--tone cannot be 'tanned'"),
        ("--retouch lighter --stroke-width 3", "--stroke-width cannot apply"),
        ("--retouch dots --stroke-width 1mm", "no true resolution"),
        ("--retouch dots --stroke-width 500", "takes 1 to 64"),
        ("--lacuna-size 30", "--lacuna-size cannot apply"),
        ("--lacunae neutral --lacuna-size 0", "above 0"),
        ("--lacunae blank", "--lacunae cannot be 'blank'"),
        ("--source mask.png", "too little intact paint"),
        ("--source mask.png --method gan", "--source cannot apply"),
    ],
)
def test_a_mistake_is_one_line(options, message, files, dipst):
    status, _, errors = dipst(f"restore painting.png mask.png -o o.png --holes white {options}")
    assert (
        (status, errors.count("Error")) == (2, 1)
        and message in errors.splitlines()[-1]
        and not Path("o.png").exists()
    )
