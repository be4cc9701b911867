"""The JSON record that goes beside each result. docs/records.md defines its format."""

import functools
import hashlib
import json
import os
import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from dipst_tf.core.config_files import check_version
from dipst_tf.core.errors import InputError
from dipst_tf.imaging.files import READABLE_SUFFIXES
from dipst_tf.masks.labels import LABELS_BY_NAME, LabelMap, count_labels
from dipst_tf.masks.mask_format import decode_mask_base64, encode_mask_base64
from dipst_tf.provenance.evidence import GuidanceSummary
from dipst_tf.provenance.migrations import migrate_options
from dipst_tf.provenance.options import RestoreOptions

FORMAT_VERSION = 3
_PACKAGES = (
    "dipst-tf",
    "tensorflow",
    "keras",
    "numpy",
    "scipy",
    "pillow",
    "tifffile",
    "opencv-python-headless",
    "onnxruntime",
    "pypatchmatch",
)


class FileDigest(pydantic.BaseModel, frozen=True):
    """Identifies an input or the result. Without a path it came from memory, or is part of the installation."""

    path: str | None = None
    sha256: str

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, include_path: bool = True) -> Self:
        try:
            status = Path(path).stat()
            digest = (
                _hash_file(Path(path))
                if include_path
                else _hash_installed_file(Path(path), status.st_size, status.st_mtime_ns)
            )
        except OSError as error:
            raise InputError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error
        return cls(path=str(Path(path).resolve()) if include_path else None, sha256=digest)

    def find_file(self) -> Path | None:
        """Return the file at `path`, which must be absolute, unless it has gone or changed."""
        if self.path and Path(self.path).is_file() and self.from_file(self.path).sha256 == self.sha256:
            return Path(self.path)
        return None


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _hash_installed_file(path: Path, size: int, modified: int) -> str:
    return _hash_file(path)


class DetectionSummary(pydantic.BaseModel, frozen=True):
    """What detection found, before any dilation."""

    pixels: dict[str, int]
    """By kind."""
    mask_png: str
    """In base64."""

    @classmethod
    def from_label_map(cls, label_map: LabelMap) -> Self:
        pixel_counts = count_labels(label_map.values)
        counts = {name: int(pixel_counts[label]) for name, label in LABELS_BY_NAME.items()}
        return cls(pixels=counts, mask_png=encode_mask_base64(label_map))


class Record(RestoreOptions, frozen=True):
    version: int = FORMAT_VERSION
    method: str
    seed: int
    precision: str | None
    variant: tuple[int, int] | None = None
    """Which of how many variants this is, counted from 1, if the run made several."""
    settings: dict[str, Any]
    inputs: dict[str, FileDigest]
    detection: DetectionSummary | None = None
    evidence: GuidanceSummary | None = None
    history: FileDigest | None = None
    """The table of the optimiser's loss terms, if one was written."""
    mask_png: str | None = None
    """What this pass filled, in base64."""
    labels_png: str | None = None
    """The same with its kinds, and all that was excluded. None if there are neither."""
    lacunae_png: str | None = None
    """The losses that had the treatment `lacunae`, whether or not that changed them. None if there are none."""
    covered_values: str | None = None
    """The earlier passes' values that this pass replaced, as `encode_values` gives them."""
    unretouched_values: str | None = None
    """This pass's fill before its retouching, if it has both."""
    refilled: bool = True
    """False if this pass only retouched the earlier ones' fills."""
    earlier: list["Record"] = pydantic.Field(default_factory=list)
    """The passes before this one, in order."""
    source_was_restored: bool = False
    """The source already held fills, and their record was not found."""
    treatment: dict[str, str] = pydantic.Field(default_factory=dict)
    lost_pixels: int
    versions: dict[str, str]
    started: str
    seconds: float
    pixels_sha256: str
    result: FileDigest | None = None
    companions: list[FileDigest] = pydantic.Field(default_factory=list)

    def decode_hole_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return a boolean mask of `shape` (H, W), True at the pixels that this pass filled."""
        return decode_mask_base64(self.mask_png or "", shape).damage_mask

    def decode_labels(self, shape: tuple[int, ...]) -> LabelMap:
        """Return the labels of `shape` (H, W): what this pass filled, by kind, and what was excluded from it."""
        return decode_mask_base64(self.labels_png or self.mask_png or "", shape)

    def decode_lacuna_mask(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return a boolean mask of `shape` (H, W), True in this pass's lacunae, or None if it has none."""
        return decode_mask_base64(self.lacunae_png, shape).damage_mask if self.lacunae_png else None

    def list_input_paths(self) -> list[Path]:
        """Return the paths of every pass's inputs and history."""
        digests = [
            digest for record in (*self.earlier, self) for digest in (*record.inputs.values(), record.history)
        ]
        return [Path(digest.path) for digest in digests if digest and digest.path]

    def resolve_paths(self, record_path: Path) -> "Record":
        """Return a copy with absolute paths, given the path of the file that it was read from."""
        return self.map_paths(lambda stored_path: str((record_path.parent / stored_path).resolve()))

    def matches_file(self, result: Path) -> bool:
        """Whether that file is, byte for byte, the one that was written."""
        return self.result is not None and self.result.sha256 == FileDigest.from_file(result).sha256

    def map_paths(self, map_path: Callable[[str], str]) -> "Record":
        """Apply `map_path` to the paths of the inputs and the history, in every pass."""

        def map_digest(digest: FileDigest) -> FileDigest:
            return digest.model_copy(update={"path": digest.path and map_path(digest.path)})

        changed_fields = {
            "inputs": {role: map_digest(digest) for role, digest in self.inputs.items()},
            "history": self.history and map_digest(self.history),
            "earlier": [record.map_paths(map_path) for record in self.earlier],
        }
        return self.model_copy(update=changed_fields)

    def to_json(self, result_path: Path, result: FileDigest, sidecars: list[FileDigest]) -> bytes:
        """Serialise the record, with paths relative to its own directory, so that a project can be moved whole."""
        directory = result_path.parent.resolve()

        def make_relative(path: str) -> str:
            return (
                Path(os.path.relpath(path, directory)).as_posix()
                if Path(path).anchor == directory.anchor
                else path
            )

        relocated = self.map_paths(make_relative).model_copy(update={"result": result, "companions": sidecars})
        return json.dumps(relocated.model_dump(), indent=2).encode() + b"\n"  # it escapes any file name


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


def read_record(path: Path) -> Record:
    """Read a record of any supported format."""
    try:
        values = json.loads(path.read_bytes())
        check_version(values["version"], FORMAT_VERSION, f"The record {path}")
        record = Record.model_validate(values)
        return record.model_copy(update=migrate_options(record.options, record.version))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the record {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a restoration record. Name the .json file beside a result.") from error


def hash_pixels(pixels: np.ndarray) -> str:
    """Return the SHA-256 of the values of `pixels` in row order and little-endian, which no file
    format affects.
    """
    return hashlib.sha256(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data).hexdigest()


@functools.cache
def get_software_versions() -> dict[str, str]:
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return {name: metadata.version(name) for name in _PACKAGES} | system
