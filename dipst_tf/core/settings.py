"""The types and bounds of the methods' settings.

The values live in the recipes under configs/, and their meanings in docs/configuration.md.
"""

import re
from typing import Annotated, ClassVar

from pydantic import Field, ValidationInfo, field_validator

from dipst_tf.core.config_files import Channels, Config, Precision, Weight

SYSTEM_ROOTS = "system"
PLAIN_TEXT = "plaintext"
"""The values of server_tls that are not file paths."""

PatchRadius = Annotated[int, Field(ge=1, le=15)]
Context = Annotated[int, Field(ge=32)]


class Settings(Config, frozen=True):
    method: str


class TvSettings(Settings, frozen=True):
    steps: int = Field(ge=1)
    context: ClassVar[int] = 8


class PatchSettings(Settings, frozen=True):
    patch_radius: PatchRadius
    context: Context


class GanSettings(Settings, frozen=True):
    model: str | None
    precision: Precision
    context: int = Field(ge=32, le=256)
    server: str | None
    server_model: str = Field(min_length=1)
    server_version: Annotated[int, Field(ge=0, lt=2**63)] | None
    server_timeout: float = Field(gt=0, le=86400)
    server_tls: str | None
    server_requests: int = Field(ge=1, le=64)

    @field_validator("server")
    @classmethod
    def _validate_server(cls, server: str | None, info: ValidationInfo) -> str | None:
        if server is not None and not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", server):
            raise ValueError("give HOST:PORT, such as localhost:8500")
        if server and info.data.get("model"):
            raise ValueError("a server has its own model, so leave the model out")
        return server


class PriorSettings(Settings, frozen=True):
    scope: str
    precision: Precision
    widths: tuple[Channels, ...] = Field(min_length=1, max_length=6)
    skip_channels: Channels
    learning_rate: float = Field(gt=0, le=1)
    tv_weight: Weight
    style_weight: Weight


class PaperSettings(PriorSettings, frozen=True):
    steps: int = Field(ge=1)
    noise_channels: Channels
    max_megapixels: float = Field(gt=0)


class SynthesisSettings(Settings, frozen=True):
    thin_depth: int = Field(ge=0, le=8)
    stroke_strength: float = Field(ge=0, le=2)
    patch_radii: tuple[PatchRadius, ...] = Field(max_length=32)
    context: Context


class DipstSettings(PriorSettings, SynthesisSettings, frozen=True):
    steps: int = Field(ge=0)
    widths: tuple[Channels, ...] = Field(max_length=6)
    samples: int = Field(ge=1, le=32)
    margin: int = Field(ge=8, le=128)
    fidelity_weight: Weight
    feature_weight: Weight
    style_image_weight: Weight


class HybridSettings(DipstSettings, frozen=True):
    model: str | None = None
    context: int = Field(ge=32, le=256)
