"""Locks a run's directory, and checks that a config may resume it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import yaml

from dipst_tf.core.atomic import PARTIAL_FILE_PATTERN, write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.imaging.files import check_output
from dipst_tf.networks.weights import RUN_CONFIG_FILE
from dipst_tf.training.config import TrainingConfig, load_training_config

CHECKPOINT_FILE = "checkpoint.safetensors"
_CHANGEABLE_KEYS = ("max_steps", "epochs")


def check_run_directory(directory: Path, config: TrainingConfig) -> None:
    """Refuse a directory that holds anything but a run of this config."""
    check_output(directory / RUN_CONFIG_FILE, force=True)
    if not (directory / RUN_CONFIG_FILE).exists():
        if any(directory.glob("[!.]*")):
            raise InputError(
                f"{directory} holds other files and is not a training run.",
                hint=("Choose another ", Option("out"), "."),
                code="output_exists",
                value=directory,
            )
        return
    stored = load_training_config(directory / RUN_CONFIG_FILE).model_dump(mode="json")
    requested = config.model_dump(mode="json")
    changes = [
        f"{key} is {stored[key]}, not {requested[key]}"
        for key in requested
        if key not in _CHANGEABLE_KEYS and stored[key] != requested[key]
    ]
    if changes:
        raise InputError(
            f"In the run {directory}, {'; '.join(changes)}. Only {' and '.join(_CHANGEABLE_KEYS)} may change.",
            hint=("Choose another ", Option("out"), " to start afresh."),
            code="config_changed",
            value=directory,
        )


@contextlib.contextmanager
def lock_run_directory(directory: Path, config: TrainingConfig) -> Iterator[None]:
    """Lock the directory against other processes, and write the config to it."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another process is training in {directory}.",
            hint=("Stop it, or choose another ", Option("out"), "."),
            code="run_locked",
            value=directory,
        ) from error
    with lock:
        check_run_directory(directory, config)
        for leftover in directory.rglob(PARTIAL_FILE_PATTERN):
            leftover.unlink()
        with write_atomically(directory / RUN_CONFIG_FILE) as file:
            yaml.safe_dump(config.model_dump(mode="json"), file, encoding="utf-8", sort_keys=False)
        yield
