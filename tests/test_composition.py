"""Steps that meet: each must give the right pixels, and the report must say what happened."""

import contextlib
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import make_hole_mask, make_test_image
from PIL import Image
from project_client import GatedWorker, read_result, read_state, send_action
from test_craquelure import PAINT
from test_craquelure import SCAN as CRACKED_SCAN
from test_project_faults import create_project, draw_stroke, extract_archive

import dipst_tf
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.metadata import is_reconstruction
from dipst_tf.masks.labels import CRACKS, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.networks.weights import DETECTOR, DETECTOR_HEAD, DINOV2
from dipst_tf.projects import marking, views
from dipst_tf.projects.repository import ProjectRepository

SHAPE = 160, 200
TRUTH = make_test_image(*SHAPE)
LOSS = make_hole_mask(*SHAPE, np.s_[50:110, 50:110])
SPECK = make_hole_mask(*SHAPE, np.s_[20:30, 160:170])
LEFT = make_hole_mask(*SHAPE, np.s_[:, :74])
PATCH = make_hole_mask(*SHAPE, np.s_[70:90, 70:90])
SCAN = np.where((LOSS | SPECK)[..., None], np.uint8(250), TRUTH)


@pytest.fixture
def restore(files):
    """Restores scan.png, or the result before, by total variation, and saves the result with its report."""
    Image.fromarray(SCAN).save("scan.png")

    def restore_next(mask=None, *, title=None, **options):
        count = len(list(Path().glob("result*.json")))
        method = {} if mask is None or {"guide", "sketch"} & options.keys() else {"method": "tv"}
        result = dipst_tf.restore(f"result{count}.png" if count else "scan.png", mask, **method | options)
        result.save(f"result{count + 1}.png", report=True, title=title)
        shutil.copy(f"result{count + 1}.png.html", "last.html")
        return result

    return restore_next


@pytest.fixture
def repository(files):
    with contextlib.closing(ProjectRepository(files / "projects")) as repository:
        repository.worker = GatedWorker()
        yield repository


@pytest.fixture
def project(repository):
    """With a lacuna and a speck marked."""
    project = create_project(repository, SCAN)
    project.edit_layer("marks", project.frame, (LOSS | SPECK) * np.uint8(LOSSES))
    return project


def read_report():
    return Path("last.html").read_text()


@pytest.mark.parametrize("retouch", [None, "tratteggio", "neutral"])
@pytest.mark.parametrize("selection", [{"within": LEFT}, {"classes": [1]}])
def test_marked_damage_that_is_not_treated_is_never_read(selection, retouch):
    classes = np.uint8(LOSS * (2 - LEFT))
    gesso, soot = (
        dipst_tf.restore(np.where(LOSS[..., None], np.uint8(tone), TRUTH), classes, retouch=retouch, **selection)
        for tone in (250, 5)
    )
    np.testing.assert_array_equal(gesso.lost, LOSS & LEFT)
    np.testing.assert_array_equal(gesso.fills, soot.fills)


def test_a_region_in_the_studio_does_not_let_the_rest_of_a_loss_bleed_in(project):
    project.edit_layer("region", project.frame, LEFT)
    send_action(project, "restore")
    expected = dipst_tf.restore(TRUTH, LOSS | SPECK, within=LEFT, method="tv")
    np.testing.assert_array_equal(read_result(project)[expected.lost], expected.fills[0])


def test_dots_are_not_taken_for_craquelure(restore):
    Image.fromarray(np.uint8(PAINT[:160])).save("scan.png")
    dotted = restore(make_hole_mask(160, 192, np.s_[30:130, 36:156]), retouch="dots")
    np.testing.assert_array_equal(restore(craquelure=0.7).pixels, dotted.pixels)


@pytest.mark.parametrize("manner", ["neutral", "leave"])
def test_detection_finds_new_damage_and_leaves_a_lacuna_as_it_is(manner, restore):
    first = restore(LOSS, lacunae=manner)
    second = restore(detect=True, method="tv")
    assert second.lost[SPECK].mean() > 0.5 and not second.lost[LOSS].any()
    np.testing.assert_array_equal(second.pixels[LOSS], first.pixels[LOSS])
    digests = {digest.sha256 for digest in second.record.treatment.fills[-1].inputs.values()}
    assert digests == {weights.sha256 for weights in (DETECTOR, DETECTOR_HEAD, DINOV2)}


