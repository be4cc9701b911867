import numpy as np
import scipy
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter, minimum_filter

from dipst_tf.imaging.filters import compute_distance_to
from dipst_tf.imaging.regions import Box, find_contexts, find_regions
from dipst_tf.methods.dipst.atlas import extract_crops, get_max_atlas_size, pack_crops
from dipst_tf.methods.synthesis.sampling import FillSamples


@st.composite
def draw_masks(draw):
    hole_mask = np.zeros((draw(st.integers(1, 700)), draw(st.integers(1, 1100))), bool)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    for _ in range(draw(st.integers(1, 25))):
        (top, left), (height, width) = rng.integers(hole_mask.shape), rng.choice([1, 3, 9, 20, 40, 900], 2)
        hole_mask[top : top + height, left : left + min(width, 9000 // height)] = True
    return hole_mask


def count_coverage(shape, boxes):
    count = np.zeros(shape, int)
    for box in boxes:
        count[box.slices] += 1
    return count


@given(draw_masks(), st.integers(1, 70))
def test_regions_are_disjoint_and_hold_each_loss_with_its_margin(lost, margin):
    count = count_coverage(lost.shape, find_regions(lost, margin))
    assert count.max() == 1
    assert count[maximum_filter(lost, 2 * margin + 1)].all()


@given(draw_masks(), st.integers(32, 160))
def test_contexts_are_disjoint_and_only_thin_losses_get_less_than_the_whole(lost, context):
    count = count_coverage(lost.shape, find_contexts(lost, lost, context))
    assert count.max() == 1
    assert count[maximum_filter(lost, 2 * (context // 4) + 1)].all()
    assert count[maximum_filter(minimum_filter(lost, 23, mode="constant"), 23 + 2 * context)].all()


def test_a_speck_gets_a_quarter_of_the_context_unless_excluded_paint_surrounds_it():
    hole_mask = np.zeros((600, 600), bool)
    hole_mask[296:304, 296:304] = True
    assert find_contexts(hole_mask, hole_mask, 128) == [Box(264, 264, 336, 336)]
    assert find_contexts(hole_mask, maximum_filter(hole_mask, 101), 128) == [Box(168, 168, 432, 432)]


@given(draw_masks())
def test_each_lost_pixel_is_filled_once_from_its_own_crop_in_an_atlas(lost):
    image = np.random.default_rng(0).integers(256, size=(1, *lost.shape, 3), dtype=np.uint8)
    cuttings = list(extract_crops(Box(0, 0, *lost.shape), lost, lost, FillSamples(image[0], image), margin=32))
    assert (count_coverage(lost.shape, [cutting.hole_box for cutting in cuttings])[lost] == 1).all()
    for cutting in cuttings:
        own = cutting.samples.samples[0][cutting.hole_box.relative_to(cutting.box).slices]
        np.testing.assert_array_equal(own, image[0][cutting.hole_box.slices])
    sheets, size = list(pack_crops(cuttings, margin=32)), get_max_atlas_size(32)
    assert sum(map(len, sheets)) == len(cuttings)
    for placed in sheets:
        assert np.count_nonzero(count_coverage((size, size), placed)) == sum(position.area for position in placed)


def test_distant_specks_share_one_atlas():
    hole_mask = np.zeros((2000, 2000), bool)
    hole_mask[100::400, 100::400] = True
    blank = np.zeros((1, 2000, 2000, 3), np.uint8)
    cuttings = list(
        extract_crops(Box(0, 0, 2000, 2000), hole_mask, hole_mask, FillSamples(blank[0], blank), margin=32)
    )
    assert [len(placed) for placed in pack_crops(cuttings, margin=32)] == [25]


def test_distances_are_exact_so_that_a_fill_is_repeatable():
    mask = np.random.default_rng(0).random((60, 70)) < 0.003
    expected = np.float32(scipy.ndimage.distance_transform_edt(~mask))
    for distances in [compute_distance_to(mask) for _ in range(20)]:  # each at another address
        np.testing.assert_array_equal(distances, expected)
