"""A run's whole state as one safetensors file, so that it is replaced atomically."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import keras
from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option

FORMAT_VERSION = "1"

State = Mapping[str, Sequence[keras.Variable]]


class CheckpointMetadata(NamedTuple):
    best_l1: float
    paintings: str
    """The dataset split's fingerprint."""


def _name_variables(state: State) -> dict[str, keras.Variable]:
    return {
        f"{part}/{n:03}": variable for part, variables in state.items() for n, variable in enumerate(variables)
    }


def is_finite(state: State) -> bool:
    return all(np.isfinite(variable.numpy()).all() for variable in _name_variables(state).values())


def save_checkpoint(path: Path, state: State, metadata: CheckpointMetadata) -> None:
    """Write `state` and `metadata` to `path` atomically."""
    arrays = {name: np.asarray(variable.numpy()) for name, variable in _name_variables(state).items()}
    with write_atomically(path) as file:
        file.write(
            safetensors.numpy.save(arrays, {"version": FORMAT_VERSION, "notes": json.dumps(metadata._asdict())})
        )


def load_checkpoint(path: Path, state: State) -> CheckpointMetadata:
    """Assign the stored values to `state`, and return the metadata."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if (version := file.metadata()["version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{path} is in checkpoint format {version}. Upgrade dipst-tf.",
                    code="format_unsupported",
                    parameter="out",
                    value=path.parent,
                )
            for name, variable in _name_variables(state).items():
                variable.assign(file.get_tensor(name))
            return CheckpointMetadata(**json.loads(file.metadata()["notes"]))
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"Cannot resume from {path} ({error}).",
            hint=("Choose another ", Option("out"), " to start afresh."),
            code="checkpoint_unreadable",
            value=path.parent,
        ) from error