def test_a_result_that_equals_its_scan_still_stands_for_its_treatment(restore):
    np.testing.assert_array_equal(restore(LOSS, lacunae="leave", title="T").pixels, SCAN)
    assert (
        not is_reconstruction(read_image("result1.png", "result").metadata) and "changes no pixel" in read_report()
    )
    beside = make_hole_mask(*SHAPE, np.s_[70:80, 110:120])
    second = restore(beside)
    assert second.record.treatment.report.text == {"title": "T"}
    assert abs(second.pixels[beside].mean() - TRUTH[beside].mean()) < 30


def test_a_lacuna_can_be_left_after_it_was_filled_and_be_toned_after_it_was_left(restore):
    imitative = restore(LOSS | SPECK).pixels
    left = restore(lacunae="leave", retouch="dots").pixels
    assert (left[LOSS] == 250).all() and (left != imitative)[SPECK].any()
    assert "left as they are" in read_report() and " 100 pixels (0.31%) were filled" in read_report()
    toned = restore(lacunae="neutral", tone="tan").pixels
    assert toned[LOSS].mean(axis=0) == pytest.approx([210, 180, 140], abs=3) and "left as" not in read_report()
    np.testing.assert_array_equal(restore(lacunae="imitate", retouch="none").pixels, imitative)


@pytest.mark.parametrize(("width", "label", "grow"), [(7, LOSSES, 0), (7, LOSSES, 2), (14, CRACKS, 0)])
@pytest.mark.parametrize("end", [(199, 80), (190, 155)])
def test_a_crack_that_joins_a_lacuna_stays_a_crack(width, label, grow, end, restore):
    crack = cv2.line(np.zeros(SHAPE, np.uint8), (105, 80), end, 1, width) > 0
    Path("marks.png").write_bytes(encode_mask_png(LabelMap(np.uint8(np.where(LOSS, LOSSES, crack * label)))))
    shown_mask = restore("marks.png", lacunae="leave", lacuna_size=40, grow=grow).filled
    assert not shown_mask[LOSS].any() and shown_mask[:, 128:][crack[:, 128:]].all()


@pytest.mark.parametrize("manner", [{"lacunae": "neutral"}, {"lacunae": "leave"}, {"lacunae": "abstract"}])
def test_a_patch_on_a_lacuna_takes_its_manner(manner, restore):
    np.testing.assert_array_equal(restore(LOSS, **manner).pixels, restore(PATCH, method="patch").pixels)


@pytest.mark.parametrize("manner", [{"strength": 0.5}, {"retouch": "tratteggio"}, {"retouch": "lighter"}])
def test_a_patch_takes_the_manner_around_it_and_changes_no_other_pixel(manner, restore):
    first, patched = restore(LOSS, **manner).pixels, restore(PATCH, method="patch").pixels
    np.testing.assert_array_equal(patched[~PATCH], first[~PATCH])
    imitative = restore(strength=1, retouch="none").pixels.astype(int)
    in_patch, around = (abs(patched - imitative)[mask].mean() for mask in (PATCH, LOSS & ~PATCH))
    assert in_patch == pytest.approx(around, rel=0.35)


def test_a_second_patch_elsewhere_keeps_the_first_and_one_in_the_same_place_replaces_it(project):
    send_action(project, "restore")
    project.set_option("patch_recipe", "patch")
    draw_stroke(project, "patch", (80, 80))
    first = send_action(project, "patch") and read_result(project)
    send_action(project, "clear", layer="patch")
    draw_stroke(project, "patch", (165, 25))
    send_action(project, "patch")
    state = send_action(project, "patch")
    assert [item.get("parent") for item in state["results"]] == [None, 1, 2, 2]
    np.testing.assert_array_equal(read_result(project)[~SPECK], first[~SPECK])


