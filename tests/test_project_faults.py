"""What a project does when actions are stale, repeated, refused or cut off, and when its files have changed."""

import contextlib
import io
import shutil
import subprocess
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import make_hole_mask, make_test_image
from PIL import Image
from project_client import (
    GatedWorker,
    build_action,
    read_result,
    read_state,
    reopen_project,
    send_action,
    wait_for_job,
)

import dipst_tf
from dipst_tf.masks.labels import EXCLUDED, LOSSES
from dipst_tf.projects import archives, guidance, marking, results
from dipst_tf.projects.proposals import Proposal
from dipst_tf.projects.pyramids import load_image_pyramid
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.projects.worker import Worker
from dipst_tf.studio.actions import apply_action
from dipst_tf.studio.controls import format_for_page

SCAN = make_test_image(160, 200)
GESSO = np.s_[40:60, 30:70], np.s_[100:125, 130:160]


@pytest.fixture
def repository(files):
    with contextlib.closing(ProjectRepository(files / "projects")) as repository:
        repository.worker = GatedWorker()
        yield repository


def create_project(repository, pixels=SCAN, name="scan.png"):
    tifffile.imwrite(name, pixels, photometric="rgb") if name.endswith(".tif") else Image.fromarray(pixels).save(
        name
    )
    project = repository.create_project(Path(name))
    for key in ("recipe", "patch_recipe"):
        project.set_option(key, "tv")
    return project


def draw_stroke(project, brush, *points, width=20, **fields):
    return send_action(project, "stroke", brush=brush, points=points, width=width, **fields)


@pytest.fixture
def project(repository):
    """With two losses, result 1, and a patch over the first loss."""
    project = create_project(repository)
    draw_stroke(project, "loss", (30, 40), (60, 40))
    draw_stroke(project, "loss", (140, 110), width=30)
    send_action(project, "restore")
    draw_stroke(project, "patch", (30, 40), width=30)
    return project


def extract_archive(project):
    number = send_action(project, "pack")["selected"]
    zipfile.ZipFile(path := archives.get_archive_path(project, number)).extractall()
    return Path(path.stem)


def list_changes(project):
    return [item["changed"] for item in read_state(project)["results"]]


def test_dropping_one_try_returns_to_the_one_that_was_kept(project, repository):
    for _ in range(2):
        send_action(project, "patch")
    send_action(project, "show", result=2)
    send_action(project, "keep")
    send_action(project, "show", result=3)
    assert send_action(project, "drop")["selected"] == 2
    assert read_state(reopen_project(repository, project))["selected"] == 2


def test_a_patch_of_a_retouched_result_changes_only_the_patch(project):
    send_action(project, "retouch", value="tratteggio")
    hatched = read_result(project)
    state = send_action(project, "patch")
    changed = (read_result(project) != hatched).any(axis=-1)
    assert changed.any() and not changed[project.layers["patch"].values == 0].any()
    assert state["results"][2]["shown"]["retouch"] == "tratteggio" and not state["results"][1]["preview"]


def test_a_preview_of_retouching_does_not_keep_a_try(project):
    send_action(project, "patch")
    send_action(project, "retouch", value="lighter")
    state = send_action(project, "drop", result=2)
    assert [item["number"] for item in state["results"]] == [1] == [state["selected"]]
    assert len(list((project.directory / "results").iterdir())) == 1


def test_a_dab_on_sound_paint_takes_that_part_from_the_proposal_and_from_accepted_marks(repository):
    scan = SCAN.copy()
    scan[make_hole_mask(160, 200, *GESSO)] = 235
    project = create_project(repository, scan)
    draw_stroke(project, "damage", (40, 50), (60, 50), width=8)
    draw_stroke(project, "sound", (10, 100), (100, 140), (190, 20), width=8)
    send_action(project, "toggle", points=[(145, 110)])
    marks = project.layers["marks"].values
    assert marks[GESSO[1]].mean() > 0.9 and not marks[GESSO[0]].any()
    send_action(project, "accept")
    draw_stroke(project, "sound", (140, 110), (150, 112), width=10)
    assert marks[GESSO[0]].mean() > 0.9 and not marks[GESSO[1]].any()
    send_action(project, "restore")
    assert "proposed by automatic detection" in next(extract_archive(project).glob("*.html")).read_text()
    send_action(project, "toggle", points=[(50, 50)])
    assert not marks[GESSO[0]].any()


def test_after_find_damage_a_sound_dab_corrects_the_proposal(repository):
    project = create_project(
        repository, np.array(Image.open(Path(__file__).parents[1] / "examples" / "cracked.png"))[:192, :256]
    )
    found = send_action(project, "find")["proposal"]["fraction"]
    y, x = np.argwhere(project.proposal.build_table(0.5)[project.proposal.layer.values])[0]
    assert 0 < draw_stroke(project, "sound", (x, y), width=12)["proposal"]["fraction"] < found


