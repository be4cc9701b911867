"""Processes each scan of a directory, with its masks and layers paired by name."""

import collections
import logging
from collections.abc import Callable, Container
from pathlib import Path

from dipst_tf.core.errors import InputError, describe_error, make_output_error
from dipst_tf.core.messages import Message
from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.exports.paths import find_sidecar_images
from dipst_tf.imaging.files import check_output, get_file_ids
from dipst_tf.imaging.pairing import (
    FilenameIndex,
    find_images,
    find_similar_name,
    normalize_name,
    remove_role_suffix,
)
from dipst_tf.pipeline.request import Request

FileIds = Container[tuple[int, int]]
_REQUIRED_ROLES = {"mask", "extend", "within"}

log = logging.getLogger(__name__)


def process_directory(
    directory_request: Request,
    output: Path,
    process_painting: Callable[[Request, Path, FileIds, ProgressCallback], None],
    progress: ProgressCallback,
    history_directory: Path | None = None,
) -> dict[str, Message]:
    """Process each painting of a directory, and return the error message of each failure by the painting's name.

    Args:
        directory_request: Names a directory of paintings, and for each other image a directory or one file for
            all.
        output: The output directory.
        process_painting: Takes one painting's request, its path under `output`, the protected files and a
            callback.
        progress: Called with the fraction of the work that is done.
        history_directory: Gets a subdirectory for each painting.
    """
    scans = Path(str(directory_request.painting))
    roles_by_field = {name: item for name, item in Request.get_declarations().items() if item.role}
    given_inputs = {field: getattr(directory_request, field) for field in roles_by_field}
    input_paths = {field: Path(path) for field, path in given_inputs.items() if path and field != "painting"}
    for field, path in input_paths.items():
        if not path.exists():
            raise InputError(
                f"There is no image or directory {path}.", code="file_missing", parameter=field, value=path
            )
    check_output(output / ".probe", force=True)
    output_directories = [output, *filter(None, [history_directory])]
    for directory in output_directories:
        if any(directory.resolve() == path.resolve() for path in (scans, *input_paths.values())):
            raise make_output_error(
                directory,
                f"{directory} holds inputs. Choose another directory for the results.",
                "output_is_input",
            )
    input_directories = {
        field: path for field, path in input_paths.items() if path.is_dir() and roles_by_field[field].per_painting
    }
    image_names = {
        field: find_images(path, excluded_directories=output_directories)
        for field, path in input_directories.items()
    }
    filename_indices = {
        field: FilenameIndex(path, image_names[field], field, requires_suffix=path.samefile(scans))
        for field, path in input_directories.items()
    }
    names = find_images(
        scans,
        excluded_directories=[
            *output_directories,
            *(path for path in input_directories.values() if not path.samefile(scans)),
        ],
        warn_about_others=True,
    )
    listed_names = names
    if shared_roles := [field for field, path in input_directories.items() if path.samefile(scans)]:
        roles = {"mask", *shared_roles}
        names = [name for name in names if all(remove_role_suffix(name, role) is None for role in roles)]
    sidecar_names = find_sidecar_images(scans, names)
    names = [name for name in names if name not in sidecar_names]
    if not names:
        raise InputError(
            f"There are no images in {scans}.", code="directory_empty", parameter="painting", value=scans
        )
    files = [
        *(scans / name for name in listed_names),
        *(input_directories[field] / name for field in input_directories for name in image_names[field]),
    ]
    input_ids = get_file_ids(files)
    name_counts = collections.Counter(map(normalize_name, names))

    unpaired_names = {
        field: filename_index.list_unpaired(names)
        for field, filename_index in filename_indices.items()
        if field not in _REQUIRED_ROLES and field not in shared_roles
    }
    for field, unpaired in unpaired_names.items():
        if unpaired:
            log.warning(
                "Left out of %s, as named after no painting: %s.", input_directories[field], ", ".join(unpaired)
            )

    failures = {}
    for index, name in enumerate(names):
        try:
            if name_counts[normalize_name(name)] > 1:
                raise InputError(
                    f"Another painting has the same name as {name}, apart from its suffix or case. Rename one.",
                    code="name_ambiguous",
                    parameter="painting",
                    value=name,
                )
            request = directory_request.replace_options(
                painting=scans / name,
                **{field: filename_index.find_match(name) for field, filename_index in filename_indices.items()},
            )
            if history_directory:
                request = request.replace_options(history=(history_directory / name).with_suffix(""))
            for required_field in filename_indices.keys() & _REQUIRED_ROLES:
                if not getattr(request, required_field):
                    raise InputError(
                        f"There is no mask for {name} in {input_directories[required_field]}.",
                        code="mask_missing",
                        parameter=required_field,
                        value=input_directories[required_field],
                    )
            for field, unpaired in unpaired_names.items():
                if not getattr(request, field) and (similar_name := find_similar_name(name, unpaired)):
                    raise InputError(
                        f"{input_directories[field] / similar_name} may be meant for it. "
                        f"Rename it to {Path(name).stem}_{field}{Path(similar_name).suffix}, or move it away.",
                        code="name_ambiguous",
                        parameter=field,
                        value=similar_name,
                    )
            painting_progress = scale_progress(progress, index / len(names), 1 / len(names))
            process_painting(request, output / name, input_ids, painting_progress)
        except Exception as error:  # one painting's failure must not stop the others
            failures[name] = describe_error(error)
    return failures
