"""Writes the optimiser's history while it runs, so that a diverged or interrupted run leaves one too."""

import contextlib
import csv
import io
import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Message, Option
from dipst_tf.imaging.files import check_output, write_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.methods.history import HistoryRecorder, Optimization
from dipst_tf.treatment.parts import FileDigest

if TYPE_CHECKING:
    from tensorboard.summary import Writer

LOSSES_FILE = "losses.csv"
_PREDICTION_PATTERN = "prediction_[0-9][0-9][0-9]_[0-9][0-9][0-9][0-9][0-9]*.png"
# Other programs write files of these names too, so ours are recognised by their first bytes.
_SIGNATURES = {LOSSES_FILE: b"optimization,step,", "events.out.tfevents.*": b"optimization_1/total"}
_SIGNATURE_BYTES = 4096
_UNFINISHED_PREFIX = ".unfinished-"

log = logging.getLogger(__name__)


def _get_variant_directory(directory: Path, variant_index: int) -> Path:
    return directory / f"variant{variant_index + 1}" if variant_index else directory


def check_history_directory(
    directory: Path, inputs: Container[tuple[int, int]], request_hash: str, *, force: bool
) -> None:
    """Refuse a `directory` that is not writable, or without `force` one that already holds a history.

    The history of an interrupted run of the same request, by its `request_hash`, may be replaced.
    """
    existing_files = _find_history_files(directory)
    for path in (directory / LOSSES_FILE, *existing_files):
        check_output(path, inputs, force=True)
    if (table_path := directory / LOSSES_FILE).exists() and table_path not in existing_files:
        text = f"{table_path} is not an optimiser's history, so it is not replaced. Choose another directory."
        raise InputError(text, code="output_foreign", parameter="history", value=directory)
    is_interrupted = any(directory.glob(f"**/{_UNFINISHED_PREFIX}{request_hash}"))
    if existing_files and not force and not is_interrupted:
        raise InputError(
            f"The history directory {directory} already holds {existing_files[0].relative_to(directory)}. "
            "Choose another directory, or on the command line replace its history with --force.",
            code="output_exists",
            parameter="history",
            value=directory,
        )


def _find_history_files(directory: Path) -> list[Path]:
    def has_signature(path: Path, signature: bytes) -> bool:
        with path.open("rb") as file:
            return signature in file.read(_SIGNATURE_BYTES)

    return [
        path
        for prefix in ("", "variant[0-9]*/")
        for pattern, signature in (_SIGNATURES | {_PREDICTION_PATTERN: b""}).items()
        for path in directory.glob(prefix + pattern)
        if path.is_file() and has_signature(path, signature)
    ]


@contextlib.contextmanager
def write_history(
    directory: Path | None, request_hash: str, recorder: HistoryRecorder, variant_index: int
) -> Iterator[None]:
    """Replace a variant's history in `directory`, unless that is None, with the steps that `recorder` gets."""
    if directory is None:
        yield
        return
    directory = _get_variant_directory(directory, variant_index)
    with contextlib.closing(_HistoryWriter(directory, request_hash)) as writer:
        recorder.listener = writer.write_step
        yield
    (directory / f"{_UNFINISHED_PREFIX}{request_hash}").unlink(missing_ok=True)


def hash_history(
    directory: Path | None, optimizations: Sequence[Optimization], variant_index: int
) -> FileDigest | None:
    """Return the record's entry for the history in `directory`, or None if none was written."""
    if directory is None:
        return None
    if not optimizations:
        log.warning(
            Message(
                f"No history was written to {directory}, since no loss was optimised.",
                hint=("To optimise every loss, use ", Option("config", "dipst_best.yaml"), "."),
                code="history_empty",
            )
        )
        return None
    return FileDigest.from_file(_get_variant_directory(directory, variant_index) / LOSSES_FILE)


class _HistoryWriter:
    def __init__(self, directory: Path, request_hash: str) -> None:
        self._directory, self._request_hash = directory, request_hash
        self._rows: list[dict[str, float]] = []
        self._event_writer: Writer | None = None

    def write_step(
        self, optimization_number: int, step: int, losses: Mapping[str, float], prediction: np.ndarray | None
    ) -> None:
        """Append one step's loss terms, and write any uint8 `prediction` (H, W, 3) with the table so far."""
        # Opened at the first step, so that a run that fails on its inputs deletes nothing.
        self._event_writer = self._event_writer or self._open_event_writer()
        self._rows.append({"optimization": optimization_number, "step": step, **losses})
        for name, value in losses.items():
            self._event_writer.add_scalar(f"optimization_{optimization_number}/{name}", value, step)
        if prediction is not None:
            path = self._directory / f"prediction_{optimization_number:03}_{step:05}.png"
            write_image(ImageData(prediction, "prediction"), path)
            self._write_csv()
            self._event_writer.flush()

    def close(self) -> None:
        if self._event_writer:
            self._event_writer.close()
            self._write_csv()

    def _open_event_writer(self) -> "Writer":
        from tensorboard.summary import Writer

        for path in (*_find_history_files(self._directory), *self._directory.glob(f"{_UNFINISHED_PREFIX}*")):
            path.unlink()
        self._directory.mkdir(parents=True, exist_ok=True)
        (self._directory / f"{_UNFINISHED_PREFIX}{self._request_hash}").touch()
        return Writer(str(self._directory.absolute()))

    def _write_csv(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(self._rows[0]))
        writer.writeheader()
        writer.writerows(self._rows)
        with write_atomically(self._directory / LOSSES_FILE) as file:
            file.write(text.getvalue().encode())
