"""A project's results, and which one is selected. Each lies in a directory of its own, and its files never change.

A result is kept, a trial (a patch that may be dropped) or a preview (a retouching that is only being looked at).
"""

import functools
import shutil
from pathlib import Path
from typing import Any

from dipst_tf.core.errors import InputError
from dipst_tf.projects.marking import clear_layer
from dipst_tf.projects.project import Project
from dipst_tf.provenance.reading import open_treatment, read_record
from dipst_tf.provenance.record import get_record_path
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.parts import FileDigest
from dipst_tf.treatment.scan import Scan

_MAX_SELECTION_COUNT = 20


def get_result(project: Project, result_number: int) -> dict[str, Any]:
    if not (metadata := project.store.read_results().get(result_number)):
        raise InputError(
            f"Result {result_number} is no longer there.", code="stale", parameter="result", value=result_number
        )
    return metadata


def get_result_path(project: Project, result_number: int) -> Path:
    return project.directory / get_result(project, result_number)["file"]


def read_treatment(project: Project, result_number: int | None) -> Treatment:
    """Return the treatment of a result, or for None or 0 an empty one."""
    if not result_number:
        return Treatment(scan=Scan(file=FileDigest(sha256=""), dpi=project.options.dpi))  # a run hashes the scan
    return _read_treatment(project.scan, get_record_path(get_result_path(project, result_number)))


@functools.lru_cache(2)
def _read_treatment(scan: Path, record_path: Path) -> Treatment:
    record = read_record(record_path)
    return open_treatment(scan, record_path).treatment if record.passes else record.treatment


def get_download_name(project: Project, result_number: int) -> str:
    return f"{project.file_stem}_result_{result_number}"


def get_selected_number(project: Project) -> int | None:
    return next(reversed(project.metadata["selections"]), None)


def require_selected(project: Project, result_number: int) -> None:
    """Refuse an action on a result that is not the selected one."""
    if result_number != get_selected_number(project):
        raise InputError(
            "Another tab has selected another result, so nothing was done.",
            code="stale",
            parameter="result",
            value=result_number,
        )


def select_result(project: Project, result_number: int) -> None:
    """Select a result, and show its settings in the controls that change them."""
    shown = get_result(project, result_number)["shown"]
    project.update_metadata(choices=project.options.adopt_values(shown).model_dump(mode="json"))
    earlier = [number for number in project.metadata["selections"] if number != result_number]
    project.update_metadata(selections=[*earlier, result_number][-_MAX_SELECTION_COUNT:])


def keep_result(project: Project, result_number: int, *, clears_patch: bool = True) -> None:
    """Keep a trial or a preview, with all that it was made from."""
    metadata = get_result(project, result_number)
    project.store.put_result(metadata | {"trial": False, "preview": False}, result_number)
    if metadata.get("trial") and clears_patch:
        clear_layer(project, "patch")
        clear_layer(project, "patch_sketch")
    if metadata.get("parent"):
        keep_result(project, metadata["parent"], clears_patch=clears_patch)


def drop_result(project: Project, result_number: int) -> None:
    """Delete a trial or a preview, with its own previews. If one is selected, the selection before it returns."""
    project.require_idle()
    results = project.store.read_results()
    metadata = get_result(project, result_number)
    children = [number for number, item in results.items() if item.get("parent") == result_number]
    if not is_unkept(metadata) or not all(results[number].get("preview") for number in children):
        text = f"Result {result_number} has been kept or built on, so it stays."
        raise InputError(text, code="result_kept", parameter="result", value=result_number)
    dropped_numbers = [result_number, *children]
    for number in dropped_numbers:
        project.store.drop_result(number)
        directory = (project.directory / results[number]["file"]).parent
        project.call_after_commit(functools.partial(shutil.rmtree, directory, ignore_errors=True))
    selections = [number for number in project.metadata["selections"] if number not in dropped_numbers]
    project.update_metadata(selections=selections)
    select_result(project, selections[-1] if selections else metadata["parent"])
    if metadata.get("trial"):
        clear_layer(project, "patch_sketch")


def is_unkept(metadata: dict[str, Any]) -> bool:
    return bool(metadata.get("trial") or metadata.get("preview"))
