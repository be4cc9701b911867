"""Publishes a generator as the next numbered SavedModel version."""

import logging
import os
import shutil
import tempfile
from pathlib import Path

import filelock

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.files import check_output
from dipst_tf.networks.weights import find_generator
from dipst_tf.serving import PROVENANCE_FILE, WARMUP_FILE, list_versions
from dipst_tf.serving.provenance import build_provenance, format_provenance
from dipst_tf.serving.wire import encode_request

_LOCK_FILE = ".lock"

log = logging.getLogger(__name__)


def export_generator(model: str | os.PathLike[str] | None, base: str | os.PathLike[str]) -> Path:
    """`model` is a run, a .keras file, or None for the shipped weights. Returns the new version's directory."""
    source, base = find_generator(model), Path(base)
    if (base / "saved_model.pb").exists():
        raise InputError(
            f"{base} is itself a version. Name the directory that holds the versions.",
            code="output_is_version",
            parameter="base",
            value=base,
        )
    check_output(base / _LOCK_FILE, force=True)
    base.mkdir(parents=True, exist_ok=True)
    # The server assumes that a numbered directory is complete, so the version is written under another name.
    with tempfile.TemporaryDirectory(prefix=".dipst-", dir=base) as temporary_directory:
        draft = Path(temporary_directory, "draft")
        # A run in progress may replace `source`, and the hash must be that of the exported weights.
        snapshot = Path(shutil.copyfile(source, draft.with_name(source.name)))
        try:
            _write_saved_model(snapshot, draft)
            provenance = build_provenance(source, snapshot)
        except InputError as error:
            if str(snapshot) not in str(error):  # it is not about the file
                raise
            raise InputError(
                f"{source} is damaged. Use another copy.", code="model_invalid", parameter="model", value=source
            ) from error
        (draft / PROVENANCE_FILE).write_text(provenance.model_dump_json(indent=2) + "\n", encoding="utf-8")
        with filelock.FileLock(base / _LOCK_FILE):
            version_directory = draft.rename(base / str(max(list_versions(base), default=0) + 1))
    log.info("%s", format_provenance(source, provenance))
    return version_directory


def _write_saved_model(source: Path, directory: Path) -> None:
    from dipst_tf.core.runtime import tf
    from dipst_tf.networks.generator import load_generator
    from dipst_tf.serving.messages import predict_pb2, prediction_log_pb2
    from dipst_tf.serving.signatures import build_archive, build_warmup_inputs

    build_archive(load_generator(source)).write_out(str(directory), verbose=False)
    (directory / WARMUP_FILE).parent.mkdir()
    with tf.io.TFRecordWriter(str(directory / WARMUP_FILE)) as records:
        for signature, inputs in build_warmup_inputs():
            log = prediction_log_pb2.PredictionLog(
                predict_log={
                    "request": predict_pb2.PredictRequest.FromString(encode_request("", None, signature, inputs))
                }
            )
            records.write(log.SerializeToString())
