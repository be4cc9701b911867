"""Finding damage, unaided and taught, and rims."""

import functools
import io
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image, ImageDraw
from scipy import ndimage

import dipst_tf
from dipst_tf.detection.features import ScanFeatures
from dipst_tf.detection.lacunae import find_lacunae
from dipst_tf.detection.rims import find_damaged_rim
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.masks.labels import LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.networks.weights import DETECTOR
from dipst_tf.training.detector.synthetic import HELD_OUT_PHOTOGRAPHS

INTACT_IMAGE = np.array(Image.open(ROOT / "examples" / "damaged.png").crop((430, 270, 512, 330)).resize((130, 96)))
INTACT_IMAGE = np.ascontiguousarray(np.pad(INTACT_IMAGE, [(0, 160), (0, 126), (0, 0)], "symmetric"))


def make_scribble_layer(size, *scribbles):
    image = Image.new("RGBA", size)
    for x, y, colour in scribbles:
        ImageDraw.Draw(image).circle((x, y), 4, colour)
    return image


def make_damaged_image():
    """Cracks and flakes, drawn here and not by the detector's own simulator."""
    rng, lines = np.random.default_rng(1), Image.new("1", (256, 256))
    for start, heading in (((0, 60), 0.2), ((70, 0), 1.5), ((0, 190), -0.1), ((200, 0), 1.7)):
        steps = 5 * np.exp(1j * (heading + rng.normal(0, 0.45, 60)))
        ImageDraw.Draw(lines).line([(p.real, p.imag) for p in complex(*start) + steps.cumsum()], 1, 2)
    field = sum(
        gain * ndimage.gaussian_filter(rng.normal(size=(256, 256)), width) for gain, width in ((28, 8), (1, 1.2))
    )
    losses = field > 1.7
    cracks, scan = np.array(lines) & ~losses, INTACT_IMAGE.astype(float)
    scan[cracks] *= 0.3
    scan[losses] = rng.normal(0, 5, (losses.sum(), 1)) + np.array([222, 216, 200])
    return np.uint8(ndimage.gaussian_filter(scan, (0.5, 0.5, 0))), cracks, losses


SCAN, CRACKS, LOSSES = make_damaged_image()


def test_cracks_and_losses_are_told_apart_and_paint_is_left():
    found = dipst_tf.detect(SCAN)
    assert found.cracks[CRACKS].mean() > 0.6 and found.losses[LOSSES].mean() > 0.8
    assert found.mask[~ndimage.binary_dilation(CRACKS | LOSSES, iterations=4)].mean() < 0.01
    np.testing.assert_array_equal(dipst_tf.detect(SCAN, kind="cracks").mask, found.cracks)
    fewer, more = (dipst_tf.detect(SCAN, sensitivity=item).mask.sum() for item in (0, 1))
    assert fewer < found.mask.sum() < more
    assert DETECTOR.find(None).stat().st_size <= 2e6


def test_depth_and_tiles_change_next_to_nothing(monkeypatch):
    whole = dipst_tf.detect(SCAN).mask
    assert (dipst_tf.detect(np.rint(SCAN * (4095 / 255)).astype(np.uint16)).mask != whole).mean() < 0.002
    monkeypatch.setattr("dipst_tf.detection.inference.ScanFeatures", functools.partial(ScanFeatures, tile_size=96))
    assert (dipst_tf.detect(SCAN).mask != whole).mean() < 0.002


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (33, 17)])
def test_a_scan_with_no_damage_comes_back_unchanged_and_unmarked(shape, files, dipst):
    Image.fromarray(scan := np.full((*shape, 3), (90, 60, 40), np.uint8)).save("in.png")
    status, _, messages = dipst("restore in.png --detect -o o.png")
    assert status == 0 and "Found no damage" in messages and "xmp" not in Image.open("o.png").info
    np.testing.assert_array_equal(Image.open("o.png"), scan)


def test_the_written_mask_restores_as_detect_does_and_the_record_repeats_it(files, dipst, monkeypatch):
    Image.fromarray(SCAN).save("in.png")
    Image.fromarray(excluded_mask := make_hole_mask(256, 256, np.s_[:, :60])).save("keep.png")
    assert dipst("detect in.png -o m.png --exclude keep.png")[0] == 0
    assert dipst("restore in.png m.png -o two.png --method tv --exclude keep.png")[0] == 0
    assert dipst("restore in.png --detect -o one.png --method tv --exclude keep.png")[0] == 0
    result = np.array(Image.open("one.png"))
    np.testing.assert_array_equal(result, Image.open("two.png"))
    np.testing.assert_array_equal(result[excluded_mask], SCAN[excluded_mask])
    assert (
        abs(result - INTACT_IMAGE.astype(int))[~excluded_mask].mean()
        < abs(SCAN - INTACT_IMAGE.astype(int))[~excluded_mask].mean() / 2
    )
    assert Path("one.mask.png").read_bytes() == Path("m.png").read_bytes()
    only_losses = dipst_tf.restore(SCAN, "m.png", classes=["losses"], method="tv").lost
    np.testing.assert_array_equal(only_losses, np.array(Image.open("m.png")) == 2)

    monkeypatch.setattr("dipst_tf.detection.automatic.compute_logit_bias", lambda _: -3)
    assert dipst("redo one.png.json")[0] == 0