@pytest.mark.parametrize("action", ["patch", "fade"])
def test_the_retouching_controls_show_and_change_the_result_on_screen(action, project):
    send_action(project, "restore")
    project.set_option("stroke_width", "4")
    send_action(project, "retouch", value="tratteggio")
    draw_stroke(project, "patch", (80, 80), width=10)
    send_action(project, action, amount=0.5)
    project.set_option("stroke_width", "2")
    send_action(project, "retouch", value="dots")
    assert send_action(project, "show", result=3)["choices"]["stroke_width"] == "4"
    state = send_action(project, "retouch", value=None)
    assert "retouch" not in state["results"][-1]["shown"] and state["selected"] == 5
    expected = dipst_tf.restore(SCAN, LOSS | SPECK, method="tv", craquelure=0.5 * (action == "fade")).pixels
    np.testing.assert_array_equal(read_result(project)[~PATCH], expected[~PATCH])


@pytest.mark.parametrize(
    "options",
    [
        {"retouch": "neutral", "tone": "navy"},
        {"retouch": "dots", "stroke_width": 5},
        {"retouch": "dots", "dpi": 2000},
    ],
)
def test_neutral_lacunae_stay_under_any_retouching(options, restore):
    first = restore(LOSS | SPECK, lacunae="neutral", tone="tan", lacuna_size="3mm", dpi=254).pixels
    second = restore(**options).pixels
    np.testing.assert_array_equal(second[LOSS], first[LOSS])
    assert (second != first)[SPECK].any()


def test_a_fade_replaces_the_last_and_outlives_a_restoration(repository):
    project = create_project(repository, CRACKED_SCAN)
    for amount in (0.7, 0.3):
        send_action(project, "fade", amount=amount)
    np.testing.assert_array_equal(read_result(project), dipst_tf.restore(CRACKED_SCAN, craquelure=0.3).pixels)
    draw_stroke(project, "loss", (40, 40))
    assert "craquelure faded by 30%" in send_action(project, "restore")["results"][-1]["label"]
    expected = dipst_tf.restore(CRACKED_SCAN, project.layers["marks"].values > 0, method="tv", craquelure=0.3)
    np.testing.assert_array_equal(read_result(project), expected.pixels)


def test_the_preview_of_a_fade_is_the_file(repository):
    project = create_project(repository, CRACKED_SCAN)
    draw_stroke(project, "loss", (60, 60), width=40)
    send_action(project, "restore")
    send_action(project, "retouch", value="dots")
    draw_stroke(project, "exclude", (150, 150), width=50)
    preview = views.render_faded_tile(project, 2, 0.5, 0, 0)
    send_action(project, "fade", amount=0.5)
    np.testing.assert_array_equal(preview, read_result(project))
    assert (preview != read_result(project, 2)).any()


def draw_contour():
    sketch = np.zeros((*SHAPE, 4), np.uint8)
    sketch[79:81, 40:120, 3] = 255
    return sketch


@pytest.mark.parametrize(
    ("options", "code", "claim"),
    [
        ({"craquelure": 0.7}, "craquelure_not_found", "was faded by"),
        ({"lacunae": "neutral", "lacuna_size": 90}, "no_lacunae", "neutral tone"),
        ({"guide": np.dstack([TRUTH, ~LOSS * np.uint8(255)])}, "guide_unused", "rests on the guide"),
        ({"guide": TRUTH[..., 1], "sketch": draw_contour()}, "sketch_overridden", "rests on the sketch"),
    ],
)
def test_a_step_that_did_nothing_says_so_and_its_notice_is_stored(options, code, claim, restore):
    if "craquelure" in options:
        Image.fromarray(np.uint8(cv2.resize(PAINT, SHAPE[::-1]))).save("scan.png")
    restore(LOSS, **options)
    restore(retouch="lighter")
    treatment = json.loads(Path("result2.png.json").read_text())["treatment"]
    parts = treatment["fills"][0], treatment["craquelure"]["outcome"], treatment["presentation"]["outcome"]
    (notice,) = (item for part in parts for item in part["notices"] if item["code"] == code)
    assert notice["text"].replace("'", "&#39;") in read_report() and claim not in read_report()


