"""What users stored must open in every later release. Never rewrite tests/stored: add to it."""

import contextlib
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image
from project_client import GatedWorker, read_result, send_action

import dipst_tf
from dipst_tf.networks.generator import load_generator
from dipst_tf.projects import marking, results, views
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.training import checkpoints
from dipst_tf.training.config import load_training_config
from dipst_tf.training.trainer import Trainer

STORED = ROOT / "tests" / "stored"
RUN = STORED / "run_1"
CHAINS = "faded_first", "stacked", "left", "blended"


@pytest.mark.parametrize(
    "name",
    ["record_1.json", "record_2/restored.png.json", "record_3_chains/left.png.json", "record_4/restored.png.json"],
)
def test_a_record_redoes_to_its_pixels(name):
    redone = dipst_tf.redo(STORED / name)
    recorded = json.loads((STORED / name).read_text())["pixels_sha256"]
    assert redone.matches and hashlib.sha256(redone.result.pixels.tobytes()).hexdigest() == recorded


def test_a_record_of_the_earlier_default_redoes_and_names_the_version_that_differs():
    redone = dipst_tf.redo(STORED / "record_3" / "restored.png.json")
    stored, kept = np.array(Image.open(STORED / "record_3" / "restored.png")), ~redone.result.filled
    np.testing.assert_array_equal(redone.result.pixels[kept], stored[kept])
    assert redone.result.filled.sum() == 196 and "dipst-tf was 0.5.0" in redone.changes[0]


def test_a_record_of_format_3_keeps_its_treatment():
    scan, record = (STORED / "record_3" / name for name in ("scan.png", "restored.png.json"))
    result = dipst_tf.restore(scan, after=record, retouch="lighter")
    treatment = result.record.treatment
    assert (treatment.scan.dpi, treatment.report.text) == (254, {"title": "A stored treatment"})
    assert np.bincount(result.data.build_treated_labels().values.ravel())[1:].tolist() == [40, 120, 144, 36]
    assert treatment.fills[0].evidence.decode_sources().size == (48, 40)
    assert "optimised_depth" not in treatment.fills[0].settings


@pytest.mark.parametrize(
    "name", [*(f"record_3_chains/{name}" for name in CHAINS), *(f"record_{n}/restored" for n in (2, 3, 4))]
)
def test_a_further_patch_on_a_stored_result_changes_no_other_pixel(name, tmp_path):
    stored = np.array(Image.open(STORED / f"{name}.png"))
    patch_mask = make_hole_mask(*stored.shape[:2], np.s_[14:20, 14:22])
    patched = dipst_tf.restore(STORED / f"{name}.png", patch_mask, method="patch")
    np.testing.assert_array_equal(patched.pixels[~patch_mask], stored[~patch_mask])
    patched.save(tmp_path / "new.png", layers=True, report=True)
    np.testing.assert_array_equal(dipst_tf.restore(tmp_path / "new.png").pixels, patched.pixels)


def test_a_further_patch_on_a_record_of_format_1_changes_no_other_pixel(tmp_path):
    for name in ("damaged.png", "mask.png"):
        (tmp_path / "examples").mkdir(exist_ok=True)
        shutil.copy(ROOT / "examples" / name, tmp_path / "examples")
    (directory := tmp_path / "tests" / "stored").mkdir(parents=True)
    record = shutil.copy(STORED / "record_1.json", directory / "restored.png.json")
    with pytest.raises(dipst_tf.InputError, match="dipst redo"):
        dipst_tf.restore(tmp_path / "examples" / "damaged.png", after=record)
    (redone := dipst_tf.redo(record).result).save(directory / "restored.png")
    patch_mask = make_hole_mask(*redone.pixels.shape[:2], np.s_[:9, :9])
    patched = dipst_tf.restore(directory / "restored.png", patch_mask, method="tv")
    np.testing.assert_array_equal(patched.pixels[~patch_mask], redone.pixels[~patch_mask])
    np.testing.assert_array_equal(patched.filled, redone.filled | patch_mask)


@pytest.mark.parametrize("name", ["stacked", "blended"])
def test_every_setting_of_an_older_chain_can_be_removed(name):
    directory = STORED / "record_3_chains"
    assert dipst_tf.redo(directory / f"{name}.png.json").matches
    result = dipst_tf.restore(directory / f"{name}.png", retouch="none", craquelure=0, strength=1)
    exclusion = directory / "frame.png" if name == "blended" else None
    expected = dipst_tf.restore(directory / "scan.png", directory / "mask.png", method="tv", exclude=exclusion)
    np.testing.assert_array_equal(result.pixels, expected.pixels)


