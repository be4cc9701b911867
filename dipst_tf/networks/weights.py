"""The table of all trained weights, and where each is found. Nothing here loads TensorFlow."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from dipst_tf.core.errors import InputError
from dipst_tf.core.resources import PACKAGE_DIRECTORY
from dipst_tf.networks.hub import HubWeights

GENERATOR_FORMAT = 1
BEST_GENERATOR_FILE = "best.keras"
LATEST_GENERATOR_FILE = "latest.keras"
RUN_CONFIG_FILE = "config.yaml"
_NON_COMMERCIAL = "Non-commercial research and conservation only"


class ShippedWeights(NamedTuple):
    """Weights that are installed with the package.

    Attributes:
        file: The path within the package.
        source: The recipe that trained them, or the project that they come from.
        revision: The commit of this repository that added the file, or that project's version.
        chosen_by_model: Whether the setting `model` replaces them.
    """

    file: str
    source: str
    revision: str
    sha256: str
    licence: str
    chosen_by_model: bool = False

    def find(self, model: str | os.PathLike[str] | None = None) -> Path:
        """Return the file to load, given the setting `model`: a run, a .keras file or None."""
        if model is None or not self.chosen_by_model:
            return PACKAGE_DIRECTORY / self.file
        path = Path(model) / BEST_GENERATOR_FILE if Path(model).is_dir() else Path(model)
        read_layout(path)
        return path


WeightsSpec = HubWeights | ShippedWeights

VGG16 = HubWeights(
    title="VGG16",
    source="timm/vgg16.tv_in1k",
    revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    sha256="cabd922aeb0dd6d56f2bed33221aee74b7f1e760ddd105c0e0891606cbab6d0d",
    licence="BSD-3-Clause",
    path_variable="DIPST_VGG16",
    megabytes=59,
    tensor_prefix="features.",  # the convolutions; with the classifier, the file is 553 MB
)
DINOV2 = HubWeights(
    title="DINOv2",
    source="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    licence="Apache-2.0",
    path_variable="DIPST_DINOV2",
    megabytes=88,
)
GENERATOR = ShippedWeights(
    file="networks/shipped.keras",
    source="configs/gan_shipped.yaml, with the departures in docs/model_card.md",
    revision="86e7580a3992712ac2164da4f55fda914ff1beed",
    sha256="5db4fe58b31ab9e5740acc4f1fe8e42247e54777408e09c9f0dc5089e8de2221",
    licence=_NON_COMMERCIAL,
    chosen_by_model=True,
)
DETECTOR = ShippedWeights(
    file="networks/detector.safetensors",
    source="python -m dipst_tf.training.detector --network detector",
    revision="a5eb713a783a7aae69c5c5a74508033c943bff81",
    sha256="72ccb1f70c1aa20783a2d7e06d034fa70ffba2c31ee0de8ea6af5e8cee29fef6",
    licence="Apache-2.0",
)
DETECTOR_HEAD = ShippedWeights(
    file="networks/detector_head.safetensors",
    source="python -m dipst_tf.training.detector --network head",
    revision="551bba027b73208b884cadae91c3b546d3b7f069",
    sha256="d0c8c53b4cc3beca0dd2afa44c06b945333f6754c1439c38e379bde4e3ff974b",
    licence=_NON_COMMERCIAL,
)
CRAQUELURE = ShippedWeights(
    file="networks/craquelure.safetensors",
    source="python -m dipst_tf.training.detector --network craquelure",
    revision="3fa882b382ba85a64891819c149175a506daf41b",
    sha256="4a3c070b484ec16332f8b088cbf405444afa57d814cb49e8ba5b530afb38aa40",
    licence="Apache-2.0",
)
LPIPS = ShippedWeights(
    file="evaluation/lpips_vgg.npz",
    source="weights/v0.1/vgg.pth in the lpips package",
    revision="0.1.4",
    sha256="23891b47b4f5ce60016ed86fac61bc724f2bc034012e90ce03ad9b46bbb4125e",
    licence="BSD-2-Clause",
)
ALL_WEIGHTS: tuple[WeightsSpec, ...] = (VGG16, DINOV2, GENERATOR, DETECTOR, DETECTOR_HEAD, CRAQUELURE, LPIPS)


def find_generator(model: str | os.PathLike[str] | None) -> Path:
    """Return the generator file for `model`: the file itself, a run's best, or for None the shipped weights."""
    return GENERATOR.find(model)


def read_layout(path: Path) -> dict[str, Any]:
    """Return the architecture and widths in a generator's file."""

    def make_error(message: str, code: str) -> InputError:
        return InputError(message, code=code, parameter="model", value=path)

    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))["config"]
        version = config["version"]
        layout = {key: config[key] for key in ("architecture", "widths")}
    except OSError as error:
        raise make_error(
            f"Cannot read the model {path}: {error.strerror}. Name a run or a .keras file.", "model_unreadable"
        ) from error
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise make_error(
            f"{path} is not a generator's .keras file. Name one that `dipst train` wrote.", "model_invalid"
        ) from error
    if version != GENERATOR_FORMAT:
        raise make_error(f"{path} is in generator format {version}. Upgrade dipst-tf.", "format_unsupported")
    if path.suffix != ".keras":
        raise make_error(f"Keras opens a model only if its name ends in .keras. Rename {path}.", "model_invalid")
    return layout
