"""Reads a record of any format, and finds the scan and the treatment that a user's painting stands for."""

import contextlib
import dataclasses
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dipst_tf.core.atomic import recover_batch
from dipst_tf.core.config_files import check_version
from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.imaging.files import ImageSource, get_source_path, read_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.metadata import is_reconstruction
from dipst_tf.provenance import migrations
from dipst_tf.provenance.record import FORMAT_VERSION, Record, get_record_path, locate_result
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.parts import FileDigest, hash_pixels
from dipst_tf.treatment.scan import Scan

log = logging.getLogger(__name__)


def read_record(path: Path) -> Record:
    """Read a record of any supported format. Its treatment's paths become absolute."""

    def resolve_path(stored_path: str) -> str:
        return str((path.parent / stored_path).resolve())

    try:
        recover_batch(path.with_suffix(""))
        values = json.loads(path.read_bytes())
        check_version(values["version"], FORMAT_VERSION, f"The record {path}")
        if int(float(values["version"])) < FORMAT_VERSION:
            return migrations.read_older_record(values, resolve_path)
        record = Record.model_validate(values | {"passes": ()})
        return record.replace(treatment=record.treatment.map_paths(resolve_path))
    except InputError:
        raise
    except OSError as error:
        text = f"Cannot read the record {path}: {error.strerror}."
        raise InputError(text, code="record_unreadable", parameter="record", value=path) from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        text = f"{path} is not a restoration record. Name the .json file beside a result."
        raise InputError(text, code="record_invalid", parameter="record", value=path) from error


def find_record(result_path: Path) -> Record | None:
    """Return the record beside `result_path`, or None if there is no readable one."""
    with contextlib.suppress(InputError):
        return read_record(get_record_path(result_path))
    return None


def has_recorded_pixels(record: Record, result_path: Path) -> bool:
    """Return whether the existing file at `result_path` is the record's picture, even if saved again."""
    with contextlib.suppress(InputError):
        return record.matches_file(result_path) or (
            hash_pixels(read_image(result_path, "result").pixels) == record.pixels_sha256
        )
    return False


class OpenTreatment(NamedTuple):
    treatment: Treatment
    scan: ImageData
    """Its pixels are the caller's to change."""
    files: tuple[Path, ...] = ()
    """The record and its result, which no later output replaces."""
    is_new: bool = False


def open_treatment(
    painting: ImageSource, after: str | os.PathLike[str] | Treatment | None = None
) -> OpenTreatment:
    """Return the treatment of `painting` that `after` names, or else a new one.

    One of our results, with its record beside it, stands for its scan and its treatment.
    """
    image, digest = read_image(painting, "painting"), FileDigest.from_source(painting)
    if isinstance(painting, np.ndarray):
        image = dataclasses.replace(image, pixels=image.pixels.copy())
    if isinstance(after, Treatment):
        return OpenTreatment(after.replace(scan=after.scan.replace(file=digest)), image)
    painting_path = get_source_path(painting)
    record_path = Path(after) if after else painting_path and get_record_path(painting_path)
    record = read_record(Path(after)) if after else painting_path and find_record(painting_path)
    if record and record_path:
        recorded_scan = record.treatment.scan.file
        is_scan = digest.sha256 == recorded_scan.sha256
        is_result = not (is_scan and after) and hash_pixels(image.pixels) == record.pixels_sha256
        if is_result and not after:
            log.info("The painting %s is an earlier result, and stands for its scan and its treatment.", painting)
        if is_scan and (after or is_result):
            return _open_record(record, record_path, image, digest)
        if is_result and (scan_path := recorded_scan.find_file()):
            del image  # a large scan is not held twice
            return _open_record(record, record_path, read_image(scan_path, "painting"), recorded_scan)
        if after and is_result:
            raise InputError(
                f"The scan of the {image.name} has moved or changed.",
                hint=("Name it in place of the result, with ", Option("after"), "."),
                code="input_changed",
                value=after,
            )
        if after:
            text = f"{after} is the record of another scan than the {image.name}."
            raise InputError(text, code="record_of_other_scan", parameter="after", value=after)
    if was_restored := is_reconstruction(image.metadata) or bool(record and not is_scan):
        log.warning(
            "The %s is itself a reconstruction, and which of its pixels are fills is not known.", image.name
        )
    return OpenTreatment(Treatment(scan=Scan(file=digest, was_restored=was_restored)), image, is_new=True)


def _open_record(record: Record, path: Path, scan: ImageData, scan_digest: FileDigest) -> OpenTreatment:
    result_path = locate_result(path, record)
    if result_path.is_file() and not has_recorded_pixels(record, result_path):  # its edits would be dropped
        text = f"The result {result_path} is not the image that {path} records. Make that again with dipst redo."
        raise InputError(text, code="result_changed", parameter="after", value=path)
    treatment = migrations.migrate_result(record, path, scan) if record.passes else record.treatment
    return OpenTreatment(
        treatment.replace(scan=treatment.scan.replace(file=scan_digest)), scan, (path, result_path)
    )