def test_accept_takes_what_the_page_showed_or_is_refused(project):
    sensitivity_map = np.zeros(project.shape, np.uint8)
    sensitivity_map[:10], sensitivity_map[150:] = LOSSES + 4 * 11, LOSSES + 4 * 1
    marking.set_proposal(project, Proposal("detection", sensitivity_map))
    stale_action = build_action(read_state(project), "accept")
    marking.set_proposal(project, Proposal("detection", sensitivity_map))
    with pytest.raises(dipst_tf.InputError, match="proposal has changed"):
        apply_action(stale_action, project)
    action = build_action(read_state(project), "accept")
    send_action(project, "choose", key="sensitivity", value=1)  # in another tab
    apply_action(action, project)
    assert project.layers["marks"].values[:10].all() and not project.layers["marks"].values[150:].any()


def test_a_new_project_never_shows_a_deleted_one_of_the_same_name(repository):
    first = create_project(repository)
    load_image_pyramid(first.scan)
    repository.delete_project(first.id)
    second = create_project(repository, SCAN[::-1].copy())
    assert (second.scan, second.id == first.id) == (first.scan, False)
    np.testing.assert_array_equal(load_image_pyramid(second.scan)[0], SCAN[::-1])
    with pytest.raises(dipst_tf.InputError, match="no longer there"):
        repository.open_project(first.id)


def test_nothing_finished_or_foreign_is_deleted_when_an_older_database_returns(project, repository):
    older = (project.directory / "project.sqlite").read_bytes()
    send_action(project, "restore")
    finished, foreign = results.get_result_path(project, 2), project.directory / "results" / "mine"
    foreign.mkdir()
    repository.close_project(project)
    (project.directory / "project.sqlite").write_bytes(older)
    send_action(repository.open_project(project.id), "restore")
    assert finished.is_file() and foreign.is_dir()


def test_an_action_that_is_sent_again_after_a_restart_is_applied_once(project, repository):
    apply_action(action := build_action(read_state(project), "invert"), project)
    inverted = project.layers["marks"].values.copy()
    apply_action(action, project := reopen_project(repository, project))
    np.testing.assert_array_equal(project.layers["marks"].values, inverted)


def test_an_action_that_fails_midway_changes_nothing(project, repository):
    before = read_state(project) | {"drawn": None}

    def edit_and_fail():
        marking.invert_marks(project)
        project.rename("Other")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        project.apply_once("id", edit_and_fail)
    for state in (read_state(project), read_state(reopen_project(repository, project))):
        assert state | {"drawn": None} == before


def test_a_run_that_was_cut_off_is_announced(project, repository):
    repository.worker.gate.clear()
    apply_action(build_action(read_state(project), "restore"), project)
    shutil.copytree(project.directory, repository.directory / "copy")
    project.cancel_task()
    wait_for_job(project)
    assert "Restoring was cut off" in repository.open_directory(repository.directory / "copy").message


def test_a_wrong_guide_leaves_the_good_one_and_its_points(project):
    Image.fromarray(SCAN).convert("L").save("good.png")
    Image.fromarray(np.random.default_rng(0).integers(255, size=(99, 99), dtype=np.uint8)).save("wrong.png")
    points = [[x, y, x, y] for x, y in ((10, 10), (190, 10), (190, 150), (10, 150))]
    guidance.add_input_image(project, "guide", Path("good.png"))
    wait_for_job(project)
    send_action(project, "align", pairs=points)
    guidance.add_input_image(project, "guide", Path("wrong.png"))
    wait_for_job(project)
    state = send_action(project, "remove", role="unaligned_guide")
    assert (state["guide"]["name"], state["guide"]["points"]) == ("good.png", points)
    assert send_action(project, "align")["guide"]["points"] is None


def test_a_loaded_mask_is_a_proposal_that_can_be_inverted_added_or_replace_the_marks(project):
    frame_mask, marks = ~make_hole_mask(160, 200, np.s_[8:-8, 8:-8]), project.layers["marks"].values
    Image.fromarray(make_hole_mask(160, 200, np.s_[70:80])).save("band.png")
    Image.fromarray(frame_mask).save("frame.png")
    drawn_mask = marks > 0
    marking.propose_mask(project, Path("band.png"), "mask")
    np.testing.assert_array_equal(marks > 0, drawn_mask)
    send_action(project, "accept")
    assert marks[70:80].all() and marks[drawn_mask].all()
    marking.propose_mask(project, Path("band.png"), "mask")
    send_action(project, "replace")
    assert np.count_nonzero(marks) == 2000
    marking.propose_mask(project, Path("frame.png"), "exclusions")
    send_action(project, "invert_proposal")
    send_action(project, "accept")
    np.testing.assert_array_equal(marks == EXCLUDED, ~frame_mask)


def test_the_archive_has_the_options_that_were_set_after_restoring_and_is_still_redone(project):
    send_action(project, "retouch", value="dots")
    for key, value in {"dpi": 600, "min_area": "99mm2", "artist": "Anon", "close_ups": [(20, 30)]}.items():
        send_action(project, "choose", key=key, value=value)
    directory = extract_archive(project)
    report = next(directory.glob("*.html")).read_text()
    assert all(text in report for text in ("600 dpi, as given", "under 99 mm²", "Anon"))
    assert "area_cm2" in next(directory.glob("*.csv")).read_text()
    assert dipst_tf.redo(next(directory.glob("*.json"))).matches


