"""Trains the GAN. TensorFlow is imported only once the config, the run's directory and the data are validated."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.networks.weights import find_generator, read_layout
from dipst_tf.training.config import SHIPPED, TrainingConfig, load_training_config
from dipst_tf.training.dataset import split_dataset
from dipst_tf.training.run_directory import CHECKPOINT_FILE, check_run_directory

log = logging.getLogger(__name__)


def train(
    config: str | os.PathLike[str] = "gan.yaml",
    *,
    data: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Start or resume the run in `out`, by default runs/<the config's name>, and return that directory."""
    training_config = load_training_config(
        config, {**(overrides or {}), **({} if data is None else {"data": os.fspath(data)})}
    )
    run_directory = Path(out or Path("runs", Path(config).stem))
    check_run_directory(run_directory, training_config)
    initial = None if (run_directory / CHECKPOINT_FILE).exists() else _find_initial_weights(training_config)
    split = split_dataset(training_config, excluded_directory=run_directory.resolve())
    log.info("Training on %d paintings and validating on %d.", len(split.training), len(split.validation))
    from dipst_tf.training import loop

    loop.run_training(training_config, split, run_directory, initial, progress)
    return run_directory


def _find_initial_weights(training_config: TrainingConfig) -> Path | None:
    if training_config.initial_weights is None:
        return None
    path = find_generator(None if training_config.initial_weights == SHIPPED else training_config.initial_weights)
    if (layout := read_layout(path)) != training_config.model_dump(
        mode="json", include={"architecture", "widths"}
    ):
        raise InputError(
            f"The initial weights have architecture {layout['architecture']} and widths {layout['widths']}. "
            "Set both to match.",
            code="layout_mismatch",
            parameter="initial_weights",
            value=training_config.initial_weights,
        )
    return path
