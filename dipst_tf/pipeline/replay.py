"""Replays a fill from its record."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.process import select_kernels
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.imaging.files import read_image
from dipst_tf.methods.registry import get_method_spec
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.pipeline.request import LABEL_ROLES, Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.pipeline.run import run
from dipst_tf.provenance.migrations import has_exact_mask, list_label_inputs
from dipst_tf.provenance.passes import PassChain, list_passes
from dipst_tf.provenance.record import FileDigest, Record, hash_pixels, locate_result, read_record

_INSTALLED_WEIGHT_NAMES = {
    "weights": "weights",
    "generator": "generator's weights",
}

log = logging.getLogger(__name__)


class ReplayResult(NamedTuple):
    result: Restoration
    matches: bool
    """Whether every pixel is the recorded one."""
    changes: list[str]
    """How this installation, or the file in the result's place, differs from the recorded one."""


def redo(
    record: str | os.PathLike[str],
    *,
    moved: Mapping[str, str | os.PathLike[str]] | None = None,
    server: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ReplayResult:
    """Replay the fill of `record`. `moved` maps the role of an input, such as "mask", to its new path."""
    path, moved = Path(record), moved or {}
    last_record = read_record(path).resolve_paths(path)
    select_kernels(last_record.versions.get("kernels"))
    passes = list_passes(last_record)
    roles = dict.fromkeys(role for recorded_pass in passes for role in recorded_pass.inputs)
    if unknown_roles := {key.rpartition(".")[2] for key in moved} - roles.keys():
        raise InputError(f"The record has no {min(unknown_roles)}. Its inputs are {', '.join(roles)}.")
    requests = [
        _build_request(recorded_pass, path, moved, server, number, len(passes))
        for number, recorded_pass in enumerate(passes, 1)
    ]
    files = (*last_record.list_input_paths(), *map(Path, moved.values()))
    chain = PassChain([], np.empty(0), files, last_record.treatment)
    for index, request in enumerate(requests):
        pass_progress = scale_progress(progress, index / len(passes), 1 / len(passes))
        result = run(request.replace_inputs(after=chain), pass_progress)
        chain = chain._replace(passes=list_passes(result.record), pixels=result.data.image.pixels)
    result = Restoration(dataclasses.replace(result.data, replayed_record=path))
    if mismatch := _find_result_mismatch(last_record, locate_result(path, last_record)):
        return ReplayResult(result, False, [mismatch])
    return ReplayResult(
        result, result.record.pixels_sha256 == last_record.pixels_sha256, _list_changes(last_record, result.record)
    )


def _build_request(
    pass_record: Record,
    path: Path,
    moved: Mapping[str, Any],
    server: str | None,
    pass_number: int,
    pass_count: int,
) -> Request:
    """Rebuild one pass's request. In `moved`, an earlier pass's role is prefixed by its number, as in 1.mask."""
    optional_roles = set(LABEL_ROLES) - list_label_inputs(pass_record)
    files = {}
    for role, digest in pass_record.inputs.items():
        key = role if pass_number == pass_count or role == "source" else f"{pass_number}.{role}"
        if role not in optional_roles or key in moved:
            files[role] = _locate_input(key, digest, moved.get(key))
        elif digest.path and not digest.find_file():
            log.info("The %s %s has moved or changed, so the record's own mask is used.", key, digest.path)
    if not files.get("source"):
        raise InputError(f"{path} names no source, so it cannot be redone.")
    overrides = dict(pass_record.settings)
    if overrides.get("server") and not server:  # a record from elsewhere must not decide where a painting is sent
        raise InputError(
            f"This fill came from the server {overrides['server']}.",
            hint=("Name it with ", Option("server"), " to use it."),
            code="server_not_named",
        )
    if "server_tls" in files:
        overrides["server_tls"] = str(files["server_tls"])
    elif "server_tls" in overrides and server != overrides.get("server"):
        overrides["server_tls"] = None
    if pass_record.precision and "precision" in overrides:
        overrides["precision"] = pass_record.precision
    settings = load_settings(
        overrides=overrides, server=server if pass_count == 1 or overrides.get("server") else None
    )
    for role, weights in get_method_spec(settings).weights(settings).items():
        if weights.chosen_by_model:
            settings = load_settings(overrides=overrides, model=files.get(role))
    images = {field: files.get(role.name) for field, role in Request.get_roles().items()}
    moved_masks = {
        role: FileDigest.from_file(file) for role, file in files.items() if file and role in LABEL_ROLES
    }
    pass_record = pass_record.model_copy(update={"inputs": pass_record.inputs | moved_masks})
    recorded = pass_record if has_exact_mask(pass_record) else None
    return Request(**images, **pass_record.options, settings=settings, config=path, recorded=recorded)


def _find_result_mismatch(record: Record, result: Path) -> str | None:
    """Return a message if the file at `result` exists and has other pixels than the record's."""
    if not result.is_file() or record.matches_file(result):
        return None
    with contextlib.suppress(InputError):
        if hash_pixels(read_image(result, "result").pixels) == record.pixels_sha256:
            return None
    return f"{result} is not the image that was recorded"


def _locate_input(role: str, digest: FileDigest, moved: str | os.PathLike[str] | None) -> Path | None:
    moved_option = Option("moved", {role: "FILE"})
    if not digest.path:
        if role.rpartition(".")[2] in _INSTALLED_WEIGHT_NAMES:
            return Path(moved) if moved else None
        if not moved:
            raise InputError(
                f"The {role} was given in memory.",
                hint=("Save it, and name it with ", moved_option, "."),
                code="input_missing",
            )
        return Path(moved)  # an array's hash is not a file's, so only the result can tell
    path = Path(moved or digest.path)
    if not path.is_file():
        raise InputError(
            f"The {role} is no longer at {path}.",
            hint=("Give its new path with ", moved_option, "."),
            code="input_missing",
        )
    if FileDigest.from_file(path).sha256 != digest.sha256:
        raise InputError(
            f"The {role} {path} is not the recorded file.",
            hint=("Name that one with ", moved_option, "."),
            code="input_changed",
        )
    return path


def _list_changes(recorded: Record, replayed: Record) -> list[str]:
    changes = [
        f"{name} was {version} and is {replayed.versions.get(name)}"
        for name, version in recorded.versions.items()
        if replayed.versions.get(name) != version
    ]
    return changes + [
        f"the {name} differ"
        for role, name in _INSTALLED_WEIGHT_NAMES.items()
        if len({record.inputs[role].sha256 for record in (recorded, replayed) if role in record.inputs}) > 1
    ]