def test_a_mask_that_an_editor_has_saved_and_added_to_is_still_read(files, dipst):
    kinds = np.uint8(make_hole_mask(45, 67, np.s_[:, :60]) * 2)
    edited = np.array(Image.open(io.BytesIO(encode_mask_png(LabelMap(kinds)))).convert("RGB"))
    edited[:9, 62:] = 255
    np.testing.assert_array_equal(dipst_tf.restore("painting.png", edited, method="tv").lost, edited.any(axis=2))


def test_a_directory_gets_a_mask_for_each_scan(files, dipst):
    Path("scans").mkdir()
    for name in ("a.tif", "b.jpg"):
        Image.fromarray(SCAN).save(f"scans/{name}")
    assert dipst("detect scans -o masks")[0] == 0 and dipst("detect scans -o masks")[0] == 1
    assert dipst("restore scans masks -o out --method tv")[2].count("Wrote") == 2


STAINS = [(50, 50), (180, 70), (90, 190), (200, 200)]
SPOTS = [np.hypot(*(np.indices((256, 256)) - np.reshape([y, x], (2, 1, 1)))) < 18 for x, y in STAINS]
STAINED = np.uint8(np.where(np.any(SPOTS, axis=0)[..., None], INTACT_IMAGE * 0.4 + [30, 70, 60], INTACT_IMAGE))
SCRIBBLES = [(50, 50, "white"), (90, 190, "white"), (130, 130, "black"), (20, 120, "black"), (130, 20, "black")]


def test_a_few_scribbles_teach_a_damage_of_any_look_and_one_more_corrects_it():
    found = dipst_tf.detect(STAINED, examples=make_scribble_layer((256, 256), *SCRIBBLES)).mask
    assert all(found[spot].mean() > 0.9 for spot in SPOTS) and found.sum() < 1.6 * np.sum(SPOTS)
    corrected = dipst_tf.detect(
        STAINED, examples=make_scribble_layer((256, 256), *SCRIBBLES, (180, 70, "black"))
    ).mask
    assert corrected[SPOTS[1]].mean() < 0.3 and corrected[SPOTS[0]].mean() > 0.9


def test_scribbles_on_intact_paint_alone_take_a_false_mark_away():
    y, x = np.unravel_index(ndimage.distance_transform_edt(LOSSES).argmax(), LOSSES.shape)
    found = dipst_tf.detect(SCAN, examples=make_scribble_layer((256, 256), (x, y, "black"))).mask
    labels = ndimage.label(LOSSES)[0]
    assert found[labels == labels[y, x]].mean() < 0.3 and found[CRACKS].mean() > 0.5


def test_a_scribble_is_carried_to_the_edge_of_its_own_damage_only():
    found = dipst_tf.detect(STAINED, extend=make_hole_mask(256, 256, np.s_[47:53, 40:60])).mask
    assert found[SPOTS[0]].mean() > 0.9 and found.sum() < 1.6 * SPOTS[0].sum()


def make_abraded_image():
    core = make_hole_mask(256, 256, np.s_[60:110, 100:160], np.s_[170:200, 90:200])
    gone = np.clip(1 - ndimage.distance_transform_edt(~core) / 4, 0, 1)[..., None]
    return np.uint8(INTACT_IMAGE + gone * (225 - INTACT_IMAGE.astype(int))), core


def test_a_damaged_rim_is_not_drawn_on_but_stays_and_is_mentioned(files, dipst):
    scan, tight = make_abraded_image()
    checked, trusted = (
        dipst_tf.restore(scan, tight, method="tv", trust_rim=item).pixels for item in (False, True)
    )
    assert (
        abs(checked - INTACT_IMAGE.astype(int))[tight].mean()
        < abs(trusted - INTACT_IMAGE.astype(int))[tight].mean() / 3
    )
    np.testing.assert_array_equal(checked[~tight], scan[~tight])
    Image.fromarray(scan).save("in.png")
    Image.fromarray(tight).save("m.png")
    assert "--extend" in dipst("restore in.png m.png -o o.png --method tv")[2]
    assert dipst_tf.detect(scan, extend=tight).mask[ndimage.binary_dilation(tight, iterations=3)].mean() > 0.97


