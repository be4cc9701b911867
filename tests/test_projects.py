"""Projects, without the page."""

import contextlib
import os
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, make_test_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from project_client import build_action, read_result, read_state, reopen_project, wait_for_job
from scipy import ndimage
from skimage.measure import block_reduce
from skimage.segmentation import flood

import dipst_tf
from dipst_tf.detection.automatic import threshold_probabilities
from dipst_tf.detection.inference import TiledDetector
from dipst_tf.detection.interactive import PixelClassifier
from dipst_tf.detection.sensitivity_map import build_label_table, compute_sensitivity_map
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import CRACKS, EXCLUDED, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.projects import archives, guidance, marking, results, runs, views
from dipst_tf.projects.drawing import flood_select
from dipst_tf.projects.pyramids import Layer
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.projects.worker import Job
from dipst_tf.studio.actions import apply_action

SCAN = make_test_image(160, 200)
POINTS = st.lists(st.tuples(st.floats(-30, 230), st.floats(-30, 190)), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    with contextlib.closing(ProjectRepository(tmp_path_factory.mktemp("projects"))) as library:
        Image.fromarray(SCAN).save(library.directory / "scan.png")
        yield library


@pytest.fixture
def project(library):
    project = library.create_project(library.directory / "scan.png")
    project.set_option("recipe", "draft")
    marking.apply_stroke(project, "loss", [(30, 40), (60, 40)], 16)
    marking.apply_stroke(project, "loss", [(140, 110)], 30)
    return project


def wait_for_result(project):
    """The selected result's pixels, once the work is over."""
    wait_for_job(project)
    assert not project.failed, project.message
    return results.get_selected_number(project) and read_result(project)


@given(
    st.lists(
        st.tuples(st.sampled_from(["loss", "exclude", "erase", "contour", "patch"]), POINTS, st.floats(1, 30)),
        max_size=5,
    )
)
def test_undo_and_redo_retrace_every_edit_across_a_restart(library, strokes):
    project = library.create_project(library.directory / "scan.png")

    def read_layers():
        return np.array([layer.values for layer in project.layers.values()])

    states = [read_layers()]
    for stroke in [*strokes, None]:
        marking.apply_stroke(project, *stroke) if stroke else marking.dilate_marks(project)
        states += [read_layers()] * int((read_layers() != states[-1]).any())
    for back, expected in ((True, states[::-1]), (False, states)):
        project = reopen_project(library, project)
        for item in expected:
            np.testing.assert_array_equal(read_layers(), item)
            assert project.layers["marks"].counts[LOSSES] == (item[0] == LOSSES).sum()
            marking.undo_or_redo(project, back=back)
    library.delete_project(project.id)


@given(st.integers(0, 1090), st.integers(0, 690), st.integers(1, 9), st.integers(1, 9))
def test_a_smaller_level_keeps_the_greatest_mark(top, left, height, width):
    layer, bits = Layer((1101, 701)), np.random.default_rng(top).integers(4, size=(height, width), dtype=np.uint8)
    layer.apply_xor(Box(top, left, top + height, left + width), bits)
    np.testing.assert_array_equal(layer.levels[2], block_reduce(layer.values, 4, np.max))


def test_selecting_by_colour_is_a_flood_fill():
    grey = SCAN[..., 1]
    chosen = flood_select(np.dstack([grey] * 3), np.zeros(grey.shape, bool), (50.5, 20.5), 25)
    np.testing.assert_array_equal(chosen, flood(grey.astype(int), (20, 50), tolerance=25))


def test_the_slider_shows_what_the_command_finds():
    paint, mask = (
        np.array(Image.open(ROOT / "examples" / name))[:256, :256] for name in ("damaged.png", "mask.png")
    )
    abrasion = 0.6 * np.clip(1 - ndimage.distance_transform_edt(mask == 0) / 5, 0, 1)[..., None]
    scan = np.uint8(paint + abrasion * (220 - paint.astype(int)))
    classifier = PixelClassifier(TiledDetector(read_image(scan, "scan")))
    sensitivity_map = compute_sensitivity_map(classifier, None, lambda _: None)
    for sensitivity in (0.2, 0.5, 0.8, 1):
        shown = build_label_table(sensitivity)[sensitivity_map]
        np.testing.assert_array_equal(shown > 0, dipst_tf.detect(scan, sensitivity=sensitivity).mask)
        without_rims = threshold_probabilities(classifier.detector.predict_probabilities(), sensitivity)
        assert np.count_nonzero(shown) > np.count_nonzero(without_rims)
    np.testing.assert_array_equal(build_label_table(0.5)[sensitivity_map] == CRACKS, dipst_tf.detect(scan).cracks)


def test_saved_marks_come_back_with_their_kinds_and_exclusions(library, project, tmp_path):
    marking.apply_stroke(project, "crack", [(0, 80), (199, 90)], 2)
    marking.apply_stroke(project, "exclude", [(0, 2), (199, 2)], 20)
    (saved := tmp_path / "marks.png").write_bytes(
        encode_mask_png(LabelMap(marks := project.layers["marks"].values))
    )
    other = library.create_project(library.directory / "scan.png")
    marking.accept_proposal(other, marking.propose_mask(other, saved, "mask").revision, 0.5)
    np.testing.assert_array_equal(other.layers["marks"].values, marks)
    assert {CRACKS, LOSSES, EXCLUDED} <= set(marks.flat)
    framed = np.where((marks == EXCLUDED)[..., None], np.uint8(0), SCAN)
    first, second = (dipst_tf.restore(item, saved, config="dipst_draft") for item in (SCAN, framed))
    np.testing.assert_array_equal(first.lost, marking.get_damage_mask(marks))
    np.testing.assert_array_equal(first.fills, second.fills)


def test_a_patch_changes_only_what_was_filled_under_it_and_every_result_is_kept(project):
    runs.start_restoration(project)
    first, hole_mask = wait_for_result(project), marking.get_damage_mask(project.layers["marks"].values)
    marking.apply_stroke(project, "patch", [(150, 110)], 40)
    runs.start_patch(project, 1)
    changed, patch = (wait_for_result(project) != first).any(axis=-1), project.layers["patch"].values > 0
    assert changed.any() and not changed[~(patch & hole_mask)].any()
    dropped = results.get_result_path(project, 2)
    results.drop_result(project, 2)
    assert not dropped.parent.exists()
    runs.start_patch(project, 1)
    wait_for_result(project)
    results.keep_result(project, 3)
    with pytest.raises(dipst_tf.InputError, match="stays"):
        results.drop_result(project, 3)
    marking.dilate_marks(project)
    runs.start_restoration(project)
    wait_for_result(project)
    assert [(item["number"], bool(item["changed"])) for item in views.build_state(project)["results"]] == [
        (1, True),
        (3, True),
        (4, False),
    ]


def test_an_archive_of_evidence_a_patch_and_retouching_stands_alone(library, project, files):
    Image.fromarray(SCAN).convert("L").save("old.png")
    guidance.add_input_image(project, "guide", Path("old.png"))
    wait_for_result(project)
    assert project.metadata["guide"]["fit"] > 0.8
    marking.apply_stroke(project, "colour", [(130, 110), (150, 110)], 4, "#2060c0")
    project.set_option("title", "A <title>")
    runs.start_restoration(project)
    wait_for_result(project)
    marking.apply_stroke(project, "patch", [(40, 40)], 20)
    runs.start_patch(project, 1)
    wait_for_result(project)
    runs.start_retouching(project, 2, "dots")
    shown = wait_for_result(project)
    archives.start_archive(project, 3)
    wait_for_result(project)
    zipfile.ZipFile(archives.get_archive_path(project, 3)).extractall()
    library.delete_project(project.id)

    names = {path.name.removeprefix("scan_result_3") for path in Path("scan_result_3").iterdir()}
    assert {".fill.png", ".layers.psd", ".mask.png", ".map.csv", ".map.svg", ".map.png", "inputs"} <= names
    assert "A &lt;title&gt;" in Path("scan_result_3/scan_result_3.png.html").read_text()
    redone = dipst_tf.redo("scan_result_3/scan_result_3.png.json")
    assert redone.matches
    np.testing.assert_array_equal(redone.result.pixels, shown)


def test_two_tabs_never_overwrite_each_other(project):
    stale_undo = build_action(read_state(project), "undo")
    marking.apply_stroke(project, "crack", [(5, 5)], 3)
    with pytest.raises(dipst_tf.InputError, match="Another tab"):
        apply_action(stale_undo, project)
    project.set_option("notes", "Mine", "")
    project.set_option("notes", "Y", "")
    project.set_option("notes", "Yours", "Y")
    assert project.options.notes == "Mine / Yours"


def test_a_project_has_one_owner_and_stays_in_its_directory(library, project):
    with pytest.raises(dipst_tf.InputError, match="another studio"):
        ProjectRepository(library.directory).open_project(project.id)
    project.update_metadata(scan="../scan.png")
    with pytest.raises(dipst_tf.InputError, match="outside"):
        reopen_project(library, project)


def test_a_newer_format_is_refused(library, project):
    with contextlib.closing(sqlite3.connect(project.directory / "project.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(dipst_tf.InputError, match="Upgrade"):
        library.close_project(project)
        library.open_directory(project.directory)


def exit_abruptly(_):
    os._exit(7)


@pytest.mark.parametrize(
    ("task", "cause"), [(len, "TypeError: object of type"), (exit_abruptly, "crashed, with status 7")]
)
def test_an_unexpected_failure_is_named_for_what_it_is(library, task, cause):
    with pytest.raises(dipst_tf.DipstError, match=cause):
        library.worker.run_task(Job("Trying"), task)
