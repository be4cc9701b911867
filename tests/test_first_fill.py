"""The parts of synthesis: initial estimates, prediction, texture and samples."""

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from hypothesis import given
from hypothesis import strategies as st

import dipst_tf
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.filters import blur, inpaint_harmonic
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import compute_gradient_magnitude
from dipst_tf.methods.job import Job
from dipst_tf.methods.patchmatch import match_patches
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.methods.synthesis.ensemble import GeneratorEnsemble
from dipst_tf.methods.synthesis.exemplars import inpaint_by_exemplars
from dipst_tf.methods.synthesis.kriging import Kriging, _WindowBatch
from dipst_tf.methods.synthesis.sampling import sample_fills
from dipst_tf.methods.synthesis.texture import COARSE, FINE, TextureSynthesizer

DEEP = make_hole_mask(150, 260, np.s_[40:110, 40:110])


def draw_samples(pixels, hole_mask, count=1, generator=None):
    job = Job(MaskedImage(pixels, hole_mask))
    rng = np.random.default_rng(0)
    return sample_fills(job, job.masked_image.frame, hole_mask, load_settings(), rng, count, generator)


def create_synthesizer(image, hole_mask):
    return TextureSynthesizer(image, hole_mask, np.random.default_rng(0), map, 15_000)


def test_exemplars_keep_a_bold_edge_sharp_across_a_wide_loss():
    rows, columns = np.mgrid[:150, :260]
    truth = np.uint8(np.where((rows > 60 + columns / 4)[..., None], [220, 190, 120], [40, 50, 70]))
    default, draft = (
        abs(dipst_tf.restore(truth, DEEP, config=config).pixels.astype(int) - truth)[DEEP].mean()
        for config in (None, "dipst_draft")
    )
    assert default < 10 and default < 0.7 * draft


@pytest.mark.parametrize("radius", [1, 2, 15])
def test_exemplars_of_any_size_change_only_the_holes(radius):
    rgb = inpaint_harmonic(to_rgb(make_test_image(150, 260)), DEEP)
    fill = inpaint_by_exemplars(rgb, DEEP, DEEP, radius, np.random.default_rng(0))
    np.testing.assert_array_equal(fill[~DEEP], rgb[~DEEP])
    assert rgb.min() - 1e-4 <= fill.min() and fill.max() <= rgb.max() + 1e-4 and (fill != rgb).any()


def test_the_ensemble_keeps_what_a_generators_mirrored_fills_share_and_cancels_its_bias():
    painting = to_rgb(make_test_image(150, 260))
    leaning = np.linspace(-0.2, 0.2, 260, dtype=np.float32)[:, None]
    advice = GeneratorEnsemble(lambda rgb, _: rgb + leaning, painting, DEEP)
    np.testing.assert_allclose(advice.compute_correction(painting), 0, atol=1e-6)
    np.testing.assert_allclose(advice.compute_correction(painting - 0.1), 0.055, atol=1e-6)


def test_a_perfect_ensemble_brings_the_samples_nearer_the_truth_and_leaves_intact_paint_alone():
    truth = to_rgb(pixels := make_test_image(150, 260))
    unadvised = draw_samples(pixels, DEEP, 2).samples
    flips = iter([(), (0, 1)])
    advised = draw_samples(pixels, DEEP, 2, lambda *_: np.flip(truth, next(flips))).samples
    before, after = (np.square(samples[0] - pixels.astype(float)).mean() for samples in (unadvised, advised))
    assert after < before / 2
    assert (advised[:, ~DEEP] == pixels[~DEEP]).all()


def test_kriging_is_the_gaussian_prediction_that_a_direct_solver_gives():
    # A plain pilot has a white spectrum, so the energy is the sum of (taper * (x - mean)) ** 2.
    image = np.random.default_rng(0).random((32, 32), np.float32)
    unknown_mask, taper = make_hole_mask(32, 32), np.sin(np.pi * (np.arange(32) + 0.5) / 32)
    weights = np.outer(taper, taper).ravel() ** 2
    precision, hole_mask = np.diag(weights) - np.outer(weights, weights) / weights.sum(), unknown_mask.ravel()
    direct = np.linalg.solve(
        precision[hole_mask][:, hole_mask], -precision[hole_mask][:, ~hole_mask] @ image[~unknown_mask]
    )
    kriging = Kriging(unknown_mask, {32: unknown_mask})
    predicted = kriging.predict(image, kriging.estimate_spectra(0 * image), 900)
    np.testing.assert_allclose(predicted[unknown_mask], direct, atol=1e-3)
    np.testing.assert_array_equal(predicted[~unknown_mask], image[~unknown_mask])


