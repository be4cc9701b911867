"""The zip files that a user downloads: a result with all that is filed, or what a damaged project still holds."""

import functools
import os
import shutil
import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.exports.damage_map import DamageMap
from dipst_tf.exports.paths import TEXT_HEADINGS
from dipst_tf.exports.report import measure_result
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import MAP_SUFFIXES, read_image
from dipst_tf.pipeline.run import reopen_result
from dipst_tf.projects import results
from dipst_tf.projects.options import ProjectOptions
from dipst_tf.projects.project import Project
from dipst_tf.projects.worker import Job
from dipst_tf.provenance.record import get_record_path
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment

_NO_LAYERS_NOTICE = "It has no layers, since a layered file cannot hold a floating-point scan."


def get_archive_path(project: Project, result_number: int) -> Path:
    """Return where `start_archive` writes."""
    return project.directory / "scratch" / f"{results.get_download_name(project, result_number)}.zip"


def start_archive(project: Project, result_number: int) -> None:
    """Pack the selected result. Only the last archive is kept."""
    results.require_selected(project, result_number)
    project.require_idle()
    target = get_archive_path(project, result_number)
    shutil.rmtree(target.parent, ignore_errors=True)

    def announce_archive(_: Job, has_layers: bool) -> None:
        project.set_message(f"{target.name} is ready." + ("" if has_layers else f" {_NO_LAYERS_NOTICE}"))

    arguments = project.scan, results.get_result_path(project, result_number), project.options, target
    project.start_task("Packing the archive", write_archive, *arguments, on_success=announce_archive)


def write_archive(
    scan: Path, result: Path, options: ProjectOptions, target: Path, progress: ProgressCallback
) -> bool:
    """Write a zip file at `target` with all outputs, staged beside it, and return whether they include layers."""
    directory = target.with_suffix("")
    name = directory.name
    inputs = directory / "inputs"
    inputs.mkdir(parents=True)

    @functools.cache
    def copy_input(path: str) -> str:
        copy = inputs / unicodedata.normalize("NFC", Path(path).name)
        if os.path.lexists(copy):  # as each fill has its own marks.png
            copy = inputs / f"{len(list(inputs.iterdir()))}_{copy.name}"
        return str(shutil.copyfile(path, copy).resolve())

    def prepare_treatment(canvas: Canvas) -> Treatment:
        """Take the project's present resolution and least area, in such a way that they change no pixel."""
        treatment = canvas.treatment.map_paths(copy_input)
        return treatment.replace(
            scan=treatment.scan.replace(dpi=options.dpi or None),
            presentation=treatment.presentation.fix_stroke_widths(canvas),
            report=treatment.report.replace(min_area=options.min_area or None),
        )

    restoration = reopen_result(scan, get_record_path(result), scale_progress(progress, 0, 0.2), prepare_treatment)
    has_layers = restoration.pixels.dtype.kind != "f"
    text = options.model_dump(include=set(TEXT_HEADINGS))
    restoration.save(
        directory / f"{name}{result.suffix}", report=True, layers=has_layers, close_ups=options.close_ups, **text
    )
    if not has_layers:
        (directory / "README.txt").write_text(
            f"This is the archive of a digital restoration. {_NO_LAYERS_NOTICE}\n"
        )
    progress(0.7)
    scan_image = render_for_display(read_image(scan, "scan"))
    damage_map = DamageMap.from_scan(scan_image, measure_result(restoration.data), scan.name)
    for suffix in MAP_SUFFIXES:
        damage_map.save(directory / f"{name}.map{suffix}")
    progress(0.9)
    with write_atomically(target) as file:
        write_zip(file, directory.parent, [directory])
    shutil.rmtree(directory)
    return has_layers


def write_zip(file: BinaryIO, root: Path, directories: Iterable[Path]) -> None:
    """Write every regular file under `directories` to a zip `file`, by its path from `root`."""
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as zipped:
        for path in sorted(path for directory in directories for path in directory.rglob("*")):
            # No entries for directories: Info-ZIP decodes their accented names differently from those of files.
            if path.is_file() and path.resolve().is_relative_to(root.resolve()):
                zipped.write(path, path.relative_to(root))
