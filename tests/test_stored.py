"""What users stored must open in every later release. Never rewrite tests/stored: add to it."""

import contextlib
import hashlib
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT, make_hole_mask, make_test_image
from PIL import Image

import dipst_tf
from dipst_tf.networks.generator import load_generator
from dipst_tf.projects import marking, results, views
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.training import checkpoints
from dipst_tf.training.config import load_training_config
from dipst_tf.training.trainer import Trainer

STORED = ROOT / "tests" / "stored"
RUN = STORED / "run_1"


@pytest.mark.parametrize("name", ["record_1.json", "record_2/restored.png.json"])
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
    result = dipst_tf.restore(scan, after=record, retouch="lighter", unretouched=True)
    assert (result.record.dpi, result.record.treatment) == (254, {"title": "A stored treatment"})
    assert np.bincount(result.data.label_map.values.ravel())[1:].tolist() == [40, 120, 144, 36]
    assert result.record.earlier[0].evidence.decode_sources().size == (48, 40)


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


@pytest.mark.parametrize("version", [1, 2])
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
