"""A batch of files survives `kill -9` at any step."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

import dipst_tf
from dipst_tf.core.atomic import recover_batch, write_batch_atomically

OLD_FILES = {"o.html": b"old report", "o.png": b"old image", "o.json": b"old record", "o.psd": b"old layers"}
NEW_FILES = {
    "o.html": b"the new report",
    "o.mask": b"a mask",
    "o.png": b"the new image",
    "o.json": b"a new record",
}


def read_visible_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def write_new_files(directory):
    with write_batch_atomically(directory / "o.png", lambda: None) as batch:
        for name, content in NEW_FILES.items():
            with batch.write(directory / name) as file:
                file.write(content)
        batch.paths_to_remove = [directory / "o.psd"]


@pytest.fixture
def capture_states(tmp_path_factory, monkeypatch):
    """Runs an action, and returns a copy of a directory as a kill would leave it after each rename or deletion."""

    def capture(directory, action):
        states = []

        def wrap_step(function):
            def run_step(*arguments, **options):
                function(*arguments, **options)
                state = tmp_path_factory.mktemp("state")
                states.append(shutil.copytree(directory, state / "copy", ignore=shutil.ignore_patterns("*.lock*")))

            return run_step

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(os, name, wrap_step(getattr(os, name)))
            action()
        return states

    return capture


@pytest.fixture
def directory(tmp_path):
    for name, content in OLD_FILES.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_result_is_always_present_and_recovery_restores_its_own_files(
    has_hard_links, directory, capture_states, monkeypatch
):
    def refuse_link(*_, **__):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse_link)
    mixed_count = 0
    for state in capture_states(directory, lambda: write_new_files(directory)):
        found = read_visible_files(state)
        expected = {files["o.png"]: files for files in (OLD_FILES, NEW_FILES)}[found["o.png"]]
        assert "o.json" in found
        mixed_count += found != expected
        for interrupted in [state, *capture_states(state, lambda state=state: recover_batch(state / "o.png"))]:
            recover_batch(interrupted / "o.png")
            assert read_visible_files(interrupted) == expected
    assert mixed_count and read_visible_files(directory) == NEW_FILES


def test_recovery_keeps_a_file_that_was_edited_after_the_kill(directory, capture_states):
    states = capture_states(directory, lambda: write_new_files(directory))
    state = next(state for state in states if (state / "o.mask").exists())
    (state / "o.mask").write_bytes(b"edited by the user")
    recover_batch(state / "o.png")
    assert read_visible_files(state) == OLD_FILES | {"o.mask": b"edited by the user"}


@pytest.mark.parametrize("failing_rename", range(1, 7))
def test_a_failed_rename_leaves_the_old_files(failing_rename, directory, monkeypatch):
    replace, counter = os.replace, itertools.count(1)

    def inject_failure(*paths):
        if next(counter) == failing_rename:
            raise PermissionError(13, "In use")
        replace(*paths)

    monkeypatch.setattr(os, "replace", inject_failure)
    with pytest.raises(dipst_tf.InputError, match="In use"):
        write_new_files(directory)
    assert read_visible_files(directory) == OLD_FILES and len(list(directory.iterdir())) == len(OLD_FILES)


def test_a_killed_first_save_is_rerun_without_force(files, capture_states):
    result = dipst_tf.restore("painting.png", "mask.png", method="tv")
    states = capture_states(files, lambda: result.save("o.png", layers=True))
    incomplete_states = [state for state in states if any(state.glob("o.*")) and not (state / "o.png").exists()]
    result.save(incomplete_states[-1] / "o.png", layers=True)
    assert sorted(path.name for path in incomplete_states[-1].iterdir()) == sorted(map(str, Path().iterdir()))
