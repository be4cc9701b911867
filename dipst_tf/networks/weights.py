"""The trained weights, and where each is found. Nothing here loads TensorFlow."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dipst_tf.core.errors import InputError
from dipst_tf.core.resources import PACKAGE_DIRECTORY
from dipst_tf.networks.vgg_weights import find_vgg16

GENERATOR_FORMAT = 1
BEST_GENERATOR_FILE = "best.keras"


def find_generator(model: str | os.PathLike[str] | None) -> Path:
    """Return the generator file for `model`: the file itself, a run's best, or for None the shipped weights."""
    if model is None:
        return PACKAGE_DIRECTORY / "networks" / "shipped.keras"
    path = Path(model) / BEST_GENERATOR_FILE if Path(model).is_dir() else Path(model)
    read_layout(path)
    return path


def read_layout(path: Path) -> dict[str, Any]:
    """Return the architecture and widths in a generator's file."""
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))["config"]
        version = config["version"]
        layout = {key: config[key] for key in ("architecture", "widths")}
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Name a run or a .keras file."
        ) from error
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a generator's .keras file. Name one that `dipst train` wrote.") from error
    if version != GENERATOR_FORMAT:
        raise InputError(f"{path} is in generator format {version}. Upgrade dipst-tf.")
    if path.suffix != ".keras":
        raise InputError(f"Keras opens a model only if its name ends in .keras. Rename {path}.")
    return layout


class WeightsSpec(NamedTuple):
    find: Callable[[str | None], Path]
    """The file, given the setting `model`."""
    chosen_by_model: bool = False


VGG16 = WeightsSpec(lambda _: find_vgg16())
GENERATOR = WeightsSpec(find_generator, chosen_by_model=True)
DETECTOR = WeightsSpec(lambda _: PACKAGE_DIRECTORY / "networks" / "detector.safetensors")
DETECTOR_HEAD = WeightsSpec(lambda _: PACKAGE_DIRECTORY / "networks" / "detector_head.safetensors")
CRAQUELURE = WeightsSpec(lambda _: PACKAGE_DIRECTORY / "networks" / "craquelure.safetensors")
