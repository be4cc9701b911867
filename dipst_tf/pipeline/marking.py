"""Turns a request's masks and detection into the treatment's survey, and into the region of a new fill."""

import contextlib
import logging
from collections.abc import Callable

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import get_source_path
from dipst_tf.imaging.morphology import select_seeded_components
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import CRACKS, INTACT, LABELS_BY_NAME, LOSSES, LabelMap
from dipst_tf.masks.pass_masks import PassMasks, parse_pass_masks, unite_masks
from dipst_tf.masks.scribbles import read_scribbles
from dipst_tf.masks.transparency import require_transparent_pixels
from dipst_tf.pipeline.request import Request
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.parts import Mask
from dipst_tf.treatment.survey import Survey

log = logging.getLogger(__name__)


def parse_masks(request: Request, canvas: Canvas) -> PassMasks:
    """Parse the request's masks. The result's exclusions are the request's own."""
    names = "mask", "extend", "exclude", "within", "holes", "classes", "channel"
    return parse_pass_masks(canvas.scan, **{name: getattr(request, name) for name in names})


def add_exclusions(request: Request, labels: Survey, masks: PassMasks, frame: Box) -> Survey:
    """Return `labels` with the request's exclusions added, or with those alone if it replaces them."""
    if request.replace_exclusions or not labels.excluded:
        return labels.replace(excluded=Mask.from_array(masks.excluded_mask))
    log.info("The %d pixels that the treatment excludes stay excluded.", labels.excluded.pixel_count)
    return labels.replace(excluded=Mask.from_array(unite_masks(labels.excluded.read(frame), masks.excluded_mask)))


def mark_damage(
    request: Request, canvas: Canvas, masks: PassMasks, progress: ProgressCallback
) -> tuple[Survey, Mask, dict[str, Mask] | None]:
    """Return the survey with all that the request marks, the part to fill, and by kind what detection found."""
    labels, marks, detected = canvas.treatment.labels, masks.marks, None
    if request.classes and (all_classes := _parse_all_classes(request, canvas, masks)):
        labels = labels.add_damage(all_classes)
    if request.uses_detection:
        found = detect_labels(request, canvas, masks, progress)
        labels, chosen = labels.add_damage(found), select_detections(request, found, masks, canvas.scan.name)
        detected = Survey.from_label_map(chosen).damage
        marks = chosen.select_pixels(~marks.damage_mask).add_damage(marks) if marks else chosen
    elif marks is None:
        marks = LabelMap.from_mask(require_transparent_pixels(canvas.scan))
    labels = labels.add_damage(marks)

    hole_mask = (
        marks.select_pixels(marks.damage_mask).dilate_damage(request.grow) if request.grow else marks
    ).damage_mask
    is_marked = hole_mask.any()
    if masks.within_mask is not None:
        hole_mask &= masks.within_mask
        if is_marked and not hole_mask.any():
            cause = Option("within"), " marks an area that holds nothing to treat."
            raise InputError(*cause, code="region_empty", value=get_source_path(request.within))
    hole_mask[labels.excluded.box.slices] &= ~labels.excluded.read(labels.excluded.box)
    region = Mask.from_array(hole_mask)
    if is_marked and not region:
        raise _make_all_excluded_error(request, masks, labels)
    if region and (request.grow or request.uses_detection or labels.excluded):
        log.info("Replacing %.1f%% of the %s.", 100 * region.pixel_count / canvas.frame.area, canvas.scan.name)
    return labels, region, detected


def _parse_all_classes(request: Request, canvas: Canvas, masks: PassMasks) -> LabelMap | None:
    """Return every class of the mask that `classes` chose from, if its background can be told from them."""
    if chosen := masks.marks or masks.seeds:
        with contextlib.suppress(InputError):
            every = parse_masks(request.replace_options(classes=(), exclude=None, within=None), canvas)
            label_map = every.marks or every.seeds
            return label_map if label_map and label_map.damage_mask[chosen.damage_mask].mean() > 0.5 else None
    return None


def _make_all_excluded_error(request: Request, masks: PassMasks, labels: Survey) -> InputError:
    if labels.excluded == Mask.from_array(masks.excluded_mask):
        cause = "The exclusion mask covers every loss."
        hint = "Draw ", Option("exclude"), " in the same tone as the mask."
    else:
        cause = "The exclusions, which include the treatment's earlier ones, cover every loss."
        hint = "To drop the earlier ones, add ", Option("replace_exclusions", True), "."
    return InputError(
        cause, hint=hint, code="all_excluded", parameter="exclude", value=get_source_path(request.exclude)
    )


def detect_labels(
    request: Request,
    canvas: Canvas,
    masks: PassMasks,
    progress: ProgressCallback,
    read_guide: Callable[[Box], np.ndarray] | None = None,
) -> LabelMap:
    """Return each damage that reaches the request's region, whole. Seeds keep the kinds that they were given.

    The search sees the imitative fills and no later step, and it marks a filled pixel only under a seed.
    """
    from dipst_tf.detection.damage import Scribbles, build_detector, detect_damage
    from dipst_tf.detection.inference import TiledDetector
    from dipst_tf.detection.interactive import PixelClassifier

    scan, scribbles = canvas.scan, None
    if request.examples is not None:
        has_other_mask = masks.marks is not None or masks.seeds is not None
        scribbles = Scribbles(*read_scribbles(request.examples, scan, () if has_other_mask else request.classes))
    seed_mask = masks.seeds.damage_mask if masks.seeds else None
    search_mask = (
        None if masks.within_mask is None else unite_masks(masks.within_mask, *(scribbles or ()), seed_mask)
    )
    excluded = canvas.treatment.labels.excluded
    with canvas.paste_fills():
        excluded_mask = unite_masks(
            excluded.read(canvas.frame) if excluded else None,
            canvas.treatment.scan.find_transparent_pixels(scan),
            canvas.last_fill_numbers > 0 if canvas.fills and seed_mask is None else None,
        )
        classifier = PixelClassifier(TiledDetector(scan, search_mask), read_guide)
        detector = build_detector(classifier, scribbles, seed_mask)
        values = detect_damage(detector, excluded_mask=excluded_mask, progress=progress)(request.sensitivity)
    if masks.seeds:
        has_kind = (masks.seeds.values == CRACKS) | (masks.seeds.values == LOSSES)
        np.copyto(values, masks.seeds.values, where=has_kind & (values != INTACT))
    if masks.within_mask is not None:
        values *= select_seeded_components(values != INTACT, masks.within_mask)
    return LabelMap(values)


def select_detections(request: Request, found: LabelMap, masks: PassMasks, scan_name: str) -> LabelMap:
    """Return the part of `found` that is of the request's kind and within its region, and log its size."""
    from dipst_tf.detection.damage import log_detection

    if request.kind:
        found = found.select_pixels(found.values == LABELS_BY_NAME[request.kind])
    if masks.within_mask is not None:
        found = found.select_pixels(masks.within_mask)
    log_detection(found.values, scan_name)
    return found
