"""Applies a request to a treatment: its settings, its marks and its new fill."""

import functools

from dipst_tf.core.errors import InputError, make_inapplicable_error, make_value_error
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.exports.history import hash_history, write_history
from dipst_tf.imaging.files import get_source_path
from dipst_tf.imaging.image_data import UNSPECIFIED
from dipst_tf.masks.pass_masks import PassMasks, parse_source_mask, unite_masks
from dipst_tf.masks.transparency import find_transparent_pixels
from dipst_tf.methods.settings_loader import derive_variant_settings
from dipst_tf.networks.weights import DETECTOR, DETECTOR_HEAD, DINOV2, WeightsSpec
from dipst_tf.pipeline.marking import add_exclusions, mark_damage, parse_masks
from dipst_tf.pipeline.request import Request
from dipst_tf.provenance.reading import OpenTreatment
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import MAX_FILL_COUNT, Treatment
from dipst_tf.treatment.fill import Fill, FillOptions, serialize_settings
from dipst_tf.treatment.inpainting import ComputedFill, compute_fill
from dipst_tf.treatment.parts import FileDigest, Mask
from dipst_tf.treatment.step import Edit
from dipst_tf.treatment.survey import MarkingOptions

_DETECTION_FRACTION = 0.1  # of the progress bar
_DETECTOR_WEIGHTS: dict[str, WeightsSpec] = {
    "detector": DETECTOR,
    "detector_head": DETECTOR_HEAD,
    "dinov2": DINOV2,
}
_SHARED_OPTIONS = "seed", "variants", "source"  # without a fill, they are the steps'

EditedTreatment = tuple[Treatment, ComputedFill | None]
"""A treatment, and the fill that was just computed for it."""


def check_fill_options(request: Request, opened: OpenTreatment) -> bool:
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
    is_lost_edit = opened.is_new and opened.treatment.scan.was_restored and adds_fill and not request.has_marks
    if is_lost_edit and find_transparent_pixels(opened.scan) is None:
        raise InputError(
            f"The {opened.scan.name} is an earlier result that has been changed, or has lost its record or scan.",
            hint=("Give the scan, and name the record with ", Option("after"), "."),
            code="treatment_missing",
            parameter="painting",
            value=get_source_path(request.painting),
        )
    if adds_fill and len(opened.treatment.fills) == MAX_FILL_COUNT:
        raise make_value_error("after", str(request.after), f"it has {MAX_FILL_COUNT} fills, which is the limit")
    for name, value in () if adds_fill else fill_options.items():
        hint = ("To fill a part again in another way, give its mask.",)
        cause = Option(name), " cannot apply: without a mask, no fill is added."
        raise InputError(*cause, hint=hint, code="option_inapplicable", value=get_source_path(value) or value)
    return adds_fill


def edit_scan_and_report(request: Request, opened: OpenTreatment) -> Treatment:
    """Return the treatment with the request's resolution, use of alpha and least area."""
    treatment, extras = opened.treatment, opened.scan.extras
    scan = treatment.scan.edit(request)
    if request.channel and request.mask is None and request.extend is None:
        is_alpha = extras[request.channel - 1 :][:1] not in ((), (UNSPECIFIED,))
        scan = scan.replace(alpha_is_selection=scan.alpha_is_selection or is_alpha)
    report = treatment.report if request.min_area is None else treatment.report.replace(min_area=request.min_area)
    return treatment.replace(scan=scan, report=report)


def edit_treatment(
    request: Request, canvas: Canvas, inputs: dict[str, FileDigest], adds_fill: bool, progress: ProgressCallback
) -> list[EditedTreatment]:
    """Return the edited treatment for each variant. `inputs` is the output of `request.hash_inputs`."""
    scan, masks = canvas.scan, parse_masks(request, canvas)
    labels = add_exclusions(request, canvas.treatment.labels, masks, canvas.frame)
    canvas = Canvas(canvas.treatment.replace(labels=labels), scan)
    edit = Edit(canvas, Mask.from_array(masks.within_mask) or None, _find_fill_region(canvas, masks))
    source = Mask.from_array(
        None if request.source is None else parse_source_mask(request.source, scan, request.holes)
    )
    files = {role: digest for role, digest in inputs.items() if role != "source"}
    if not adds_fill:
        return _edit_steps_alone(request, edit._replace(source=source), files)

    treatment, fraction = canvas.treatment.edit_steps(request, edit), _DETECTION_FRACTION * request.uses_detection
    labels, region, detected = mark_damage(request, canvas, masks, scale_progress(progress, 0, fraction))
    del masks, edit  # each holds arrays of the scan's size
    for role, weights in () if detected is None else _DETECTOR_WEIGHTS.items():
        files[role] = FileDigest.from_file(weights.find(None), is_installed=True)
    canvas = Canvas(treatment.replace(labels=labels), scan)
    fill = Fill(
        region=region,
        unread=_find_unread_pixels(canvas, region),
        source=source,
        settings=serialize_settings(request.settings),
        options=request.select_stored_options(MarkingOptions, FillOptions),
        inputs=files,
        detected=detected,
    )
    history_writer = functools.partial(write_history, request.history, request.compute_hash(inputs))
    computed_fills = compute_fill(
        canvas, fill, request, scale_progress(progress, fraction, 1 - fraction), history_writer
    )
    variants: list[EditedTreatment] = []
    for index, computed in enumerate(computed_fills):
        fill = computed.fill.replace(history=hash_history(request.history, computed.optimizations, index))
        variants.append((canvas.treatment.replace(fills=(*canvas.fills, fill)), computed))
    return variants


def _find_fill_region(canvas: Canvas, masks: PassMasks) -> Mask | None:
    """Return the area that the request's own region and exclusions leave, or None if it holds every fill."""
    outside_mask = unite_masks(None if masks.within_mask is None else ~masks.within_mask, masks.excluded_mask)
    if outside_mask is None or not canvas.fills or not canvas.last_fill_numbers[outside_mask].any():
        return None
    return Mask.from_array(~outside_mask)


def _find_unread_pixels(canvas: Canvas, region: Mask) -> Mask:
    unread = Mask.from_array(canvas.find_invalid_pixels(with_transparent=False) & ~region.read(canvas.frame))
    if region.pixel_count + unread.pixel_count == canvas.frame.area:
        raise InputError(
            f"The masks leave no paint to draw on: they cover all {canvas.frame.area:,} pixels.",
            hint=("Grow or exclude less.",),
            code="no_valid_pixels",
            parameter="mask",
            value=region.pixel_count,
        )
    return unread


def _edit_steps_alone(request: Request, edit: Edit, files: dict[str, FileDigest]) -> list[EditedTreatment]:
    """Without a fill, the seed and the variants are the steps'."""
    treatment, labels = edit.canvas.treatment, edit.canvas.treatment.labels
    new_files = tuple(digest for digest in files.values() if digest.path and digest not in labels.files)
    treatment = treatment.replace(labels=labels.replace(files=labels.files + new_files))
    has_seed = request.seed is not None or request.variants > 1
    seeds = [
        item.seed if has_seed else None for item in derive_variant_settings(request.settings, request.variants)
    ]
    treatments = [treatment.edit_steps(request, edit._replace(seed=seed)) for seed in seeds]
    if len(treatments) > 1 and treatments[0] == treatments[1]:
        raise make_inapplicable_error("variants", "this request neither fills nor hatches", request.variants)
    return [(item, None) for item in treatments]
