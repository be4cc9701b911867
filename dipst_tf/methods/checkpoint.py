"""Checkpoints of a long optimisation, in the user's cache directory, so that the same call resumes it."""

import contextlib
import hashlib
import importlib.metadata
import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import keras, ops, tf
from dipst_tf.core.errors import DipstError
from dipst_tf.core.settings import Settings
from dipst_tf.methods.history import Optimization
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import LoopState

_SAVE_INTERVAL_SECONDS = 60
_MAX_AGE_SECONDS = 30 * 86_400  # an older checkpoint counts as abandoned
_DIGEST_SIZE = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


def get_checkpoint_directory() -> Path:
    return platformdirs.user_cache_path("dipst-tf") / "checkpoints"


def compute_run_key(job: Job, settings: Settings) -> str:
    """Return a hash of all that determines the result. The pixels under the mask are not part of it."""
    arrays = [*job.masked_image.read_region(job.masked_image.frame), *([] if job.style is None else [job.style])]
    description = {
        "settings": settings.model_dump(mode="json"),
        "compute": job.compute_info,
        "shapes": [array.shape for array in arrays],
        "versions": [importlib.metadata.version("dipst-tf"), tf.__version__, keras.__version__],
    }
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


class Checkpoint:
    """One file with the values of `variables` and a `LoopState`: a SHA-256 digest, then safetensors.

    Concurrent runs with one `key` take the same steps and replace the file atomically, so they need no lock.
    """

    def __init__(self, key: str, variables: Sequence[keras.Variable]) -> None:
        self._path = get_checkpoint_directory() / f"{key}.checkpoint"
        self._variables = variables
        self._save_time = time.monotonic()
        self._has_warned = False

    def load(self) -> LoopState | None:
        """Assign the stored values to the variables and return the loop's state, if there is a usable file."""
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        if self._compute_digest(payload) != digest:
            log.warning("The checkpoint %s is damaged, so the run starts from step 0.", self._path)
            return None
        arrays = safetensors.numpy.load(payload)
        for index, variable in enumerate(self._variables):
            variable.assign(arrays[f"variable/{index}"])
        predictions = {int(step): arrays[f"prediction/{step}"] for step in arrays["prediction_steps"]}
        optimization = Optimization(json.loads(arrays["losses"].tobytes()), predictions)
        return LoopState(optimization, arrays["first_prediction"], arrays["best_prediction"])

    def save_if_due(self, state: LoopState) -> None:
        """Write the file if `_SAVE_INTERVAL_SECONDS` have passed. A failure is logged once, and not raised."""
        if time.monotonic() - self._save_time < _SAVE_INTERVAL_SECONDS:
            return
        predictions = state.optimization.predictions
        arrays = {
            "losses": np.frombuffer(json.dumps(state.optimization.losses).encode(), np.uint8),
            "prediction_steps": np.array(list(predictions)),
            "first_prediction": ops.convert_to_numpy(state.first_prediction),
            "best_prediction": ops.convert_to_numpy(state.best_prediction),
            **{f"prediction/{step}": prediction for step, prediction in predictions.items()},
            **{f"variable/{n}": np.asarray(variable.numpy()) for n, variable in enumerate(self._variables)},
        }
        payload = safetensors.numpy.save(arrays)
        try:
            with write_atomically(self._path) as file:
                file.write(self._compute_digest(payload) + payload)
        except DipstError as error:
            if not self._has_warned:
                log.warning("%s The run continues, but cannot be resumed from here.", error)
            self._has_warned = True
        self._save_time = time.monotonic()

    def remove(self) -> None:
        """Delete the file, and any in its directory that is older than `_MAX_AGE_SECONDS`."""
        for path in self._path.parent.glob("*"):
            with contextlib.suppress(OSError):
                if path == self._path or time.time() - path.stat().st_mtime > _MAX_AGE_SECONDS:
                    path.unlink()

    def _compute_digest(self, payload: bytes) -> bytes:
        # With the shapes, so that a file from another revision of the network is rejected too.
        shapes = [tuple(variable.shape) for variable in self._variables]
        return hashlib.sha256(repr(shapes).encode() + payload).digest()
