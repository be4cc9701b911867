"""The training run and step that made a generator, which its .keras file stores beside Keras's own metadata."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import pydantic

from dipst_tf.core.errors import InputError

_METADATA_MEMBER = "metadata.json"
_METADATA_KEY = "dipst_origin"
_PATH_KEYS = ("data", "initial_weights")


class Origin(pydantic.BaseModel, frozen=True):
    """Each field is None if it is not known. None holds a local path, since the file may be published."""

    run: str | None = None
    """The name of the run's directory."""
    step: int | None = None
    config: dict[str, pydantic.JsonValue] | None = None
    validation: dict[str, float] | None = None


def strip_directories(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a training `config` in which each absolute path is reduced to its last component."""
    # PureWindowsPath splits at both separators, and the run may come from another system.
    paths = {key: PureWindowsPath(config[key]) for key in _PATH_KEYS if isinstance(config.get(key), str)}
    return dict(config) | {key: path.name for key, path in paths.items() if path.root}


def copy_with_origin(source: Path, output_file: BinaryIO, origin: Origin) -> None:
    """Copy the .keras file at `source` to `output_file`, with `origin` in its metadata."""
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(output_file, "w") as output_archive:
        for member in archive.infolist():
            content = archive.read(member)
            if member.filename == _METADATA_MEMBER:
                content = json.dumps(json.loads(content) | {_METADATA_KEY: origin.model_dump()}).encode()
            output_archive.writestr(member, content)


def read_origin(path: Path) -> Origin | None:
    """Return the origin in the .keras file at `path`, or None if it stores none."""
    try:
        with zipfile.ZipFile(path) as archive:
            return Origin.model_validate(json.loads(archive.read(_METADATA_MEMBER))[_METADATA_KEY])
    except KeyError:
        return None
    except (OSError, zipfile.BadZipFile, TypeError, ValueError) as error:
        raise InputError(
            f"The metadata in {path} is damaged. Use another copy.",
            code="model_invalid",
            parameter="model",
            value=path,
        ) from error
