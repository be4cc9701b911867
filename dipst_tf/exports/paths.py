"""The paths of a result's files, and the checks on whether they may be written."""

import contextlib
import functools
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from dipst_tf.core.atomic import recover_batch
from dipst_tf.core.errors import InputError, make_output_error
from dipst_tf.exports.close_ups import CLOSE_UPS, format_close_ups
from dipst_tf.imaging.files import check_format, check_output
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT
from dipst_tf.provenance.migrations import find_unlisted_sidecars
from dipst_tf.provenance.reading import find_record, read_record
from dipst_tf.provenance.record import Record, get_record_path
from dipst_tf.treatment.parts import FileDigest

TEXT_HEADINGS = "title", "number", "artist", "medium", "condition", "conservator", "notes"


def get_variant_paths(result_path: Path, count: int) -> list[Path]:
    return [
        result_path,
        *(
            result_path.with_name(f"{result_path.stem}.variant{n}{result_path.suffix}")
            for n in range(2, count + 1)
        ),
    ]


def get_uncertainty_map_path(result_path: Path) -> Path:
    return result_path.with_name(f"{result_path.stem}.disagreement.png")


def get_report_path(result_path: Path) -> Path:
    return result_path.with_name(result_path.name + ".html")


def get_mask_path(result_path: Path) -> Path:
    return result_path.with_name(f"{result_path.stem}.mask.png")


def get_fill_path(result_path: Path) -> Path:
    return result_path.with_name(
        f"{result_path.stem}.fill{result_path.suffix if result_path.suffix.lower() != '.webp' else '.png'}"
    )


def get_layers_path(result_path: Path, *, needs_psb: bool = False) -> Path:
    return result_path.with_name(f"{result_path.stem}.layers.{'psb' if needs_psb else 'psd'}")


class OutputOptions(NamedTuple):
    """What is to be written besides a result and its record."""

    report: bool = False
    layers: bool = False
    text: Mapping[str, str] = MappingProxyType({})
    """The user's own text for the report, by its heading."""

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "OutputOptions":
        """Take `report`, `layers`, `close_ups` and the report's text from an interface's `arguments`.

        Any non-empty text implies a report. Empty text removes what the treatment had under that heading.
        """
        text = {heading: str(arguments[heading]) for heading in TEXT_HEADINGS if arguments[heading] is not None}
        if arguments["close_ups"] is not None:
            text[CLOSE_UPS] = format_close_ups(arguments["close_ups"])
        return cls(arguments["report"] or any(text.values()), arguments["layers"], text)


class Outputs(NamedTuple):
    """The files that one run writes."""

    result_path: Path
    options: OutputOptions
    variant_count: int = 1
    has_detection: bool = False
    needs_psb: bool = False
    """Too large for a .psd."""

    @property
    def image_paths(self) -> list[Path]:
        """The path of each variant's image. Each has a record beside it."""
        return get_variant_paths(self.result_path, self.variant_count)

    @property
    def sidecar_paths(self) -> list[Path]:
        result_path, (report, layers, _) = self.result_path, self.options
        requested_paths = {
            get_mask_path(result_path): self.has_detection or layers,
            get_fill_path(result_path): layers,
            get_layers_path(result_path, needs_psb=self.needs_psb): layers,
        }
        requested_paths |= {
            get_report_path(result_path): report,
            get_uncertainty_map_path(result_path): self.variant_count > 1,
        }
        return [path for path, is_requested in requested_paths.items() if is_requested]

    def check_formats(self, image: ImageData) -> None:
        """Refuse output formats that cannot hold `image`."""
        check_format(image, self.result_path)
        if self.options.layers and image.pixels.dtype.kind == "f":
            text = f"A layered file cannot hold the floating-point {image.name}. Use a 16-bit copy."
            raise InputError(text, code="layers_unsupported", parameter="layers", value=True)

    def check_paths(self, input_ids: Container[tuple[int, int]], *, force: bool) -> None:
        """Apply `check_output` to every path. Of the sidecars, `force` replaces only unchanged ones."""
        recover_batch(self.result_path)
        for image_path in self.image_paths:
            check_output(image_path, input_ids, force=force)
            check_output(get_record_path(image_path), input_ids, force=force or _is_disposable(image_path))
        for sidecar_path in self.sidecar_paths:
            check_output(sidecar_path, input_ids, force=force)
        existing_paths = {path for path in (*self.image_paths[1:], *self.sidecar_paths) if path.exists()}
        if existing_paths and (other_paths := existing_paths - find_unmodified_sidecars(self.result_path)):
            for path in sorted(other_paths):
                if not find_dependent_results(path, self.result_path, with_inputs=False):
                    cause = f"{path} has been changed, or was not written with {self.result_path.name}."
                    raise make_output_error(
                        path, f"{cause} Move it away, or choose another name.", "output_changed"
                    )


