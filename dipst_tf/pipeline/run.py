"""Runs a request through the pipeline's stages."""

from pathlib import Path

from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.exports.result_data import ResultData, Variant
from dipst_tf.exports.writer import write_result
from dipst_tf.imaging.files import get_file_ids
from dipst_tf.imaging.pixels import gather_pixels, scatter_pixels
from dipst_tf.methods.settings_loader import derive_variant_settings
from dipst_tf.pipeline.inputs import load_inputs
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.pipeline.stages import (
    build_label_map,
    build_record,
    compute_guidance,
    fade_cracks,
    inpaint,
    preserve_previous_passes,
    retouch_fill,
)
from dipst_tf.provenance.digests import get_utc_time

_PREPARATION_FRACTION = 0.1  # of the progress bar, for each of detection and guidance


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
        request: The inputs, options and settings.
        progress: Called with the fraction of the work that is done.
        outputs: Only checked, for formats that can hold the painting.
        replace_history: Whether the request's history directory may already hold a history.
    """
    start_time = get_utc_time()
    detection_fraction = _PREPARATION_FRACTION * request.detect
    guidance_fraction = _PREPARATION_FRACTION * request.has_guidance
    variant_fraction = (1 - detection_fraction - guidance_fraction) / request.variants

    inputs, scan_pixels = load_inputs(request, outputs, replace_history=replace_history)
    labels = build_label_map(inputs, scan_pixels, scale_progress(progress, 0, detection_fraction))
    del scan_pixels  # in a later pass it is a second copy of a possibly huge scan
    guidance = compute_guidance(inputs, labels, scale_progress(progress, detection_fraction, guidance_fraction))

    variants = []
    for index, settings in enumerate(derive_variant_settings(request.settings, request.variants)):
        offset = detection_fraction + guidance_fraction + index * variant_fraction
        variant_progress = scale_progress(progress, offset, variant_fraction)
        with preserve_previous_passes(inputs, labels):
            if request.craquelure is None:
                inpainting = inpaint(inputs, labels, guidance, settings, index, variant_progress)
            else:
                inpainting = fade_cracks(inputs, labels, variant_progress)
            unretouched_values = retouch_fill(inputs, labels, guidance, settings.seed)
        record = build_record(inputs, labels, guidance, inpainting, unretouched_values, start_time)
        if request.variants > 1:
            record = record.model_copy(update={"variant": (index + 1, request.variants)})
        fill_values = gather_pixels(inputs.image.pixels, labels.hole_mask)
        variants.append(Variant(inpainting.settings, record, fill_values, inpainting.optimizations))
        start_time = get_utc_time()
    # All variants were written to one buffer in turn, so that a huge scan is held only once.
    scatter_pixels(inputs.image.pixels, labels.hole_mask, variants[0].fill)
    progress(1.0)

    return Restoration(
        ResultData(
            image=inputs.image,
            encoding=labels.encoding,
            hole_mask=labels.hole_mask,
            pass_index_map=inputs.pass_index_map,
            scan_values=labels.scan_values_of_all_passes,
            variants=tuple(variants),
            source_files=inputs.source_files,
        )
    )
