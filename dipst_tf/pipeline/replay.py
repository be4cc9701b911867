"""Computes a recorded treatment again, fills included."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dipst_tf.core.errors import InputError
from dipst_tf.core.process import select_kernels
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.pipeline.result import Restoration
from dipst_tf.pipeline.run import render_result
from dipst_tf.provenance.inputs import InputLocator
from dipst_tf.provenance.migrations import replay_record
from dipst_tf.provenance.reading import has_recorded_pixels, read_record
from dipst_tf.provenance.record import Record, locate_result
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.fill import Fill, get_software_versions, get_utc_time
from dipst_tf.treatment.inpainting import ComputedFill, compute_fill
from dipst_tf.treatment.parts import FileDigest

_FILLING_FRACTION = 0.9  # of the progress bar

log = logging.getLogger(__name__)


class ReplayResult(NamedTuple):
    result: Restoration
    matches: bool
    """Whether every pixel is the recorded one."""
    changes: list[str]
    """How this installation, or the file in the result's place, differs from the recorded one."""


def redo(
    record: str | os.PathLike[str],
    *,
    moved: Mapping[str, str | os.PathLike[str]] | None = None,
    server: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ReplayResult:
    """Compute the treatment of `record` again. `moved` maps an input's role, such as "guide", to its path."""
    start_time, path, locator = get_utc_time(), Path(record), InputLocator(moved or {}, server)
    stored = read_record(path)
    parts = stored.passes or stored.treatment.fills
    select_kernels(
        next((part.versions["kernels"] for part in reversed(parts) if "kernels" in part.versions), None)
    )
    roles = dict.fromkeys(["source", *(role for part in parts for role in part.inputs)])
    if unknown_roles := {key.rpartition(".")[2] for key in locator.moved} - roles.keys():
        text = f"The record has no {min(unknown_roles)}. Its inputs are {', '.join(roles)}."
        raise InputError(text, code="input_unknown", parameter="moved", value=min(unknown_roles))
    scan_path = locator.locate_file("source", stored.treatment.scan.file)
    scan, fill_progress = read_image(scan_path, "painting"), scale_progress(progress, 0, _FILLING_FRACTION)
    if stored.passes:
        treatment, computed = replay_record(stored, scan, locator, fill_progress), None
    else:
        treatment, computed = _recompute_fills(stored.treatment, scan, locator, fill_progress)
    treatment = treatment.replace(scan=treatment.scan.replace(file=FileDigest.from_file(scan_path)))

    files = path, *stored.treatment.list_paths(), *map(Path, locator.moved.values())
    rendering_progress = scale_progress(progress, _FILLING_FRACTION, 1 - _FILLING_FRACTION)
    edited_parts: list[int | str] = [len(treatment.fills) - 1, *treatment.steps]
    result = render_result(scan, [(treatment, computed)], files, start_time, rendering_progress, edited_parts)
    result = Restoration(dataclasses.replace(result.data, replayed_record=path))
    if (result_path := locate_result(path, stored)).is_file() and not has_recorded_pixels(stored, result_path):
        return ReplayResult(result, False, [f"{result_path} is not the image that was recorded"])
    return ReplayResult(
        result, result.record.pixels_sha256 == stored.pixels_sha256, _list_changes(stored, treatment)
    )


def _recompute_fills(
    stored: Treatment, scan: ImageData, locator: InputLocator, progress: ProgressCallback
) -> tuple[Treatment, ComputedFill | None]:
    count, treatment, computed = len(stored.fills), stored.replace(fills=()), None
    rebuilt = [  # all first, so that a missing file is named before any work
        locator.rebuild_options(fill, number, count) if fill.is_replayable else (fill, None)
        for number, fill in enumerate(stored.fills, 1)
    ]
    for index, (fill, options) in enumerate(rebuilt):
        if options:
            (computed,) = compute_fill(
                Canvas(treatment, scan), fill, options, scale_progress(progress, index / count, 1 / count)
            )
            fill = computed.fill
        else:
            log.info("Fill %d drew on an older record's retouching, so its stored pixels are used.", index + 1)
        treatment = treatment.replace(fills=(*treatment.fills, fill))
    return treatment, computed


def _list_changes(stored: Record, replayed: Treatment) -> list[str]:
    """Return how the software and the installed weights differ from the recorded ones."""
    parts = [item for item in stored.passes if item.refilled] or stored.treatment.fills
    changes = []
    pairs: list[tuple[Any, Fill | None]] = [*zip(parts, replayed.fills, strict=False), (stored, None)]
    for part, fill in pairs:
        versions = part.versions | (fill.versions if fill else {}) | get_software_versions()
        changes += [
            f"{name} was {old} and is {versions[name]}"
            for name, old in part.versions.items()
            if versions[name] != old
        ]
        changes += [
            f"the {role} file differs"
            for role, digest in (fill.inputs if fill else {}).items()
            if role in ("weights", "generator") and part.inputs.get(role, digest).sha256 != digest.sha256
        ]
    return list(dict.fromkeys(changes))
