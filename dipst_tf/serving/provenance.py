"""The JSON file that traces a SavedModel version to its weights. docs/serving.md defines its format."""

import contextlib
import hashlib
from importlib import metadata
from pathlib import Path

import pydantic

from dipst_tf.core.config_files import read_config
from dipst_tf.core.errors import InputError
from dipst_tf.networks.origin import Origin, read_origin, strip_directories
from dipst_tf.networks.weights import (
    BEST_GENERATOR_FILE,
    GENERATOR,
    LATEST_GENERATOR_FILE,
    RUN_CONFIG_FILE,
    read_layout,
)

FORMAT_VERSION = 1


class Provenance(Origin, frozen=True):
    version: int = FORMAT_VERSION
    checkpoint: str
    """The name of the .keras file."""
    sha256: str
    architecture: str
    widths: list[int]
    shipped: dict[str, str] | None
    """For the shipped weights, their source, revision and licence."""
    exported_with: dict[str, str]


def build_provenance(source: Path, snapshot: Path) -> Provenance:
    """Describe the generator at `source` from `snapshot`, a copy that a run in progress cannot replace."""
    sha256, layout = hashlib.sha256(snapshot.read_bytes()).hexdigest(), read_layout(snapshot)
    shipped = {"source": GENERATOR.source, "revision": GENERATOR.revision, "licence": GENERATOR.licence}
    is_shipped = sha256 == GENERATOR.sha256
    origin = read_origin(snapshot) or (Origin() if is_shipped else _read_origin_from_run(source, layout))
    return Provenance(
        **origin.model_dump(),
        **layout,
        checkpoint=source.name,
        sha256=sha256,
        shipped=shipped if is_shipped else None,
        exported_with={name: metadata.version(name) for name in ("dipst-tf", "keras")},
    )


def _read_origin_from_run(source: Path, layout: dict) -> Origin:
    """Return the name and config of the run that holds `source`. The run's step need not be that file's."""
    config_path = source.with_name(RUN_CONFIG_FILE)
    if source.name in (BEST_GENERATOR_FILE, LATEST_GENERATOR_FILE) and config_path.is_file():
        with contextlib.suppress(InputError, pydantic.ValidationError):  # it is not a run's config
            config = read_config(config_path, {})
            if all(config.get(key) == value for key, value in layout.items()):
                return Origin(run=source.parent.resolve().name, config=strip_directories(config))
    return Origin()


def format_provenance(source: Path, provenance: Provenance) -> str:
    """Return a line that says which checkpoint and step were exported, and what is not known."""
    digest = f"sha256 {provenance.sha256[:12]}"
    if provenance.shipped:
        return f"Took the shipped weights ({digest}). Licence: {GENERATOR.licence}."
    if provenance.run is None:
        return f"Took {source} ({digest}), which records neither its run nor its step."
    if provenance.step is None:
        return f"Took {source} ({digest}) of the run {provenance.run}. The file does not record its step."
    line = f"Took {source} ({digest}), from step {provenance.step} of the run {provenance.run}."
    if source.name == BEST_GENERATOR_FILE:
        with contextlib.suppress(InputError):  # the other file is not needed
            latest = read_origin(source.with_name(LATEST_GENERATOR_FILE))
            if latest and latest.run == provenance.run and latest.step != provenance.step:
                line += f" It has the least validation error; {LATEST_GENERATOR_FILE} is from step {latest.step}."
    return line
