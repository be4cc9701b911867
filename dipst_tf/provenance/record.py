"""The JSON record that goes beside each result. docs/records.md defines its format."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from dipst_tf.imaging.files import READABLE_SUFFIXES
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.parts import FileDigest, Part

FORMAT_VERSION = 4


class Record(Part, frozen=True):
    version: int = FORMAT_VERSION
    pixels_sha256: str
    result: FileDigest | None = None
    companions: tuple[FileDigest, ...] = ()
    """The other files that were written with the result. These paths and the result's are names alone."""
    request_sha256: str = ""
    """Identifies the request that made it, so that a directory's finished paintings are skipped."""
    is_edited: bool = False
    """Whether that request edited an earlier treatment."""
    versions: dict[str, str]
    started: str
    seconds: float
    treatment: Treatment
    passes: tuple[Any, ...] = pydantic.Field(default=(), exclude=True)
    """Of an older format. `treatment` then has only its files and its report, until it is migrated."""

    def matches_file(self, result: Path) -> bool:
        """Whether that file is, byte for byte, the one that was written."""
        return self.result is not None and self.result.sha256 == FileDigest.from_file(result).sha256

    def to_json(self, result_path: Path, result: FileDigest, sidecars: list[FileDigest]) -> bytes:
        """Serialise the record, with paths relative to its own directory, so that a project can be moved whole."""
        directory = result_path.parent.resolve()

        def make_relative(path: str) -> str:
            return (
                Path(os.path.relpath(path, directory)).as_posix()
                if Path(path).anchor == directory.anchor
                else path
            )

        treatment = self.treatment.map_paths(make_relative)
        record = self.replace(treatment=treatment, result=result, companions=tuple(sidecars))
        return json.dumps(record.model_dump(), indent=2).encode() + b"\n"  # it escapes any file name


def hash_request(options: Mapping[str, Any], inputs: Mapping[str, FileDigest], settings: Mapping[str, Any]) -> str:
    """Return a record's `request_sha256`, from the given options, the input files and the method's settings."""
    content = options, {role: digest.sha256 for role, digest in inputs.items()}, settings
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def get_record_path(result: Path) -> Path:
    return result.with_name(result.name + ".json")


def is_record_of(record_path: Path, result_path: Path) -> bool:
    return record_path.resolve() == get_record_path(result_path).resolve()


def locate_result(record_path: Path, record: Record) -> Path:
    """Return the path of a record's result. A pair that was renamed together stays a pair."""
    paired_path = record_path.with_suffix("")
    recorded_path = (
        record_path.parent / record.result.path if record.result and record.result.path else paired_path
    )
    is_paired = paired_path.suffix.lower() in READABLE_SUFFIXES
    return paired_path if is_paired and (paired_path.exists() or not recorded_path.exists()) else recorded_path
