"""Computes a fill's imitative pixels from the scan and the fills before it."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dipst_tf.core.messages import Message, Option
from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.core.settings import Settings
from dipst_tf.imaging.colour import Encoding, convert_to_painting_space, detect_encoding
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.image_data import ImageData, check_range
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import gather_pixels, get_full_scale, scatter_pixels
from dipst_tf.methods.dispatch import inpaint_image
from dipst_tf.methods.history import HistoryRecorder, Optimization
from dipst_tf.methods.job import Job
from dipst_tf.methods.registry import get_method_spec
from dipst_tf.methods.settings_loader import derive_variant_settings
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.evidence import GuidanceSummary
from dipst_tf.treatment.fill import (
    MIN_EVIDENCE_WEIGHT,
    Fill,
    FillOptions,
    get_software_versions,
    get_utc_time,
    measure_time,
    sample_source_texture,
    serialize_settings,
)
from dipst_tf.treatment.parts import FileDigest, Mask, Notice, encode_values

_GUIDANCE_FRACTION = 0.1  # of the progress bar
_NOTICEABLE_RIM_FRACTION = 0.05  # of the holes' area
# PatchMatch's seed and the compiled optimiser's variables belong to the process.
_INPAINTING_LOCK = threading.Lock()

HistoryWriter = Callable[[HistoryRecorder, int], contextlib.AbstractContextManager]
"""Takes a variant's recorder and index, and returns the context in which that variant is inpainted."""

log = logging.getLogger(__name__)


class ComputedFill(NamedTuple):
    fill: Fill
    settings: Settings
    """With the model version that answered, if a server was used."""
    optimizations: list[Optimization]


def compute_fill(
    canvas: Canvas,
    fill: Fill,
    options: FillOptions,
    progress: ProgressCallback,
    write_history: HistoryWriter = lambda *_: contextlib.nullcontext(),
) -> list[ComputedFill]:
    """Return each variant of `fill` with its pixels and outcome. `canvas` holds the fills before it."""
    scan, hole_mask = canvas.scan, fill.region.read(canvas.frame)
    scan_values = gather_pixels(scan.pixels, hole_mask)
    with canvas.paste_fills(except_mask=hole_mask):
        invalid_mask = hole_mask | fill.unread.read(canvas.frame)
        if (transparent_mask := canvas.treatment.scan.find_transparent_pixels(scan)) is not None:
            invalid_mask |= transparent_mask
        check_range(scan, ignored_mask=invalid_mask)
        encoding = detect_encoding(scan, invalid_mask)
        masked_image = MaskedImage(scan.pixels, hole_mask, invalid_mask, encoding)
        fill = _exclude_damaged_rim(fill.replace(notices=(), rim=Mask()), masked_image, options)
        style = _read_style(options, scan)
        guidance_fraction = _GUIDANCE_FRACTION * options.has_guidance
        fill, guidance_map = _compute_guidance(
            fill, masked_image, scan, encoding, options, scale_progress(progress, 0, guidance_fraction)
        )

        variants, fraction = [], (1 - guidance_fraction) / options.variants
        for index, settings in enumerate(derive_variant_settings(options.settings, options.variants)):
            start_time = get_utc_time()
            image = MaskedImage(
                scan.pixels, hole_mask.copy(), invalid_mask.copy(), encoding, guidance=guidance_map
            )
            job = Job(
                image,
                style,
                scale_progress(progress, guidance_fraction + index * fraction, fraction),
                settings.seed,
                source_texture=sample_source_texture(image, fill.source, settings.seed),
            )
            try:
                if (alpha := canvas.treatment.scan.get_alpha(scan)) is not None:
                    alpha[hole_mask] = get_full_scale(alpha)
                if fill.region:
                    with _INPAINTING_LOCK, write_history(job.history, index):
                        inpaint_image(job, settings)
                pixels = encode_values(gather_pixels(scan.pixels, hole_mask))
            finally:
                scatter_pixels(scan.pixels, hole_mask, scan_values)
            variant = (index + 1, options.variants) if options.variants > 1 else fill.variant
            variants.append(
                _add_job_outcome(
                    fill.replace(pixels=pixels, variant=variant, **measure_time(start_time)), job, settings
                )
            )
    return variants


