"""Everything that is needed only to read an older stored format. So far those are record formats 1 and 2."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ignore_progress
from dipst_tf.imaging.colour import detect_encoding
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.masks.labels import LabelMap
from dipst_tf.masks.mask_format import decode_mask_base64, encode_mask_base64
from dipst_tf.masks.pass_masks import PassMasks, parse_pass_masks
from dipst_tf.provenance.evidence import GuidanceSummary

if TYPE_CHECKING:
    from dipst_tf.provenance.record import Record

log = logging.getLogger(__name__)


def migrate_options(options: Mapping[str, Any], record_version: int) -> dict[str, Any]:
    """Return `options` as a record of that version implies them. In format 1 every fill trusted the rim."""
    return dict(options) | ({"trust_rim": True} if record_version == 1 else {})


def add_missing_mask(record: "Record", scan_pixels: np.ndarray, result_pixels: np.ndarray) -> "Record":
    """Format 1 stored no mask, so derive one from where the two (H, W, C) arrays differ."""
    if record.mask_png:
        return record
    label_map = LabelMap.from_mask((result_pixels != scan_pixels).any(axis=-1))
    return record.model_copy(update={"mask_png": encode_mask_base64(label_map)})


def has_exact_mask(record: "Record") -> bool:
    """Return whether a replay can use the record's own mask. Format 1 needs the mask's file."""
    return record.version > 1


def list_label_inputs(record: "Record") -> set[str]:
    """Return the roles of the mask files that a replay of `record` still needs."""
    if not has_exact_mask(record):
        return set(record.inputs)
    return {"exclude"} if record.version == 2 and not record.labels_png else set()


def add_missing_labels(record: "Record", scan: ImageData) -> "Record":
    """Formats 1 and 2 stored no kinds or exclusions, so read them from the input files that are unchanged."""
    if record.version > 2 or record.labels_png:
        return record
    files = {
        role: digest.find_file() for role, digest in record.inputs.items() if role in ("mask", "extend", "exclude")
    }
    if "exclude" in files and not files["exclude"]:
        log.warning("An earlier pass's exclusion mask has moved or changed, so its exclusions are not inherited.")
    try:
        masks = parse_pass_masks(
            scan,
            **files,
            holes=record.holes,
            classes=record.classes if files.get("mask") else (),
            channel=record.channel if files.get("mask") else None,
        )
    except InputError as error:
        log.warning("The kinds and exclusions of an earlier pass are not inherited. %s", error)
        masks = PassMasks(None, None, None)
    hole_mask = record.decode_hole_mask(scan.pixels.shape[:2])
    label_map = LabelMap.from_mask(hole_mask)
    for source in (
        record.detection and decode_mask_base64(record.detection.mask_png, hole_mask.shape),
        masks.marks,
    ):
        if source:
            label_map = label_map.add_damage(source.dilate_damage(record.grow).select_pixels(hole_mask))
    if masks.excluded_mask is not None:
        label_map = label_map.exclude_pixels(masks.excluded_mask & ~hole_mask)
    return (
        record if label_map.is_binary else record.model_copy(update={"labels_png": encode_mask_base64(label_map)})
    )


def add_missing_evidence(record: "Record", scan: ImageData, result_pixels: np.ndarray) -> "Record":
    """Format 2 stored no images of a guide or sketch, so compute them again. `result_pixels` is (H, W, C)."""
    if not record.evidence or record.evidence.sources_png:
        return record
    from dipst_tf.guidance.composition import build_guidance

    hole_mask = record.decode_hole_mask(scan.pixels.shape[:2])
    unfilled = dataclasses.replace(scan, pixels=np.where(hole_mask[..., None], scan.pixels, result_pixels))
    encoding = detect_encoding(scan, hole_mask)
    guide, points, sketch = (
        record.inputs[role].path if role in record.inputs else None for role in ("guide", "guide_points", "sketch")
    )
    masked_image = MaskedImage(unfilled.pixels, hole_mask, None, encoding)
    guidance = build_guidance(masked_image, unfilled, encoding, guide, points, sketch, ignore_progress, hole_mask)
    summary = GuidanceSummary.from_guidance(guidance, hole_mask)
    evidence = record.evidence.model_copy(update=summary.model_dump(include={"guide_jpeg", "sources_png"}))
    return record.model_copy(update={"evidence": evidence})


def find_unlisted_sidecars(
    record: "Record",
    variants: Mapping[int, tuple[Path, Path, "Record"]],
    uncertainty_map_path: Path,
    report_path: Path,
) -> set[Path]:
    """Format 1 listed no sidecars, so recognise them by their content.

    Args:
        record: The record of the first variant.
        variants: The image path, record path and record of each further variant on disk, by its index.
        uncertainty_map_path: Where the run would have written its uncertainty map.
        report_path: Where it would have written its report.
    """
    sidecars = set()
    for index, (image_path, record_path, variant) in variants.items():
        if (variant.inputs, variant.seed) == (record.inputs, record.seed + index) and variant.matches_file(
            image_path
        ):
            sidecars |= {image_path, record_path, uncertainty_map_path}
    if report_path.is_file() and record.pixels_sha256.encode() in report_path.read_bytes():
        sidecars.add(report_path)
    return sidecars
