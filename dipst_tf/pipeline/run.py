"""Applies a request to a treatment, and renders the result."""

import datetime
import functools
import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from dipst_tf.core.errors import InputError, make_inapplicable_error, make_value_error
from dipst_tf.core.messages import Message, Option
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.exports.history import check_history_directory, hash_history, write_history
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.exports.result_data import ResultData, Variant
from dipst_tf.exports.writer import write_result
from dipst_tf.imaging.files import ImageSource, get_file_ids, get_source_path
from dipst_tf.imaging.image_data import UNSPECIFIED, ImageData
from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.masks.pass_masks import parse_source_mask
from dipst_tf.masks.transparency import find_transparent_pixels
from dipst_tf.methods.settings_loader import derive_variant_settings
from dipst_tf.networks.weights import DETECTOR, DETECTOR_HEAD, DINOV2, WeightsSpec
from dipst_tf.pipeline.marking import add_exclusions, mark_damage, parse_masks
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.provenance.reading import OpenTreatment, open_treatment, read_record
from dipst_tf.provenance.record import Record
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import MAX_FILL_COUNT, Treatment
from dipst_tf.treatment.fill import Fill, FillOptions, get_software_versions, get_utc_time, measure_time
from dipst_tf.treatment.inpainting import ComputedFill, compute_fill
from dipst_tf.treatment.parts import FileDigest, Mask, hash_pixels
from dipst_tf.treatment.renderer import Renderer
from dipst_tf.treatment.step import Edit
from dipst_tf.treatment.survey import MarkingOptions

_DETECTION_FRACTION = 0.1  # of the progress bar
_RENDERING_FRACTION = 0.1  # likewise, after a fill
_DETECTOR_WEIGHTS: dict[str, WeightsSpec] = {
    "detector": DETECTOR,
    "detector_head": DETECTOR_HEAD,
    "dinov2": DINOV2,
}
_SHARED_OPTIONS = "seed", "variants", "source"  # without a fill, they are the steps'

log = logging.getLogger(__name__)


def run_and_save(
    request: Request, output: Path, options: OutputOptions, *, force: bool, progress: ProgressCallback
) -> Restoration:
    """Run `request` and write its result to `output`. The outputs are checked before any work starts."""
    request.check_method()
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
    scan, adds_fill = opened.scan, _check_fill_options(request, opened)
    canvas = Canvas(_edit_scan_and_report(request, opened), scan)
    # These refuse a bad value before the work.
    AreaLimit.parse(canvas.treatment.report.min_area).to_pixels(canvas.resolution)
    canvas.treatment.edit_steps(request, Edit(canvas))
    source_files = request.input_paths + opened.files + opened.treatment.list_paths()
    if outputs:
        outputs.check_formats(scan)
        outputs.check_paths(get_file_ids(source_files), force=True)
    if request.history:
        check_history_directory(request.history, get_file_ids(source_files), force=replace_history)

    known_digests = {"source": opened.treatment.scan.file} if opened.is_new else {}
    inputs = request.hash_inputs(known_digests)
    rendering_start = 1 - _RENDERING_FRACTION if adds_fill else 0
    variants = _edit_treatment(request, canvas, inputs, adds_fill, scale_progress(progress, 0, rendering_start))
    del canvas
    treatment, previous = variants[0][0], opened.treatment
    edited_parts: list[int | str] = [
        name for name, step in treatment.steps.items() if step != previous.steps[name]
    ]
    fields = {"request_sha256": request.compute_hash(inputs), "is_edited": not opened.is_new}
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
        for notice in step.outcome.notices if name in edited_parts else ():
            log.warning(Message(notice.text, code=notice.code))
    return result


def _check_fill_options(request: Request, opened: OpenTreatment) -> bool:
    """Return whether the request adds a fill, and refuse the options that cannot apply."""
    if request.replace_exclusions and opened.is_new:
        raise make_inapplicable_error("replace_exclusions", "there is no earlier treatment", True)
    if request.variants > 1 and getattr(request, "retouch", None) == "neutral":
        raise make_inapplicable_error("variants", "a neutral tone has only one fill to give", request.variants)
    steps = [step for step in opened.treatment.steps.values() if request.select_given(step.option_group)]
    fill_options = {
        name: value for name, value in request.select_given(FillOptions).items() if name not in _SHARED_OPTIONS
    }
    if request.has_marks or (opened.is_new and not any(step.treats_paint for step in steps)):
        adds_fill = True
    else:  # the scan's transparency is a mask too
        needs_fill = fill_options or (opened.is_new and not all(step.treats_paint for step in steps))
        adds_fill = bool(needs_fill) and find_transparent_pixels(opened.scan) is not None
    if adds_fill and len(opened.treatment.fills) == MAX_FILL_COUNT:
        raise make_value_error("after", str(request.after), f"it has {MAX_FILL_COUNT} fills, which is the limit")
    for name, value in () if adds_fill else fill_options.items():
        hint = ("To fill a part again in another way, give its mask.",)
        cause = Option(name), " cannot apply: without a mask, no fill is added."
        raise InputError(*cause, hint=hint, code="option_inapplicable", value=get_source_path(value) or value)
    return adds_fill