def _add_job_outcome(fill: Fill, job: Job, settings: Settings) -> ComputedFill:
    if job.server_versions:
        settings = settings.model_copy(update={"server_version": max(job.server_versions)})
    downloaded_weights = {
        role: FileDigest.from_file(weights.find(None), is_installed=True)
        for role, weights in get_method_spec(settings).weights(settings).items()
        if job.history.optimizations and not weights.chosen_by_model  # only an optimiser that ran has read them
    }
    kernels = {"kernels": job.compute_info["kernels"]} if "kernels" in job.compute_info else {}
    fill = fill.replace(
        settings=serialize_settings(settings),
        inputs=fill.inputs | downloaded_weights,
        precision=job.compute_info.get("precision"),
        versions=get_software_versions() | kernels,
    )
    return ComputedFill(fill, settings, job.history.optimizations)


def _exclude_damaged_rim(fill: Fill, masked_image: MaskedImage, options: FillOptions) -> Fill:
    """Add any damaged rim around the holes to the image's invalid mask, and return the fill with that rim."""
    if options.trust_rim:
        return fill
    from dipst_tf.detection.rims import find_damaged_rim

    rim_mask = find_damaged_rim(masked_image)
    masked_image.invalid_mask |= rim_mask
    fill = fill.replace(rim=Mask.from_array(rim_mask))
    if fill.detected is not None or fill.rim.pixel_count <= _NOTICEABLE_RIM_FRACTION * fill.region.pixel_count:
        return fill
    notice = Notice(code="damaged_rim", text="A damaged rim is left showing around the losses.")
    log.info(
        Message(notice.text, hint=("To fill it too, give the mask as ", Option("extend"), "."), code=notice.code)
    )
    return fill.replace(notices=(*fill.notices, notice))


def _read_style(options: FillOptions, painting: ImageData) -> np.ndarray | None:
    """Return the style image as float RGB (H, W, 3) in the painting's colour space."""
    if options.style is None:
        return None
    style = read_image(options.style, "style image")
    if np.array_equal(style.pixels, painting.pixels):
        return None  # the painting as its own style: use its intact paint, not its damage
    check_range(style)
    return convert_to_painting_space(style, painting)


def _compute_guidance(
    fill: Fill,
    masked_image: MaskedImage,
    scan: ImageData,
    encoding: Encoding,
    options: FillOptions,
    progress: ProgressCallback,
) -> tuple[Fill, np.ndarray | None]:
    """Return the fill with what its guide and sketch gave, and their packed guidance map (H, W, 7)."""
    if not options.has_guidance:
        return fill, None
    from dipst_tf.guidance.composition import build_guidance

    guidance = build_guidance(
        masked_image, scan, encoding, options.guide, options.guide_points, options.sketch, progress
    )
    evidence = GuidanceSummary.from_guidance(guidance, masked_image.hole_mask)
    texts = {}
    if options.guide is not None and evidence.on_guide < MIN_EVIDENCE_WEIGHT:
        texts["guide_unused"] = "The guide shows nothing usable in the losses, so it changes nothing."
    if options.sketch is not None and not len(guidance.stroke_weight):
        texts["sketch_unused"] = "No stroke of the sketch touches a loss, so it changes nothing."
    elif options.sketch is not None and guidance.stroke_weight.mean() < 0.5 < evidence.on_guide:
        texts["sketch_overridden"] = "The guide shows the paint under the sketch's strokes, and overrides them."
    notices = [Notice(code=code, text=text) for code, text in texts.items()]
    for notice in notices:
        log.warning(Message(notice.text, code=notice.code))
    return fill.replace(evidence=evidence, notices=(*fill.notices, *notices)), guidance.packed_map
