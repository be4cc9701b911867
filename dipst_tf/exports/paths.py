"""The paths of a result's files, and the checks on whether they may be written."""

import contextlib
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from dipst_tf.core.errors import InputError
from dipst_tf.exports.close_ups import CLOSE_UPS, format_close_ups
from dipst_tf.imaging.files import check_format, check_output
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT
from dipst_tf.provenance.migrations import find_unlisted_sidecars
from dipst_tf.provenance.record import FileDigest, Record, get_record_path, read_record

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
    treatment: Mapping[str, str] = MappingProxyType({})
    """The user's own text for the report, by its heading."""

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "OutputOptions":
        """Take `report`, `layers`, `close_ups` and the report's text from an interface's `arguments`.

        Any non-empty text implies a report. Empty text removes what the treatment had under that heading.
        """
        treatment = {
            heading: str(arguments[heading]) for heading in TEXT_HEADINGS if arguments[heading] is not None
        }
        if arguments["close_ups"] is not None:
            treatment[CLOSE_UPS] = format_close_ups(arguments["close_ups"])
        return cls(arguments["report"] or any(treatment.values()), arguments["layers"], treatment)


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
            raise InputError(f"A layered file cannot hold the floating-point {image.name}. Use a 16-bit copy.")

    def check_paths(self, input_ids: Container[tuple[int, int]], *, force: bool) -> None:
        """Apply `check_output` to every path."""
        for image_path in self.image_paths:
            check_output(image_path, input_ids, force=force)
            check_output(
                get_record_path(image_path),
                input_ids,
                force=force or _is_disposable(get_record_path(image_path), image_path),
            )
        for sidecar_path in self.sidecar_paths:
            check_output(sidecar_path, input_ids, force=force)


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
    try:
        record = read_record(get_record_path(result_path))
    except InputError:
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


def _read_variants(result_path: Path) -> dict[int, tuple[Path, Path, Record]]:
    """Return the image path, record path and record of each further variant beside `result_path`, by its index."""
    variants = {}
    for index, path in enumerate(get_variant_paths(result_path, MAX_VARIANT_COUNT)[1:], 1):
        with contextlib.suppress(InputError):
            variants[index] = path, get_record_path(path), read_record(get_record_path(path))
    return variants


def _is_disposable(record_path: Path, result_path: Path) -> bool:
    """Return whether the record has lost its result, as after a killed save, and holds no passes or text."""
    with contextlib.suppress(InputError):
        record = read_record(record_path)
        return not (result_path.exists() or record.earlier or record.treatment)
    return False


def find_sidecar_images(directory: Path, names: Iterable[str]) -> set[str]:
    """Return those of the relative paths `names` that were written beside a result, and are not results."""
    names, sidecar_names = set(names), set()
    for name in names:
        with contextlib.suppress(InputError):
            companions = read_record(get_record_path(directory / name)).companions
            sidecar_names |= {(Path(name).parent / (digest.path or "")).as_posix() for digest in companions}
    return {name for name in names & sidecar_names if not get_record_path(directory / name).exists()}