def test_a_fade_that_finds_nothing_is_not_labelled_or_tagged_as_done(repository):
    project = create_project(repository, np.uint8(PAINT))
    (result,) = send_action(project, "fade", amount=0.7)["results"]
    assert (result["label"], len(result["warnings"])) == ("nothing faded", 1)
    assert not is_reconstruction(read_image(project.directory / result["file"], "result").metadata)


@pytest.mark.parametrize("choice", ["sketch", "region", "leave"])
def test_a_patch_has_no_false_warning(choice, project):
    for key in ("recipe", "patch_recipe"):
        project.set_option(key, "draft")
    if choice == "leave":
        project.set_option("lacunae", "leave")
    else:
        draw_stroke(
            project, *{"sketch": ("contour", (40, 80), (120, 80)), "region": ("region", (165, 25))}[choice]
        )
    send_action(project, "restore")
    draw_stroke(project, "patch", (165, 25))
    patched = send_action(project, "patch")["results"][-1]
    assert (patched["warnings"], patched["changed"], patched["label"]) == ([], [], "patch, Draft")


def test_a_margin_is_treated_and_is_not_filed_as_damage(restore):
    result = restore(SPECK, grow=2)
    (total,) = dipst_tf.map(SCAN, SPECK).totals
    assert total.amount in read_report() and f"{result.lost.sum()} pixels (0.57%) were filled" in read_report()


def test_the_studio_forgets_a_cleared_resolution_and_keeps_a_thin_line_as_a_crack(project):
    Image.fromarray(make_hole_mask(*SHAPE, np.s_[140:142, 20:180])).save("line.png")
    marking.propose_mask(project, Path("line.png"), "mask")
    send_action(project, "accept")
    project.set_option("dpi", 300)
    send_action(project, "restore")
    project.set_option("dpi", None)
    report = next(extract_archive(project).glob("*.html")).read_text()
    assert " dpi" not in report and "<th>Cracks<td>1<td>320 px" in report
    assert read_state(project)["choices"]["dpi"] is None


@pytest.mark.parametrize("group", ["lacunae", "retouch"])
def test_a_setting_within_a_region_changes_no_pixel_outside_it(group, restore):
    first_manner, second_manner = {"lacunae": ("abstract", "leave"), "retouch": ("neutral", "dots")}[group]
    first = restore(LOSS | SPECK, **{group: first_manner}).pixels
    np.testing.assert_array_equal(restore(within=LEFT, **{group: first_manner}).pixels, first)
    changed_mask = (restore(within=LEFT, **{group: second_manner}).pixels != first).any(axis=-1)
    assert changed_mask[LEFT & LOSS].mean() > 0.9 and not changed_mask[~LEFT].any()


def test_a_seed_alone_draws_other_strokes_over_the_same_fill(restore):
    first = restore(LOSS, retouch="dots").pixels
    variants = restore(seed=5, variants=2).variants
    assert len({first.tobytes(), *(variant.pixels.tobytes() for variant in variants)}) == 3


def test_a_fill_that_does_not_show_is_not_reported_as_filled(restore):
    np.testing.assert_array_equal(restore(LOSS | SPECK, retouch="dots", strength=0).pixels, SCAN)
    assert "changes no pixel" in read_report() and "stippled" not in read_report()
    restore(PATCH, strength=1, lacunae="leave")
    assert "lies in a lacuna" in read_report() and "Later fills replaced" not in read_report()


def test_a_changed_result_cannot_be_edited_and_is_not_taken_for_original_paint(restore):
    Image.fromarray(restore(LOSS).pixels // 2).save("result1.png")
    with pytest.raises(dipst_tf.InputError, match="has been changed"):
        restore(retouch="none")
    assert restore(SPECK).record.treatment.scan.was_restored


def test_a_lacuna_whose_centre_is_margin_has_its_number(restore):
    restore(LOSS & ~make_hole_mask(*SHAPE, np.s_[78:82, 78:82]), grow=3, lacunae="neutral")
    assert "Number 1 on the damage map" in read_report()
