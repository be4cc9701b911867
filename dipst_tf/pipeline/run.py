"""Runs a request: opens its treatment, edits it, and renders the result."""

import datetime
import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from dipst_tf.core.messages import Message
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.exports.history import check_history_directory
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.exports.result_data import ResultData, Variant
from dipst_tf.exports.writer import write_result
from dipst_tf.imaging.files import ImageSource, get_file_ids, get_source_path
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.pipeline.editing import EditedTreatment, check_fill_options, edit_scan_and_report, edit_treatment
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.provenance.reading import open_treatment, read_record
from dipst_tf.provenance.record import Record
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.fill import get_software_versions, get_utc_time, measure_time
from dipst_tf.treatment.parts import hash_pixels
from dipst_tf.treatment.renderer import Renderer
from dipst_tf.treatment.step import Edit

_RENDERING_FRACTION = 0.1  # of the progress bar, after a fill

log = logging.getLogger(__name__)


def run_and_save(
    request: Request, output: Path, options: OutputOptions, *, force: bool, progress: ProgressCallback
) -> Restoration:
    """Run `request` and write its result to `output`. The outputs are checked before any work starts."""
    outputs = request.list_outputs(output, options)
    outputs.check_paths(get_file_ids(request.input_paths), force=force)
    result = run(request, progress, outputs, replace_history=force)
    write_result(result.data, output, options, force=force)
    return result


def run(
    request: Request,
    progress: ProgressCallback = ignore_progress,
    outputs: Outputs | None = None,
    *,
    replace_history: bool = False,
) -> Restoration:
    """Restore one painting.

    Args:
        request: The inputs and options.
        progress: Called with the fraction of the work that is done.
        outputs: Only checked, for formats that can hold the painting.
        replace_history: Whether the request's history directory may already hold a history.
    """
    start_time = get_utc_time()
    request.check_method()
    opened = open_treatment(request.painting, request.after)
    scan, adds_fill = opened.scan, check_fill_options(request, opened)
    canvas = Canvas(edit_scan_and_report(request, opened), scan)
    # These refuse a bad value before the work.
    AreaLimit.parse(canvas.treatment.report.min_area).to_pixels(canvas.resolution)
    canvas.treatment.edit_steps(request, Edit(canvas))
    source_files = request.input_paths + opened.files + opened.treatment.list_paths()
    if outputs:
        outputs.check_formats(scan)
        outputs.check_paths(get_file_ids(source_files), force=True)
    inputs = request.hash_inputs({"source": opened.treatment.scan.file} if opened.is_new else {})
    request_hash = request.compute_hash(inputs)
    if request.history:
        check_history_directory(request.history, get_file_ids(source_files), request_hash, force=replace_history)

    rendering_start = 1 - _RENDERING_FRACTION if adds_fill else 0
    variants = edit_treatment(request, canvas, inputs, adds_fill, scale_progress(progress, 0, rendering_start))
    del canvas
    treatment, previous = variants[0][0], opened.treatment
    edited_parts: list[int | str] = [
        name for name, step in treatment.steps.items() if step != previous.steps[name]
    ]
    fields = {"request_sha256": request_hash, "is_edited": not opened.is_new}
    result = render_result(
        scan,
        variants,
        source_files,
        start_time,
        scale_progress(progress, rendering_start, 1 - rendering_start),
        edited_parts + [len(previous.fills)] * adds_fill,
        **fields,
    )
    for name, step in result.record.treatment.steps.items():
        for notice in step.outcome.notices:
            if name in edited_parts or notice not in previous.steps[name].outcome.notices:
                log.warning(Message(notice.text, code=notice.code))
    return result


def render_result(
    scan: ImageData,
    variants: Sequence[EditedTreatment],
    source_files: tuple[Path, ...],
    start_time: datetime.datetime,
    progress: ProgressCallback,
    edited_parts: Collection[int | str],
    **record_fields: Any,
) -> Restoration:
    """Render each variant. The first is left in the buffer of `scan`, so that a huge scan is held only once."""
    rendered: list[Variant] = []
    for index, (treatment, computed) in enumerate(reversed(variants)):
        renderer = Renderer(treatment, scan)
        treatment, layers = renderer.render_layers(
            scale_progress(progress, index / len(variants), 1 / len(variants))
        )
        frame, encoding = renderer.canvas.frame, renderer.canvas.encoding
        del renderer  # it holds each step's intermediate arrays
        patches = [patch for layer in layers for patch in layer.patches]
        scan_patches = [patch.read_from(scan.pixels) for patch in patches]
        for patch in patches:
            patch.paste(scan.pixels, frame)
        fields: dict[str, Any] = {"versions": get_software_versions()} | measure_time(start_time) | record_fields
        record = Record(treatment=treatment, pixels_sha256=hash_pixels(scan.pixels), **fields)
        rendered.insert(0, Variant(record, layers, computed))
        for patch in scan_patches if len(rendered) < len(variants) else ():
            patch.paste(scan.pixels, frame)
    progress(1.0)
    return Restoration(
        ResultData(scan, encoding, scan_patches, tuple(rendered), source_files, tuple(edited_parts))
    )


def reopen_result(
    painting: ImageSource,
    record_path: Path,
    progress: ProgressCallback = ignore_progress,
    edit: Callable[[Canvas], Treatment] = lambda canvas: canvas.treatment,
) -> Restoration:
    """Render a saved result again from its stored fills. `edit` may change what affects no pixel."""
    record, opened = read_record(record_path), open_treatment(painting, record_path)
    treatment = edit(Canvas(opened.treatment, opened.scan))
    fields = record.model_dump(include={"request_sha256", "is_edited", "versions", "started", "seconds"})
    parts: list[int | str] = [len(treatment.fills) - 1, *treatment.steps]
    files = *treatment.list_paths(), *filter(None, [get_source_path(painting)])
    return render_result(opened.scan, [(treatment, None)], files, get_utc_time(), progress, parts, **fields)
