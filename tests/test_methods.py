"""What holds for every method, and what is particular to each."""

import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from scipy.optimize import minimize

import dipst_tf
from dipst_tf.core.runtime import tf
from dipst_tf.evaluation.metrics import compute_scores
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.methods import deep_image_prior
from dipst_tf.methods.history import HistoryRecorder
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import compute_total_variation, minimize_objective
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.methods.style import compute_intact_grams, compute_style_grams, sample_style_image
from dipst_tf.methods.tv import minimize_total_variation
from dipst_tf.networks.vgg import compute_style_distance, load_vgg_features
from dipst_tf.networks.weights import find_generator

SMALL_PRIOR = {"widths": [8], "steps": 3}
RECIPES = {
    "synthesis": {},
    "dipst": {"overrides": {"steps": 4, "samples": 2}},
    "hybrid": {"method": "hybrid", "overrides": {"steps": 1, "samples": 2}},
    "paper": {"config": "dipst_paper.yaml", "overrides": SMALL_PRIOR},
    "dip": {"method": "dip", "overrides": SMALL_PRIOR},
    "gan": {"method": "gan"},
    "tv": {"method": "tv"},
    "patch": {"method": "patch"},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_only_lost_pixels_change_and_what_lay_under_them_does_not_matter(recipe):
    painting = make_test_image(45, 67)
    hole_mask = make_hole_mask(45, 67, np.s_[:9, :12], np.s_[20:30, 30:44], np.s_[40:, 60:], np.s_[:, 50])
    scribbled = np.where(hole_mask[..., None], np.uint8([255, 0, 255]), painting)
    first, second = (
        dipst_tf.restore(p, hole_mask, seed=5, **RECIPES[recipe]).pixels for p in (painting, scribbled)
    )
    np.testing.assert_array_equal(first[~hole_mask], painting[~hole_mask])
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(painting, make_test_image(45, 67))


@pytest.mark.parametrize("recipe", ["synthesis", "dipst", "dip", "patch"])
def test_another_seed_gives_another_fill(recipe):
    first, second = (
        dipst_tf.restore(make_test_image(45, 67), make_hole_mask(45, 67), seed=n, **RECIPES[recipe])
        for n in (1, 2)
    )
    assert (first.pixels != second.pixels).any()


@pytest.mark.parametrize("recipe", ["synthesis", "dipst", "tv", "patch"])
@pytest.mark.parametrize("shape", [(1, 30), (2, 2), (12, 200), (257, 1031)])
def test_a_plain_painting_of_any_size_gets_its_own_colour(recipe, shape):
    width = shape[1]
    painting = np.full((*shape, 3), (200, 120, 40), np.uint8)
    hole_mask = make_hole_mask(*shape, np.s_[:12, : width // 2 + 2 * (width > 2)], np.s_[-1, -1])
    result = dipst_tf.restore(painting * ~hole_mask[..., None], hole_mask, **RECIPES[recipe]).pixels
    np.testing.assert_allclose(result, painting.astype(int), atol=2)


def test_the_shipped_weights_are_small_and_beat_a_blur_without_being_one():
    truth, hole_mask = (
        make_test_image(128, 128, top=40, left=300),
        make_hole_mask(128, 128, np.s_[20:44, 20:50], np.s_[70:100, 60:90]),
    )
    gan, tv = (
        compute_scores(to_rgb(dipst_tf.restore(truth, hole_mask, method=m).pixels), to_rgb(truth), hole_mask)
        for m in ("gan", "tv")
    )
    assert gan["lpips"] < tv["lpips"] and gan["detail"] > 1.5 * tv["detail"]
    assert find_generator(None).stat().st_size <= 10e6


def test_the_optimiser_improves_on_its_first_fill():
    truth = make_test_image(128, 128, top=40, left=300)
    hole_mask = make_hole_mask(128, 128, np.s_[20:44, 20:50], np.s_[70:100, 60:90], np.s_[10:118, 104:110])
    first, final = (
        compute_scores(
            to_rgb(dipst_tf.restore(truth, hole_mask, overrides=overrides).pixels), to_rgb(truth), hole_mask
        )
        for overrides in ({}, {"method": "dipst"})
    )
    assert final["lpips"] < first["lpips"]


@pytest.mark.parametrize(
    "overrides", [{"steps": 5, "samples": 3}, {"scope": "frame", "widths": [8], "steps": 25, "style_weight": 1}]
)
def test_a_style_image_pulls_the_fill_towards_itself(overrides):
    painting, hole_mask = make_test_image(80, 80, top=10, left=400), make_hole_mask(80, 80, np.s_[16:64, 16:64])
    stripes = np.tile(np.repeat(np.uint8([[20, 40, 200], [240, 240, 250]]), 4, axis=0), (21, 9, 1))
    vgg = load_vgg_features("float32")
    plain, styled = (
        dipst_tf.restore(painting, hole_mask, style=style, overrides=overrides).pixels[16:64, 16:64]
        for style in (None, stripes)
    )
    far, near = (
        compute_style_distance(*(compute_style_grams(vgg, to_rgb(p)) for p in (f, stripes)))
        for f in (plain, styled)
    )
    assert near < far
    assert abs(styled.astype(int) - plain).mean() > 5


def test_the_papers_objective_is_its_three_terms_at_any_size():
    painting, hole_mask, style = (
        make_test_image(128, 1024),
        make_hole_mask(128, 1024),
        to_rgb(make_test_image(64, 64, top=0)),
    )
    settings = load_settings(config="dipst_paper.yaml", overrides=SMALL_PRIOR | {"precision": "float32"})
    vgg = load_vgg_features("float32")
    terms, drawn = deep_image_prior.build_step(Job(MaskedImage(painting, hole_mask), style), settings, vgg)()

    def compute_grams(rgb):
        rows = (np.array(feature, float).reshape(-1, feature.shape[-1]) for feature in vgg.extract_features(rgb))
        return [item.T @ item / len(item) for item in rows]

    levels = 255 * np.array(drawn[0], float)
    fidelity = np.square(levels - painting)[~hole_mask].mean()
    tv = np.hypot(*(np.diff(levels, axis=axis, append=levels.take([-1], axis)) for axis in (0, 1))).mean()
    distance = sum(
        np.square(first - other).mean()
        for first, other in zip(compute_grams(drawn[0].numpy()), compute_grams(style), strict=True)
    )
    expected = {"fidelity": fidelity, "tv": tv, "style": 0.01 * 500 * distance}
    expected["total"] = sum(expected.values())
    assert {name: float(value) for name, value in terms.items()} == pytest.approx(expected, rel=0.002)


def test_the_default_beats_patchmatch_and_the_hybrid_is_another_fill():
    truth = make_test_image(160, 160, top=40, left=300)
    hole_mask = make_hole_mask(
        160, 160, np.s_[20:44, 20:50], np.s_[70:100, 60:90], np.s_[10:150, 124:130], np.s_[130:134, 9:99]
    )
    default, hybrid, patch = (
        to_rgb(dipst_tf.restore(truth, hole_mask, method=m).pixels) for m in (None, "hybrid", "patch")
    )
    actual, reference = (compute_scores(item, to_rgb(truth), hole_mask) for item in (default, patch))
    assert actual["lpips"] < reference["lpips"] and actual["psnr"] > reference["psnr"]
    assert abs(hybrid - default)[hole_mask].mean() > 1 / 255


@pytest.mark.parametrize("side", [16, 64, 100])
def test_one_intact_pixel_of_flat_grey_gives_grey(side):
    hole_mask = ~make_hole_mask(side, side, np.s_[side // 2, side // 2])
    np.testing.assert_allclose(
        dipst_tf.restore(np.full((side, side, 3), 128, np.uint8), hole_mask).pixels, 128, atol=1
    )


def test_the_painting_as_its_own_style_does_not_leak_its_damage():
    painting, hole_mask = make_test_image(45, 67), make_hole_mask(45, 67)
    results = [dipst_tf.restore(painting, hole_mask, style=s, **RECIPES["dipst"]).pixels for s in (None, painting)]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("shape", [(1, 1), (30, 3000), (2000, 1500)])
def test_a_style_image_of_any_size_becomes_a_modest_sample(shape):
    sample = sample_style_image(np.full((*shape, 3), 0.25, np.float32), painting_area=1200 * 1200)
    assert all(64 <= size <= 768 for size in sample.shape[:2])
    np.testing.assert_allclose(sample, 0.25, atol=1e-6)


def test_the_outline_of_a_loss_is_not_taken_for_style():
    painting, hole_mask, vgg = make_test_image(96, 96), make_hole_mask(96, 96), load_vgg_features("float32")
    truth, blanked = (compute_style_grams(vgg, to_rgb(p)) for p in (painting, painting * ~hole_mask[..., None]))
    targets = compute_intact_grams(vgg, MaskedImage(painting, hole_mask), seed=0)
    assert compute_style_distance(targets, truth) < compute_style_distance(blanked, truth) / 2


@pytest.mark.parametrize("recipe", [{"steps": 2, "thin_depth": 0}, {"method": "gan"}], ids=str)
def test_bfloat16_gives_nearly_the_float32_fill(recipe):
    painting, hole_mask = make_test_image(24, 24) / 255, make_hole_mask(24, 24)
    low, high = (
        dipst_tf.restore(painting, hole_mask, overrides=recipe | {"precision": precision})
        for precision in ("bfloat16", "float32")
    )
    assert (low.record.treatment.fills[-1].precision, high.record.treatment.fills[-1].precision) == (
        "bfloat16",
        "float32",
    )
    assert 0 < abs(low.pixels - high.pixels)[hole_mask].mean() < 3 / 255


@pytest.mark.parametrize("overrides", [{"learning_rate": 1}, {"tv_weight": 1e38}])
def test_a_diverged_run_is_an_error(overrides):
    with pytest.raises(dipst_tf.DivergedError, match="learning_rate"):
        dipst_tf.restore(make_test_image(45, 67), make_hole_mask(45, 67), overrides=overrides | {"thin_depth": 0})


def test_the_descent_returns_its_best_image():
    losses = [90.0, 20.0, 10.0, 30.0]
    results = [({"total": loss}, tf.fill((1, 2, 2, 3), step / 4)) for step, loss in enumerate(losses)]
    assert (minimize_objective(results.__getitem__, 3, lambda done_count: None, HistoryRecorder()) == 2 / 4).all()


def test_total_variation_is_isotropic():
    image = np.float32([[0, 3], [4, 3]]).reshape(1, 2, 2, 1) / 255
    np.testing.assert_allclose(compute_total_variation(image)[0, ..., 0], [[5, 0], [1, 0]], atol=0.03)


@pytest.mark.parametrize("shape", [(1, 1, 5, 3), (1, 5, 1, 3), (1, 4, 6, 3)])
def test_total_variation_keeps_channels_apart_at_any_size(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    steps = (np.diff(image, axis=axis, append=image.take([-1], axis)) for axis in (1, 2))
    np.testing.assert_allclose(compute_total_variation(image), 255 * np.hypot(*steps), atol=0.03)


def test_chambolle_pock_reaches_the_minimum_that_a_general_solver_finds():
    image, hole_mask = (
        np.random.default_rng(0).random((7, 7, 1), np.float32),
        make_hole_mask(7, 7, np.s_[2:5, 2:5]),
    )

    def compute_variation(values):
        candidate = image[..., 0].astype(float)
        candidate[hole_mask] = values
        down, across = np.diff(candidate, axis=0)[:, :-1], np.diff(candidate, axis=1)[:-1]
        return np.sqrt(down**2 + across**2 + 1e-12).sum()

    found = minimize_total_variation(image, hole_mask, step_count=1000)[hole_mask][:, 0]
    assert compute_variation(found) == pytest.approx(minimize(compute_variation, np.full(9, 0.5)).fun, abs=2e-3)
