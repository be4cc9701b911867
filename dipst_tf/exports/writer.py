"""Writes a result with its record and its sidecar files, all together or not at all."""

import dataclasses
import functools
import hashlib
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from dipst_tf.core.atomic import FileBatch, write_batch_atomically
from dipst_tf.core.errors import make_output_error
from dipst_tf.exports.paths import (
    OutputOptions,
    Outputs,
    find_dependent_results,
    find_unmodified_sidecars,
    get_fill_path,
    get_layers_path,
    get_mask_path,
    get_report_path,
    get_uncertainty_map_path,
    list_existing_sidecars,
)
from dipst_tf.exports.result_data import ResultData
from dipst_tf.exports.uncertainty import FULL_SCALE_UNCERTAINTY
from dipst_tf.imaging.files import check_output, encode_image, get_file_ids
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.metadata import mark_as_reconstruction
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.provenance.reading import find_record, read_record
from dipst_tf.provenance.record import get_record_path, is_record_of
from dipst_tf.treatment.parts import FileDigest

_MAX_PSD_SIDE_PIXELS = 30_000
_MAX_PSD_BYTES = 2**31

log = logging.getLogger(__name__)


def list_outputs(result: ResultData, path: Path, options: OutputOptions) -> Outputs:
    """Return the files that `write_result` writes."""
    needs_psb = max(result.frame) > _MAX_PSD_SIDE_PIXELS or 3 * result.image.pixels.nbytes > _MAX_PSD_BYTES
    has_detection = any(
        fill.detected is not None
        for index, fill in enumerate(result.treatment.fills)
        if index in result.edited_parts
    )
    return Outputs(path, options, len(result.variants), has_detection, needs_psb)


def write_result(result: ResultData, path: Path, options: OutputOptions, *, force: bool) -> None:
    """Write `result` to `path`. `force` replaces an earlier result and its unmodified sidecars, never an input."""
    outputs = list_outputs(result, path, options)
    input_ids = get_file_ids(result.source_files)
    outputs.check_formats(result.image)
    if result.replayed_record and is_record_of(result.replayed_record, path):
        return _rebuild_result(result, path, options, force=force)
    with write_batch_atomically(path, lambda: outputs.check_paths(input_ids, force=force)) as batch:
        text = _merge_text(result, path, options)
        result = result.edit_treatments(lambda item: item.replace(report=item.report.replace(text=text)))
        outdated_paths = find_unmodified_sidecars(path) if force else set()
        sidecars = _write_sidecars(batch, result, outputs)
        _check_shared_sidecars(path, sidecars)
        _write_image_and_record(batch, result, path, sidecars)
        written_names = {sidecar.path for sidecar in sidecars}
        other_paths = [
            other
            for other in list_existing_sidecars(path)
            if other.name not in written_names and not find_dependent_results(other, path)
        ]
        batch.paths_to_remove = [
            other for other in other_paths if other in outdated_paths and not get_file_ids([other]) & input_ids
        ]
    for other in other_paths:
        if other not in batch.paths_to_remove:
            log.warning(
                "%s was changed or is from another run, and does not belong to the new %s.", other, path.name
            )


def _check_shared_sidecars(path: Path, sidecars: list[FileDigest]) -> None:
    """Refuse to change a file that another result also uses, as r.png and r.tif share r.mask.png."""
    for sidecar in sidecars:
        sidecar_path = path.with_name(sidecar.name)
        is_changed = sidecar_path.is_file() and FileDigest.from_file(sidecar_path).sha256 != sidecar.sha256
        if is_changed and (dependent_paths := find_dependent_results(sidecar_path, path)):
            text = (
                f"{sidecar_path} also belongs to {dependent_paths[0]}, so it is not replaced. Choose another name."
            )
            raise make_output_error(sidecar_path, text, "output_shared")


def _merge_text(result: ResultData, path: Path, options: OutputOptions) -> dict[str, str]:
    """Merge the text of any result of the same scan at `path`, the treatment's own, and the given text."""
    text = result.treatment.report.text
    if (
        replaced := find_record(path)
    ) and replaced.treatment.scan.file.sha256 == result.treatment.scan.file.sha256:
        is_same = replaced.pixels_sha256 == result.record.pixels_sha256  # then its text is the newer
        text = text | replaced.treatment.report.text if is_same else replaced.treatment.report.text | text
    return {heading: value for heading, value in (text | dict(options.text)).items() if value}