def test_an_intact_rim_is_used():
    assert not find_damaged_rim(MaskedImage(INTACT_IMAGE, make_abraded_image()[1])).any()


@pytest.mark.parametrize("strength", [0, 0.4])
def test_strength_tones_the_damage_down(strength):
    full, toned = (dipst_tf.restore(SCAN, CRACKS, method="tv", strength=item).pixels for item in (1, strength))
    np.testing.assert_allclose(toned, SCAN + strength * (full.astype(int) - SCAN), atol=0.5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect painting.png -o m.tif", "must end in .png"),
        ("detect painting.png -o painting.png --force", "never overwritten"),
        ("detect painting.png -o m.png --kind stains", "'cracks' or 'losses'"),
        ("detect painting.png -o m.png --sensitivity 50", "--sensitivity cannot be 50"),
        ("detect painting.png -o m.png --examples mask.png", "no clear parts"),
        ("restore painting.png mask.png -o o.png --kind cracks", "go with --detect"),
        ("restore painting.png mask.png -o o.png --strength nan", "--strength cannot be"),
    ],
)
def test_a_mistake_is_one_line(line, message, files, dipst):
    status, _, errors = dipst(line)
    assert (status, errors.count("\n")) == (2, 1) and message in errors


def test_real_cracks_that_it_never_saw_are_found(data):
    for name in HELD_OUT_PHOTOGRAPHS:
        found = dipst_tf.detect(data / "cracks" / "photographs" / f"{name}.png").mask
        lines = np.array(Image.open(data / "cracks" / "main_lines" / f"{name}.png"))
        assert ndimage.binary_dilation(found)[lines].mean() > 0.85 and found.mean() < 0.25


def test_a_mask_and_seed_marks_are_filled_together():
    hole_mask, seed_mask = (make_hole_mask(96, 96, part) for part in (np.s_[10:20, 10:20], np.s_[60:66, 60:66]))
    filled_mask = dipst_tf.restore(make_test_image(96, 96), hole_mask, extend=seed_mask, method="tv").lost
    assert filled_mask[hole_mask | seed_mask].all()
    assert not (filled_mask & ~hole_mask & ~ndimage.binary_dilation(seed_mask, iterations=16)).any()


def test_only_the_given_area_is_searched_or_filled():
    within = make_hole_mask(256, 256, np.s_[:, :128])
    found, everywhere = (dipst_tf.detect(SCAN, within=area).mask for area in (within, None))
    assert not found[~within].any() and (found == everywhere)[within].mean() > 0.99
    np.testing.assert_array_equal(dipst_tf.restore(SCAN, CRACKS, within=within, method="tv").lost, CRACKS & within)


def test_a_lacuna_is_found_to_its_edge_from_one_confident_part_and_plain_paint_is_not():
    y, x = np.indices((600, 800))
    lacuna, plain_paint = np.hypot(y - 300, x - 250) < 170 + 9 * np.sin(y / 7), x > 600
    rgb = np.where((lacuna | plain_paint)[..., None], np.uint8(200), make_test_image(600, 800) // 2)
    logits = np.where(lacuna & (y < 260), np.float32(6), np.float32(-5))
    assert np.count_nonzero(find_lacunae(rgb, logits) != lacuna) < 0.03 * lacuna.sum()
    assert find_lacunae(rgb, logits - 5) is None


def test_old_retouchings_are_found_in_a_shifted_infrared_image(files, dipst):
    scan = np.array(Image.open(ROOT / "examples" / "damaged.png"))[60:316, 120:376]
    infrared = np.uint8(
        scan.mean(axis=-1) * np.where(np.any(SPOTS, axis=0), 0.3, 0.7) + 60 * ~np.any(SPOTS, axis=0)
    )
    Image.fromarray(scan).save("scan.png")
    Image.fromarray(np.pad(infrared, [(9, 0), (14, 3)], "edge")).save("infrared.png")
    make_scribble_layer((256, 256), *SCRIBBLES).save("dabs.png")
    assert dipst("detect scan.png --examples dabs.png --guide infrared.png -o m.png")[0] == 0
    found = np.array(Image.open("m.png")) > 0
    assert all(found[spot].mean() > 0.8 for spot in SPOTS) and found.sum() < 1.6 * np.sum(SPOTS)
    assert dipst_tf.detect(scan, examples="dabs.png").mask[SPOTS[1] | SPOTS[3]].mean() < 0.5
    assert "needs examples" in dipst("detect scan.png --guide infrared.png -o n.png")[2]


def test_detection_without_its_download_fails_and_says_how_to_supply_it(files, dipst, monkeypatch):
    monkeypatch.setenv("DIPST_DINOV2", "missing.safetensors")
    status, _, messages = dipst("restore painting.png --detect -o o.png")
    assert status == 2 and "Set DIPST_DINOV2" in messages and not Path("o.png").exists()