def test_slanted_folds_run_on_across_a_gap_that_a_harmonic_fill_flattens():
    rows, columns = np.mgrid[:96, :96]
    folds = np.float32(0.5 + 0.3 * np.sin(0.5 * rows + 0.3 * columns))
    unknown_mask = make_hole_mask(96, 96, np.s_[30:66, 42:54])
    membrane, kriging = (
        inpaint_harmonic(folds[..., None], unknown_mask)[..., 0],
        Kriging(unknown_mask, {32: unknown_mask}),
    )
    predicted = kriging.predict(membrane, kriging.estimate_spectra(1 - folds), 16)  # a pilot with the wrong phase
    assert abs(predicted - folds)[unknown_mask].mean() < abs(membrane - folds)[unknown_mask].mean() / 10


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 0.95), st.integers(0, 99))
def test_a_harmonic_fill_keeps_the_known_values_and_stays_within_them(height, width, share, seed):
    rng = np.random.default_rng(seed)
    image, unknown_mask = rng.random((height, width, 2), np.float32), rng.random((height, width)) < share
    unknown_mask[0, 0], image[unknown_mask] = False, 9
    image[0, 0] = 0.5
    spread = inpaint_harmonic(image, unknown_mask)
    np.testing.assert_array_equal(spread[~unknown_mask], image[~unknown_mask])
    assert image[~unknown_mask].min() - 1e-5 <= spread.min() and spread.max() <= image[~unknown_mask].max() + 1e-5


@pytest.mark.parametrize("scale", [FINE, COARSE])
def test_texture_has_the_contrast_of_the_paint_of_its_own_colour(scale):
    seed_mask = np.arange(320)[None, :, None] < 160
    grain = np.random.default_rng(0).normal(0, 0.06, (160, 320, 1))
    paint = np.float32(np.where(seed_mask, np.add([0.7, 0.3, 0.2], grain), [0.2, 0.3, 0.7]))
    hole_mask = make_hole_mask(160, 320, np.s_[60:100, 50:90], np.s_[60:100, 230:270])
    flat = inpaint_harmonic(paint, hole_mask)
    first, second = create_synthesizer(flat, hole_mask).synthesize(flat, hole_mask, scale, 2)
    assert first[hole_mask & seed_mask[..., 0]].std() == pytest.approx(0.06, rel=0.15)
    assert first[hole_mask & ~seed_mask[..., 0]].std() < 0.005
    assert abs(first - second)[hole_mask & seed_mask[..., 0]].mean() > 0.03


def test_a_small_smooth_form_does_not_take_the_texture_of_the_paint_around_it():
    # No patch fits in what is left of the cheek, so every source is partly hedge.
    cheek, hole_mask = (
        make_hole_mask(160, 160, np.s_[58:102, 58:102]),
        make_hole_mask(160, 160, np.s_[68:92, 68:130]),
    )
    hedge = np.add([0.4, 0.5, 0.3], np.random.default_rng(0).normal(0, 0.06, (160, 160, 1)))
    flat = inpaint_harmonic(np.float32(np.where(cheek[..., None], [0.6, 0.5, 0.45], hedge)), hole_mask)
    strokes = create_synthesizer(flat, hole_mask).synthesize(flat, hole_mask, FINE, 1)[0]
    grain = abs(np.diff(strokes, axis=0))
    assert grain[72:88, 72:92].mean() < grain[72:88, 112:128].mean() / 4


def test_samples_beat_patchmatch_in_error_and_leave_no_seam():
    truth, hole_mask = (
        make_test_image(128, 128, top=40, left=300),
        make_hole_mask(128, 128, np.s_[20:108, 30:40], np.s_[60:90, 70:100]),
    )
    prediction, samples = draw_samples(truth, hole_mask)
    masked_image, truth = MaskedImage(truth, hole_mask), to_rgb(truth)
    copied = match_patches(masked_image, masked_image.frame, 3, 0)
    assert np.square(prediction - truth).mean() < np.square(copied - truth).mean()
    edge = abs(blur(np.float32(hole_mask[..., None]), 0.7)[..., 0] - 0.5) < 0.3
    for sample in samples:
        pasted = np.where(hole_mask[..., None], to_rgb(sample), truth)
        assert (
            0.7
            < compute_gradient_magnitude(pasted)[edge].mean() / compute_gradient_magnitude(truth)[edge].mean()
            < 1.15
        )


def test_the_windows_transform_is_a_tapered_fft():
    plane, taper = np.random.default_rng(0).random((32, 32), np.float32), np.sin(np.pi * np.arange(0.5, 32) / 32)
    weights = np.outer(taper, taper)
    spectrum = np.fft.rfft2(weights * (plane - np.average(plane, weights=weights**2)), norm="ortho")
    np.testing.assert_allclose(
        _WindowBatch(np.zeros((1, 2), int), 32, 2).transform(plane)[:, 0], spectrum, atol=1e-5
    )


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("method", [None, "hybrid", "dipst"])
def test_only_dipst_optimises_and_it_always_does(method, width):
    hole_mask = make_hole_mask(64, 64, np.s_[10:54, 10 : 10 + width])
    result = dipst_tf.restore(make_test_image(64, 64), hole_mask, method=method)
    terms = [set(optimization.losses) for optimization in result.history]
    assert terms == [{"fidelity", "tv", "feature", "style", "total"}] * (method == "dipst")
    assert ("weights" in result.record.treatment.fills[-1].inputs) == (method == "dipst")
    assert result.record.treatment.fills[-1].method == (method or "synthesis")