def list_existing_sidecars(result_path: Path) -> list[Path]:
    """Return the existing files beside `result_path` that have the name of one of its sidecars."""
    variants = get_variant_paths(result_path, MAX_VARIANT_COUNT)[1:]
    names = [
        *variants,
        *map(get_record_path, variants),
        *Outputs(result_path, OutputOptions(True, True), 2).sidecar_paths,
        get_layers_path(result_path, needs_psb=True),
    ]
    return [path for path in names if os.path.isfile(path)]  # noqa: PTH113  (Path raises for a name that is too long)


def find_unmodified_sidecars(result_path: Path) -> set[Path]:
    """Return the sidecars that were written with `result_path` and have not changed since."""
    if not (record := find_record(result_path)):
        return set()
    if record.version == 1:
        return find_unlisted_sidecars(
            record,
            _read_variants(result_path),
            get_uncertainty_map_path(result_path),
            get_report_path(result_path),
        )
    written = {(digest.path, digest.sha256) for digest in record.companions}
    return {
        path
        for path in list_existing_sidecars(result_path)
        if (path.name, FileDigest.from_file(path).sha256) in written
    }


def find_dependent_results(path: Path, result_path: Path, *, with_inputs: bool = True) -> list[Path]:
    """Return the other results beside `result_path` that have the file at `path` as a sidecar or an input."""
    variant_paths = get_variant_paths(result_path, MAX_VARIANT_COUNT)
    key, dependent_paths = (path.name, FileDigest.from_file(path).sha256), []
    for record_path in path.parent.glob("*.*.json"):
        if (other_path := record_path.with_suffix("")) not in variant_paths and other_path.is_file():
            status = record_path.stat()
            sidecars, inputs = _list_recorded_files(record_path.resolve(), status.st_size, status.st_mtime_ns)
            dependent_paths += [other_path] * (key in sidecars or (with_inputs and path.resolve() in inputs))
    return dependent_paths


@functools.cache
def _list_recorded_files(path: Path, _size: int, _modified: int) -> tuple[set[tuple[str | None, str]], set[Path]]:
    """Return the name and hash of each sidecar in the record at `path`, and the paths of its inputs."""
    with contextlib.suppress(InputError):
        record = read_record(path)
        return {(digest.path, digest.sha256) for digest in record.companions}, set(record.treatment.list_paths())
    return set(), set()


def _read_variants(result_path: Path) -> dict[int, tuple[Path, Path, Record]]:
    """Return the image path, record path and record of each further variant beside `result_path`, by its index."""
    paths = enumerate(get_variant_paths(result_path, MAX_VARIANT_COUNT)[1:], 1)
    return {index: (path, get_record_path(path), record) for index, path in paths if (record := find_record(path))}


def _is_disposable(result_path: Path) -> bool:
    """Return whether the record has lost its result, as after a killed save, and holds no edits or text."""
    record = None if result_path.exists() else find_record(result_path)
    return bool(record and not record.is_edited and not record.treatment.report.text)


def find_sidecar_images(directory: Path, names: Iterable[str]) -> set[str]:
    """Return those of the relative paths `names` that were written beside a result, and are not results."""
    names, sidecar_names = set(names), set()
    for name in names:
        if record := find_record(directory / name):
            sidecar_names |= {(Path(name).parent / (digest.path or "")).as_posix() for digest in record.companions}
    return {name for name in names & sidecar_names if not get_record_path(directory / name).exists()}
