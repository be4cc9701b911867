"""Restores one scan of a directory, unless an up-to-date result exists."""

import logging
from pathlib import Path

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.exports.history import LOSSES_FILE
from dipst_tf.exports.paths import (
    OutputOptions,
    get_fill_path,
    get_layers_path,
    get_report_path,
    get_variant_paths,
)
from dipst_tf.exports.writer import write_result
from dipst_tf.imaging.files import get_lossless_path
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT
from dipst_tf.pipeline.batch import FileIds
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.run import reopen_result, run
from dipst_tf.provenance.reading import find_record
from dipst_tf.provenance.record import Record, get_record_path
from dipst_tf.treatment.fill import get_software_versions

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
    """Restore to `name`. If the same request already wrote it, only add the outputs that are missing."""
    path = get_lossless_path(name)
    record = _find_matching_record(request, path)
    variant_count = _count_variants(record, path) if record else 0
    if not force:  # the variants of an earlier run are kept, like its other outputs
        request = request.replace_options(variants=max(request.variants, variant_count))
    outputs = request.list_outputs(path, options)
    is_current = bool(record and record.versions["dipst-tf"] == get_software_versions()["dipst-tf"])
    has_history = not request.history or (request.history / LOSSES_FILE).exists()
    has_files = all(
        item.exists() or (item == get_layers_path(path) and get_layers_path(path, needs_psb=True).exists())
        for item in outputs.image_paths + outputs.sidecar_paths
    )
    has_text = record and all(
        record.treatment.report.text.get(key, "") == text for key, text in options.text.items()
    )
    if has_history and has_files and has_text and (is_current or not force):
        log.info(
            "Skipped %s, which %s.", request.painting, "is done" if is_current else "another version restored"
        )
        return
    if is_current and not force:  # keep the outputs that exist, and add the requested ones
        has_report, has_layers = get_report_path(path).exists(), get_fill_path(path).exists()
        options = OutputOptions(options.report or has_report, options.layers or has_layers, options.text)
        outputs = request.list_outputs(path, options)
    outputs.check_paths(input_ids, force=force or is_current)
    if is_current and has_history and request.variants == variant_count == 1:
        result = reopen_result(request.painting, get_record_path(path), progress)
    else:
        result = run(request, progress, outputs, replace_history=force or is_current)
    if not force and is_current and record and record.pixels_sha256 != result.record.pixels_sha256:
        hint = "Replace it with ", Option("force", True), "."
        raise InputError(
            f"This machine gives other pixels than those of {path}.", hint=hint, code="output_exists", value=path
        )
    write_result(result.data, path, options, force=force or is_current)
    log.info("Wrote %s", path)


def _count_variants(record: Record, path: Path) -> int:
    sidecar_names = {digest.path for digest in record.companions}
    return 1 + sum(item.name in sidecar_names for item in get_variant_paths(path, MAX_VARIANT_COUNT)[1:])


def _find_matching_record(request: Request, path: Path) -> Record | None:
    """Return the record of `path` if the same request wrote it, and the file has not been modified."""
    record = find_record(path)
    if not record or (path.exists() and not record.matches_file(path)):
        return None
    return record if record.request_sha256 == request.compute_hash(request.hash_inputs()) else None