def _rebuild_result(result: ResultData, path: Path, options: OutputOptions, *, force: bool) -> None:
    """Write only the image, beside the record that it was redone from."""
    record_path = get_record_path(path)
    if options != OutputOptions():
        text = f"{record_path} is an input, so no report or layers can be added to it. Choose another name."
        raise make_output_error(path, text, "output_is_input")
    if read_record(record_path).pixels_sha256 != result.record.pixels_sha256:
        text = f"The redone pixels are not those that {record_path} records. Choose another name than {path}."
        raise make_output_error(path, text, "pixels_differ")
    check = functools.partial(check_output, path, get_file_ids(result.source_files), force=force)
    with write_batch_atomically(path, check) as batch:
        _write_file(batch, path, _tag_image(result))


def _write_sidecars(batch: FileBatch, result: ResultData, outputs: Outputs) -> list[FileDigest]:
    digests, path, options = [], outputs.result_path, outputs.options
    variants_with_paths = zip(result.split_variants(), outputs.image_paths, strict=True)
    for variant, variant_path in itertools.islice(variants_with_paths, 1, None):
        digests += _write_image_and_record(batch, variant, variant_path, [])
    if result.uncertainty_map is not None:
        grey = ImageData(to_uint8(result.uncertainty_map / FULL_SCALE_UNCERTAINTY)[..., None], "map")
        digests.append(_write_file(batch, get_uncertainty_map_path(path), grey))
    if get_mask_path(path) in outputs.sidecar_paths:
        content = encode_mask_png(result.build_treated_labels(), result.image.metadata.dpi)
        digests.append(_write_file(batch, get_mask_path(path), content))
    if options.layers:
        from dipst_tf.exports.layers import extract_fill_layer, write_layers

        image = _tag_image(result)
        digests.append(
            _write_file(batch, get_fill_path(path), extract_fill_layer(image, result.find_layer_pixels()))
        )
        write_psd = functools.partial(
            write_layers,
            result=image,
            scan_patches=result.scan_patches,
            scan_name="Earlier reconstruction" if result.treatment.scan.was_restored else "Original",
            layers=result.variants[0].layers,
            needs_psb=outputs.needs_psb,
        )
        digests.append(_write_file(batch, get_layers_path(path, needs_psb=outputs.needs_psb), write_psd))
    if options.report:
        from dipst_tf.exports.report import render_report

        digests.append(_write_file(batch, get_report_path(path), render_report(result, path.name)))
    return digests


def _write_image_and_record(
    batch: FileBatch, result: ResultData, path: Path, sidecars: list[FileDigest]
) -> list[FileDigest]:
    image_digest = _write_file(batch, path, _tag_image(result))
    record_digest = _write_file(batch, get_record_path(path), result.record.to_json(path, image_digest, sidecars))
    batch.move_last(path)  # so that no result is ever without its record
    return [image_digest, record_digest]


def _tag_image(result: ResultData) -> ImageData:
    """Return the image, with metadata that declares it a reconstruction if any step painted a pixel."""
    parts = [
        layer.part for layer in result.variants[0].layers if any(len(patch.values) for patch in layer.patches)
    ]
    if not parts:
        return result.image
    treatment = result.treatment
    by_network = any(treatment.fills[part].precision for part in parts if isinstance(part, int)) or any(
        step.outcome.weights and step.outcome.pixel_count for step in treatment.steps.values()
    )
    metadata = mark_as_reconstruction(result.image.metadata, by_network=by_network)
    return dataclasses.replace(result.image, metadata=metadata)


def _write_file(
    batch: FileBatch, path: Path, content: ImageData | bytes | Callable[[BinaryIO], None]
) -> FileDigest:
    with batch.write(path) as file:
        if isinstance(content, bytes):
            file.write(content)
        elif isinstance(content, ImageData):
            encode_image(content, path, file)
        else:
            content(file)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    return FileDigest.model_construct(path=path.name, sha256=digest)
