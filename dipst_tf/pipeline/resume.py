"""Restores one scan of a directory, unless an up-to-date result exists."""

import logging
from pathlib import Path

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.exports.history import LOSSES_FILE
from dipst_tf.exports.paths import (
    OutputOptions,
    find_unmodified_sidecars,
    get_fill_path,
    get_layers_path,
    get_report_path,
    get_variant_paths,
    list_existing_sidecars,
)
from dipst_tf.exports.writer import list_outputs, write_result
from dipst_tf.imaging.files import get_lossless_path, read_image
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT, derive_variant_settings
from dipst_tf.pipeline.batch import FileIds
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.run import run
from dipst_tf.provenance.digests import hash_inputs, serialize_settings
from dipst_tf.provenance.migrations import migrate_options
from dipst_tf.provenance.passes import inherit_options
from dipst_tf.provenance.record import Record, get_record_path, get_software_versions, hash_pixels, read_record

_FORCE_HINT = ("Replace it with ", Option("force", True), ".")

log = logging.getLogger(__name__)


def restore_unless_done(
    request: Request,
    name: Path,
    input_ids: FileIds,
    progress: ProgressCallback,
    *,
    options: OutputOptions,
    force: bool,
) -> None:
    """Restore to `name`. If the same run already wrote it, only add the outputs that are missing."""
    path = get_lossless_path(name)
    if not force:  # the variants of an earlier run are kept, like its other outputs
        request = request.replace_inputs(variants=max(request.variants, _count_existing_variants(request, path)))
    outputs = request.list_outputs(path, options)
    results = outputs.image_paths
    seeded = zip(results, derive_variant_settings(request.settings, request.variants), strict=True)
    records = [
        _find_matching_record(request.replace_inputs(settings=settings), result)
        for result, settings in seeded
        if result.exists() or (result == path and _find_matching_record(request, path))
    ]
    is_done = bool(records) and all(records) and get_record_path(path).exists()
    is_current = is_done and all(
        record and record.versions["dipst-tf"] == get_software_versions()["dipst-tf"] for record in records
    )
    is_complete = all(
        output_path.exists()
        or (output_path == get_layers_path(path) and get_layers_path(path, needs_psb=True).exists())
        for output_path in results + outputs.sidecar_paths
    )
    is_complete &= all(
        record and record.treatment.get(heading, "") == text
        for record in records
        for heading, text in options.treatment.items()
    )
    is_complete &= not request.history or (request.history / LOSSES_FILE).exists()
    if is_done and is_complete and (is_current or not force):
        log.info(
            "Skipped %s, which %s.", request.painting, "is done" if is_current else "another version restored"
        )
        return
    outputs.check_paths(input_ids, force=force or is_current)
    result = run(request, progress, outputs, replace_history=force)
    if not force and is_current and records[0] and records[0].pixels_sha256 != result.record.pixels_sha256:
        raise InputError(
            f"This machine gives other pixels than those of {path}.", hint=_FORCE_HINT, code="output_exists"
        )
    if is_current and not force and records[0]:  # keep the outputs that exist, and add the requested ones
        has_layers = get_fill_path(path).exists()
        options = OutputOptions(
            options.report or get_report_path(path).exists(),
            options.layers or has_layers,
            options.treatment,
        )
        if modified_paths := set(list_existing_sidecars(path)) & set(
            list_outputs(result.data, path, options).sidecar_paths
        ) - find_unmodified_sidecars(path):
            raise InputError(
                f"{min(modified_paths)} has been changed since it was written.",
                hint=_FORCE_HINT,
                code="output_exists",
            )
    write_result(result.data, path, options, force=force or is_current)
    log.info("Wrote %s", path)


def _count_existing_variants(request: Request, path: Path) -> int:
    """Return the number of variants that the same run wrote to `path`, or 0 if it wrote nothing."""
    if not (record := _find_matching_record(request, path)):
        return 0
    sidecar_names = {digest.path for digest in record.companions}
    variant_paths = get_variant_paths(path, MAX_VARIANT_COUNT)[1:]
    return 1 + sum(variant_path.name in sidecar_names for variant_path in variant_paths)


def _find_matching_record(request: Request, path: Path) -> Record | None:
    """Return the record of `path` if it has the same inputs and settings, and the file has not been modified."""
    try:
        record = read_record(get_record_path(path))
        if path.exists() and not record.matches_file(path):
            return None
    except InputError:
        return None
    options = inherit_options(migrate_options(request.options, record.version), record.earlier)
    sources = request.sources
    if record.earlier:  # the scan was itself a result, which the last of those passes made
        if record.earlier[-1].pixels_sha256 != hash_pixels(read_image(request.painting, "painting").pixels):
            return None
        sources["source"] = path.parent / (record.inputs["source"].path or "")
    input_ids = hash_inputs(request, sources, request.settings)
    if "weights" in record.inputs:  # VGG16 is recorded only once the optimiser has run
        input_ids.setdefault("weights", record.inputs["weights"])
    recorded_hashes, hashes = (
        {role: digest.sha256 for role, digest in traces.items()} for traces in (record.inputs, input_ids)
    )
    settings = serialize_settings(request.settings)
    if settings.get("server") and settings["server_version"] is None:  # the record names the version that answered
        settings["server_version"] = record.settings.get("server_version")
    recorded_options = inherit_options(record.options, record.earlier)
    return record if (recorded_hashes, recorded_options, record.settings) == (hashes, options, settings) else None
