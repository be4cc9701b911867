"""Retouching that reads as whole from afar and as a repair from near."""

import functools

import numpy as np
import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.color import rgb2lab

import dipst_tf
from dipst_tf.treatment import manners

SCAN = make_test_image(160, 200)
HOLE_MASK = make_hole_mask(160, 200, np.s_[20:140, 20:110], np.s_[30:60, 150:180])
KINDS = "tratteggio", "dots", "neutral", "lighter"


@functools.cache
def restore_with_retouching(kind, dpi=None):
    return dipst_tf.restore(SCAN, HOLE_MASK, config="dipst_draft", retouch=kind, dpi=dpi).pixels


@pytest.mark.parametrize("kind", KINDS[:2])
def test_marks_show_from_near_and_mix_to_the_fill_from_afar(kind):
    near, far = (
        np.linalg.norm(
            np.subtract(
                *(
                    rgb2lab(gaussian_filter(restore_with_retouching(item) / 255, width, axes=(0, 1)))
                    for item in (kind, None)
                )
            ),
            axis=-1,
        )[HOLE_MASK].mean()
        for width in (0, 4)
    )
    assert near > 4 and far < 1.5


def test_strokes_are_upright_and_their_size_is_in_millimetres():
    def measure_colour_steps(dpi, axis):
        marks = restore_with_retouching("tratteggio", dpi)[30:130, 30:100] - restore_with_retouching(None)[
            30:130, 30:100
        ].astype(float)
        hues = marks[..., 0] - marks[..., 2]
        return abs(np.diff(hues, axis=axis)).mean() / hues.std()

    assert measure_colour_steps(300, 1) > 2 * measure_colour_steps(300, 0)
    assert measure_colour_steps(300, 1) > 1.4 * measure_colour_steps(600, 1)


def test_neutral_is_muted_but_not_flat_and_lighter_is_lighter_and_cooler():
    neutral, imitative = (restore_with_retouching(kind)[HOLE_MASK] for kind in ("neutral", None))
    assert (
        len(np.unique(neutral, axis=0)) > 20
        and rgb2lab(neutral)[:, 1:].std(0).max() < rgb2lab(imitative)[:, 1:].std(0).max()
    )
    lightness, _, yellowness = (
        rgb2lab(restore_with_retouching("lighter")) - rgb2lab(restore_with_retouching(None))
    )[HOLE_MASK].mean(axis=0)
    assert 2 < lightness < 8 and yellowness < -1


def test_tiles_leave_no_seam(monkeypatch):
    whole = restore_with_retouching("tratteggio")
    monkeypatch.setattr(manners, "_TILE_SIZE", 48)
    assert abs(restore_with_retouching.__wrapped__("tratteggio") - whole.astype(int)).max() <= 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("mode", "photometric"), [("L", "minisblack"), ("CMYK", "separated")])
def test_deep_grey_and_cmyk_scans_are_retouched_inside_the_mask_alone(files, kind, mode, photometric):
    scan = np.array(Image.fromarray(SCAN).convert(mode)) * np.uint16(257)
    tifffile.imwrite("scan.tif", scan, photometric=photometric)
    plain, result = (
        dipst_tf.restore("scan.tif", HOLE_MASK, config="dipst_draft", retouch=item) for item in (None, kind)
    )
    np.testing.assert_array_equal(result.pixels[~HOLE_MASK], scan[~HOLE_MASK], strict=True)
    assert 200 < abs(result.pixels - plain.pixels.astype(int))[HOLE_MASK].mean() < 12_000
    result.save("out.tif", report=True)