def _edit_scan_and_report(request: Request, opened: OpenTreatment) -> Treatment:
    treatment, extras = opened.treatment, opened.scan.extras
    scan = treatment.scan.edit(request)
    if request.channel and request.mask is None and request.extend is None:
        is_alpha = extras[request.channel - 1 :][:1] not in ((), (UNSPECIFIED,))
        scan = scan.replace(alpha_is_selection=scan.alpha_is_selection or is_alpha)
    report = treatment.report if request.min_area is None else treatment.report.replace(min_area=request.min_area)
    return treatment.replace(scan=scan, report=report)


def _edit_treatment(
    request: Request, canvas: Canvas, inputs: dict[str, FileDigest], adds_fill: bool, progress: ProgressCallback
) -> list[tuple[Treatment, ComputedFill | None]]:
    """Return the edited treatment for each variant, with its new fill if it has one."""
    scan, masks = canvas.scan, parse_masks(request, canvas)
    labels = add_exclusions(request, canvas.treatment.labels, masks, canvas.frame)
    canvas = Canvas(canvas.treatment.replace(labels=labels), scan)
    inputs = {role: digest for role, digest in inputs.items() if role != "source"}
    source = (
        Mask()
        if request.source is None
        else Mask.from_array(parse_source_mask(request.source, scan, request.holes))
    )
    region = None if masks.within_mask is None else Mask.from_array(masks.within_mask)
    # An exclusion bounds the presentation as a region does, but only in the request that gives it.
    untreated_mask = None if masks.within_mask is None else ~masks.within_mask
    if masks.excluded_mask is not None:
        untreated_mask = masks.excluded_mask if untreated_mask is None else untreated_mask | masks.excluded_mask
    has_untreated = (
        untreated_mask is not None and bool(canvas.fills) and canvas.last_fill_numbers[untreated_mask].any()
    )
    edit = Edit(canvas, region, Mask.from_array(~untreated_mask) if has_untreated else None)  # type: ignore[operator]

    if not adds_fill:
        files = tuple(digest for digest in inputs.values() if digest.path and digest not in labels.files)
        treatment = canvas.treatment.replace(labels=labels.replace(files=labels.files + files))
        seeds = [item.seed for item in derive_variant_settings(request.settings, request.variants)]
        has_seed = request.seed is not None or request.variants > 1
        edits = [edit._replace(seed=seed if has_seed else None, source=source) for seed in seeds]
        treatments = [treatment.edit_steps(request, item) for item in edits]
        if len(treatments) > 1 and treatments[0] == treatments[1]:
            raise make_inapplicable_error("variants", "this request neither fills nor hatches", request.variants)
        return [(item, None) for item in treatments]

    fraction = _DETECTION_FRACTION * request.uses_detection
    labels, hole, detected = mark_damage(request, canvas, masks, scale_progress(progress, 0, fraction))
    del masks, untreated_mask
    if detected is not None:
        inputs |= {
            role: FileDigest.from_file(item.find(None), is_installed=True)
            for role, item in _DETECTOR_WEIGHTS.items()
        }
    canvas = Canvas(canvas.treatment.replace(labels=labels), scan)
    unread = Mask.from_array(canvas.find_invalid_pixels(with_transparent=False) & ~hole.read(canvas.frame))
    if hole.pixel_count + unread.pixel_count == canvas.frame.area:
        cause = f"The masks leave no paint to draw on: they cover all {canvas.frame.area:,} pixels."
        raise InputError(
            cause,
            hint=("Grow or exclude less.",),
            code="no_valid_pixels",
            parameter="mask",
            value=hole.pixel_count,
        )
    options = request.select_stored_options(MarkingOptions, FillOptions)
    fill = Fill(
        region=hole, unread=unread, source=source, settings={}, options=options, inputs=inputs, detected=detected
    )
    treatment = canvas.treatment.edit_steps(request, edit)
    fill_progress = scale_progress(progress, fraction, 1 - fraction)
    variants: list[tuple[Treatment, ComputedFill | None]] = []
    for index, item in enumerate(
        compute_fill(canvas, fill, request, fill_progress, functools.partial(write_history, request.history))
    ):
        fill = item.fill.replace(history=hash_history(request.history, item.optimizations, index))
        variants.append((treatment.replace(fills=(*treatment.fills, fill)), item))
    return variants


def render_result(
    scan: ImageData,
    variants: Sequence[tuple[Treatment, ComputedFill | None]],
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
