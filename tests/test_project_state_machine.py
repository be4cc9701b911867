"""Random sessions of two pages on one project, against a model of what the user asked for."""

import contextlib
import hashlib

import numpy as np
import pytest
from conftest import make_test_image
from PIL import Image
from project_client import GatedWorker, build_action, read_state, reopen_project, wait_for_job

import dipst_tf
from dipst_tf.projects import marking, results
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.studio.actions import apply_action
from dipst_tf.studio.app import download_result

STEP_COUNT = 200
STEPS = {
    "stroke": 3,
    "invert": 0.3,
    "undo": 1,
    "restore": 1.5,
    "patch": 4,
    "retouch": 3,
    "show": 3,
    "keep": 1.5,
    "drop": 3,
    "cancel": 1,
    "finish": 9,
    "poll": 5,
    "repeat": 2,
    "restart": 0.7,
}


def hash_file(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def draw_fields(step, state, rng):
    if step == "stroke":
        return {"brush": rng.choice(["loss", "patch", "patch"]), "points": [rng.uniform(15, 30, 2)], "width": 14}
    if step == "retouch":
        return {"value": rng.choice(["lighter", "dots", None])}
    if step in ("show", "keep", "drop") and state["results"]:
        return {"result": rng.choice([item["number"] for item in state["results"][-3:]])}
    return {}


def describe_project(project):
    state = read_state(project)
    return (
        state["selected"],
        state["results"],
        state["edit"],
        [layer.checksum for layer in project.layers.values()],
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_download_is_the_selected_result_and_nothing_kept_is_lost(seed, tmp_path):
    rng = np.random.default_rng(seed)
    Image.fromarray(make_test_image(48, 48)).save(tmp_path / "scan.png")
    with contextlib.closing(ProjectRepository(tmp_path / "projects")) as repository:
        repository.worker = worker = GatedWorker()
        worker.gate.clear()
        project = repository.create_project(tmp_path / "scan.png")
        for key in ("recipe", "patch_recipe"):
            project.set_option(key, "tv")
        for brush in ("loss", "patch"):
            marking.apply_stroke(project, brush, [(24, 24)], 20)
        pages = [read_state(project)] * 2
        sent, hashes, kept, selections, selections_at_start = [], {}, set(), [], None
        steps = rng.choice(list(STEPS), STEP_COUNT, p=np.divide(list(STEPS.values()), sum(STEPS.values())))
        for step in ("restore", "finish", *steps):
            page, before = int(rng.random() < 0.25), describe_project(project)
            if step == "poll":
                pages[page] = read_state(project)
            elif step == "finish":
                worker.gate.set()
                wait_for_job(project)
                worker.gate.clear()
                new_numbers = {item["number"] for item in read_state(project)["results"]} - hashes.keys()
                if new_numbers and selections == selections_at_start:
                    selections = [*selections, min(new_numbers)]
                pages[page] = read_state(project)
            elif step == "restart":
                project.cancel_task()
                wait_for_job(project)
                project = reopen_project(repository, project)
                assert describe_project(project) == before
            elif step == "repeat":
                for action in sent[-3:]:
                    apply_action(action, project)
                assert describe_project(project) == before
            else:
                action = build_action(pages[page], step, **draw_fields(step, pages[page], rng))
                was_idle = not project.job
                try:
                    apply_action(action, project)
                except dipst_tf.InputError:
                    assert describe_project(project) == before
                    continue
                sent.append(action)
                if step in ("patch", "retouch"):
                    assert action.result == before[0]
                if step == "cancel":
                    wait_for_job(project)
                    assert describe_project(project) == before
                state = pages[page] = read_state(project)
                numbers = {item["number"] for item in state["results"]}
                if was_idle and state["job"]:
                    selections_at_start = selections
                elif step in ("show", "retouch"):
                    chosen = action.result if step == "show" else state["selected"]
                    selections = [*(number for number in selections if number != chosen), chosen]
                elif step == "drop":
                    assert action.result not in numbers | kept
                    selections = [number for number in selections if number in numbers]
                kept |= {action.result} if step == "keep" else set()

            state = read_state(project)
            for item in state["results"]:
                hashes.setdefault(item["number"], hash_file(project.directory / item["file"]))
                kept |= set() if results.is_unkept(item) else {item["number"]}
            assert state["selected"] == (selections[-1] if selections else None)
            assert all(hash_file(results.get_result_path(project, number)) == hashes[number] for number in kept)
            for number in {shown["selected"] for shown in pages} - {None}:
                if number == state["selected"]:
                    assert hash_file(download_result(project, number, "picture").path) == hashes[number]
                else:
                    with pytest.raises(dipst_tf.InputError):
                        download_result(project, number, "picture")
        assert len(hashes) >= 2
        project.cancel_task()
        wait_for_job(project)
