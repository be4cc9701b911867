"""Exclusions, very deep losses and damage that spreads."""

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from hypothesis import given
from hypothesis import strategies as st

import dipst_tf
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import compute_gradient_magnitude
from dipst_tf.imaging.regions import find_regions
from dipst_tf.methods.dispatch import BoundMethod, inpaint_in_stages
from dipst_tf.methods.job import Job, inpaint_regions
from dipst_tf.methods.multiscale import find_hole_interiors


@pytest.mark.parametrize(
    "recipe",
    [
        {"steps": 2},
        {"scope": "frame", "widths": [8], "steps": 2},
        *({"method": name} for name in ("gan", "tv", "patch")),
    ],
    ids=str,
)
def test_excluded_paint_is_neither_filled_nor_drawn_on(recipe):
    painting, hole_mask, excluded_mask = (
        make_test_image(45, 67),
        make_hole_mask(45, 67),
        make_hole_mask(45, 67, np.s_[:, :25]),
    )
    chart = np.where(excluded_mask[..., None], np.uint8([0, 255, 0]), painting)
    plain, charted = (
        dipst_tf.restore(p, hole_mask, exclude=excluded_mask, overrides=recipe) for p in (painting, chart)
    )
    np.testing.assert_array_equal(plain.lost, hole_mask & ~excluded_mask)
    np.testing.assert_array_equal(charted.pixels, np.where(plain.lost[..., None], plain.pixels, chart))


def test_a_loss_with_only_excluded_paint_around_it_is_an_error():
    hole_mask = make_hole_mask(400, 400, np.s_[:5, :5])
    with pytest.raises(dipst_tf.InputError, match="no paint near"):
        dipst_tf.restore(
            make_test_image(400, 400),
            hole_mask,
            exclude=make_hole_mask(400, 400, np.s_[:300]) & ~hole_mask,
            method="patch",
        )


@given(st.integers(1, 1100), st.integers(1, 1100), st.integers(0, 2**32))
def test_any_damage_is_filled_once_through_bounded_windows(height, width, seed):
    rng, hole_mask = np.random.default_rng(seed), np.zeros((height + 20, width + 20), bool)
    for top, left, rows, columns in rng.integers([1, 1, 1, 1], [height + 9, width + 9, 700, 700], (3, 4)):
        hole_mask[top : top + rows, left : left + columns] = hole_mask[top] = True
    hole_mask[:12, :12] = False
    pixels, fractions = np.where(hole_mask, np.uint8(255), np.uint8(100))[..., None], []

    def inpaint_mean_colour(job):
        def fill(box):
            rgb, invalid_mask = job.masked_image.read_context(box)
            assert max(invalid_mask.shape) <= 416
            return np.full_like(rgb, rgb[~invalid_mask].mean(dtype=float))

        return inpaint_regions(job, find_regions(job.masked_image.hole_mask, 32), fill, 1)

    inpaint_in_stages(
        Job(MaskedImage(pixels, hole_mask), progress=fractions.append), BoundMethod(inpaint_mean_colour, 32, 400)
    )
    assert (pixels == 100).all() and not hole_mask.any()
    assert fractions[-1] == pytest.approx(1, abs=0.05)


def test_a_very_deep_loss_gets_detail_at_full_size_without_seeing_the_truth():
    truth, hole_mask = make_test_image(900, 900), make_hole_mask(900, 900, np.s_[250:650, 250:650])
    (core,) = find_hole_interiors(hole_mask)
    assert core.factor == 4 and hole_mask[core.box.slices][core.mask].all()
    first, second = (
        dipst_tf.restore(p, hole_mask, method="gan").pixels for p in (truth, truth * ~hole_mask[..., None])
    )
    np.testing.assert_array_equal(first, second)
    fill, paint = (abs(np.diff(p[300:600, 300:600].astype(int), 2, axis=1)).mean() for p in (first, truth))
    assert 0.5 < fill / paint < 1.5


def test_the_default_fills_a_very_deep_loss_and_tiles_without_a_seam():
    quick = {"steps": 1, "samples": 1, "patch_radii": [1]}
    truth, hole_mask = make_test_image(420, 420), make_hole_mask(420, 420, np.s_[70:350, 70:350])
    assert find_hole_interiors(hole_mask)
    fill = dipst_tf.restore(truth * ~hole_mask[..., None], hole_mask, overrides=quick).pixels
    assert (
        0.5
        < compute_gradient_magnitude(fill)[hole_mask].mean() / compute_gradient_magnitude(truth)[hole_mask].mean()
        < 1.5
    )

    ramp = np.linspace(40, 220, 1500).astype(np.uint8)[None, :, None].repeat(48, 0).repeat(3, 2)
    crack = make_hole_mask(48, 1500, np.s_[20:26])
    np.testing.assert_allclose(
        dipst_tf.restore(ramp * ~crack[..., None], crack, overrides=quick).pixels, ramp.astype(int), atol=3
    )