def test_the_warnings_of_a_run_stay_with_its_result(project, repository):
    repository.worker = project.worker = Worker()
    project.set_option("recipe", "standard")
    draw_stroke(project, "contour", (100, 150), (120, 150), width=2)
    send_action(project, "restore")
    (warning,) = read_state(reopen_project(repository, project))["results"][1]["warnings"]
    assert "No stroke of the sketch touches a loss" in warning


def test_a_result_says_truly_whether_the_marks_or_the_sketch_have_changed(project):
    draw_stroke(project, "loss", (100, 80), width=8)
    assert list_changes(project) == [["marks"]]
    draw_stroke(project, "erase", (100, 80), width=12)
    assert list_changes(project) == [[]]
    draw_stroke(project, "loss", (100, 80), width=8)
    draw_stroke(project, "patch", (100, 80), width=12)
    send_action(project, "patch")
    assert list_changes(project) == [["marks"], []]
    draw_stroke(project, "contour", (130, 110), (150, 110), width=2)
    assert list_changes(project) == [["marks", "sketch"], ["sketch"]]


def test_a_contour_goes_with_its_try_and_a_style_names_a_method_that_takes_it(project):
    project.set_option("patch_recipe", "standard")
    draw_stroke(project, "patch_contour", (15, 40), (50, 40), width=2)
    assert "sketch" in send_action(project, "patch")["results"][1]["label"]
    send_action(project, "drop")
    assert send_action(project, "restore")["selected"] == 3  # tv would refuse a sketch
    guidance.add_input_image(project, "style", Path("painting.png"))
    project.set_option("recipe", "draft")
    with pytest.raises(dipst_tf.InputError) as refusal:
        send_action(project, "restore")
    assert "Choose DIP-ST" in format_for_page(refusal.value.message, project.directory.parent)


def test_a_dark_colour_stroke_is_never_taken_for_a_contour(project):
    project.set_option("recipe", "standard")
    draw_stroke(project, "colour", (133, 110), (147, 110), width=3, colour="#000000")
    send_action(project, "restore")
    assert read_result(project)[109:112, 136:145].mean() < 20


def test_the_region_the_source_and_the_treatment_of_lacunae_reach_the_run(project):
    for key, value in {"recipe": "standard", "lacunae": "neutral", "lacuna_size": "24", "tone": "tan"}.items():
        project.set_option(key, value)
    draw_stroke(project, "region", (140, 110), width=70)
    draw_stroke(project, "source", (40, 120), width=50)
    send_action(project, "restore")
    result = read_result(project)
    np.testing.assert_array_equal(result[:70], SCAN[:70])
    assert result[102:118, 132:148].mean(axis=(0, 1)) == pytest.approx([210, 180, 140], abs=8)
    assert "texture_source" in results.read_treatment(project, 2).fills[0].inputs
    with pytest.raises(dipst_tf.InputError, match="tone"):
        project.set_option("tone", "tanned")


@pytest.mark.parametrize("name", [unicodedata.normalize("NFD", "Café Noël"), "चित्र संख्या", "1987.12.3", "St. Mary"])
def test_a_name_is_kept_can_be_changed_and_gives_one_directory_in_the_archive(name, repository):
    project = create_project(repository, SCAN[:40, :40], f"{name}.png")
    expected = unicodedata.normalize("NFC", name)
    assert (read_state(project)["name"], project.directory.name) == (expected, expected)
    draw_stroke(project, "loss", (20, 20), width=8)
    send_action(project, "restore")
    assert extract_archive(project).name == f"{expected}_result_1"
    if shutil.which("unzip"):
        subprocess.run(["unzip", "-qd", "unzipped", archives.get_archive_path(project, 1)], check=True)
        assert len(list(Path("unzipped").iterdir())) == 1
    send_action(project, "rename", value="Ravi Varma: <b>")
    assert [summary.name for summary in repository.list_projects()] == ["Ravi Varma: <b>"]


def test_the_archive_of_a_float_scan_says_why_it_has_no_layers(repository):
    project = create_project(repository, np.float32(SCAN[:40, :40] / 255), "scan.tif")
    draw_stroke(project, "loss", (20, 20), width=8)
    send_action(project, "restore")
    assert "no layers" in (extract_archive(project) / "README.txt").read_text() and "no layers" in project.message


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_a_damaged_project_gives_up_its_files_and_can_be_deleted(content, project, repository):
    repository.close_project(project)
    (project.directory / "project.sqlite").write_bytes(content)
    (summary,) = repository.list_projects()
    repository.write_rescue_archive(summary.id, file := io.BytesIO())
    assert summary.problem and {"scan.png", "restored.png"} <= {
        Path(name).name for name in zipfile.ZipFile(file).namelist()
    }
    repository.delete_project(summary.id)
    assert not list(repository.directory.iterdir())