def test_a_lacuna_that_an_older_chain_left_can_be_imitated():
    path, lacuna = STORED / "record_3_chains" / "left.png", np.s_[10:26, 10:26]
    assert (dipst_tf.restore(path).pixels[lacuna] == 250).all()
    assert dipst_tf.restore(path, lacunae="imitate").pixels[lacuna].mean() < 200


def test_exclusions_carry_on_from_a_record_of_format_2(tmp_path):
    directory = shutil.copytree(STORED / "record_3_chains", tmp_path / "stored")
    record = directory / "blended.png.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2, "labels_png": None}))
    assert dipst_tf.redo(record).matches
    lost = dipst_tf.restore(directory / "blended.png", make_hole_mask(56, 64, np.s_[:4]), method="tv").lost
    np.testing.assert_array_equal(lost, make_hole_mask(56, 64, np.s_[:4, :56]))


def test_a_forced_rerun_recognises_the_report_of_a_record_of_format_1(files, dipst):
    shutil.copy(STORED / "record_1.json", "o.png.json")
    Path("o.png.html").write_text(json.loads(Path("o.png.json").read_text())["pixels_sha256"])
    assert dipst("restore painting.png mask.png --method tv -o o.png --force")[0] == 0
    assert not Path("o.png.html").exists()


def test_a_further_pass_on_a_record_of_format_2_is_redone(tmp_path):
    directory = shutil.copytree(STORED / "record_2", tmp_path / "stored")
    dipst_tf.restore(directory / "restored.png", retouch="dots").save(
        directory / "new.png", layers=True, report=True
    )
    assert dipst_tf.redo(directory / "new.png.json").matches


def test_a_generator_of_format_1_gives_its_fill():
    result = dipst_tf.restore(
        make_test_image(24, 24), make_hole_mask(24, 24), model=RUN, overrides={"precision": "float32"}
    )
    np.testing.assert_allclose(result.pixels, np.array(Image.open(RUN / "fill.png"), int), atol=1)


def test_a_config_and_checkpoint_of_format_1_resume():
    trainer = Trainer(load_training_config(RUN / "config.yaml"))
    checkpoints.load_checkpoint(RUN / "checkpoint.safetensors", trainer.state)
    assert trainer.step_count == 4
    np.testing.assert_equal(trainer.ema_generator.get_weights(), load_generator(RUN / "best.keras").get_weights())


def test_a_mask_of_format_1_keeps_its_kinds():
    totals = dipst_tf.map(STORED / "record_2" / "scan.png", STORED / "mask_1.png").totals
    assert [(item.kind, item.area_px) for item in totals] == [("cracks", 40), ("losses", 120)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_project_opens_whole(version, tmp_path):
    shutil.copytree(STORED / f"project_{version}", tmp_path / "stored")
    with contextlib.closing(ProjectRepository(tmp_path)) as library:
        state = views.build_state(project := library.open_project(library.list_projects()[0].id))
        assert (state["marked"], state["choices"]["title"], state["redo"]) == (160, "A stored project", True)
        assert (state["name"], state["selected"], state["results"][0]["changed"]) == ("stored", 1, [])
        assert marking.get_sketch_palette(project)[project.layers["sketch"].values[12, 12] - 1] == [32, 96, 192]
        assert dipst_tf.redo(f"{results.get_result_path(project, 1)}.json").matches
        marking.undo_or_redo(project, back=False)
        state = views.build_state(project)
        assert state["marked"] > 160 and state["results"][0]["changed"] == ["marks"]


def test_the_results_of_a_project_of_format_2_show_their_settings_and_can_be_edited(tmp_path):
    shutil.copytree(STORED / "project_2_steps", tmp_path / "stored")
    with contextlib.closing(ProjectRepository(tmp_path)) as repository:
        repository.worker = GatedWorker()
        project = repository.open_project(repository.list_projects()[0].id)
        dots = {"retouch": "dots", "stroke_width": "3"}
        assert [item["shown"] for item in views.build_state(project)["results"]] == [
            {},
            dots,
            dots | {"craquelure": 0.5},
        ]
        send_action(project, "stroke", brush="patch", points=[(20, 20)], width=8)
        brushed_mask = project.layers["patch"].values > 0
        send_action(project, "patch")
        np.testing.assert_array_equal(
            read_result(project, 4)[~brushed_mask], read_result(project, 3)[~brushed_mask]
        )
        send_action(project, "show", result=3)
        send_action(project, "retouch", value=None)
        send_action(project, "fade", amount=0)
        np.testing.assert_array_equal(read_result(project), read_result(project, 1))
