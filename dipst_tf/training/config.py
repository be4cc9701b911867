"""A training run's settings. The values live in configs/gan*.yaml, and their meanings in docs/training.md."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from dipst_tf.core.config_files import Channels, Config, Precision, Weight, read_config, read_shipped_config
from dipst_tf.core.errors import InputError

KAGGLE_PREFIX = "kaggle:"
SHIPPED = "shipped"

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class TrainingConfig(Config, frozen=True):
    precision: Precision

    data: str = Field(min_length=1, coerce_numbers_to_str=True)
    validation_share: float = Field(gt=0, le=0.5)
    painting_side: int = Field(ge=16)
    size: int = Field(ge=16, le=1024, multiple_of=16)
    masks: Literal["free_form", "mixed"]
    augmentation: Literal["flip", "strong"]

    architecture: Literal["gated", "partial", "plain", "attention", "gated_unet"]
    widths: tuple[Annotated[Channels, Field(ge=2)], ...]
    discriminator_widths: tuple[Channels, ...] = Field(min_length=1, max_length=8)
    initial_weights: str | None

    l1_weight: Weight
    l2_weight: Weight
    perceptual_weight: Weight
    texture_weight: Weight
    adversarial_weight: Weight
    adversarial_from_step: int = Field(ge=0)

    batch_size: Count
    epochs: Count
    max_steps: Count | None
    optimizer: Literal["adam", "muon"]
    learning_rate: Rate
    discriminator_learning_rate: Rate
    betas: tuple[Decay, Decay]
    warmup_steps: int = Field(ge=0)
    decay_steps: Count | None
    clip_norm: Rate | None
    average_decay: Decay

    checkpoint_every: Count

    @pydantic.field_validator("widths")
    @classmethod
    def _validate_widths(cls, widths: tuple[int, ...], info: pydantic.ValidationInfo) -> tuple[int, ...]:
        levels = 5 if info.data.get("architecture") == "gated_unet" else 3
        if len(widths) != levels:
            raise ValueError(f"this architecture takes {levels} widths")
        return widths

    @pydantic.field_validator("data", "initial_weights")
    @classmethod
    def _resolve_path(cls, path: str | None) -> str | None:
        # A run is resumed by comparing configs, which must not depend on the working directory.
        return path if path in (None, SHIPPED) or path.startswith(KAGGLE_PREFIX) else str(Path(path).resolve())

    def count_steps(self, painting_count: int) -> int:
        whole_epochs = -(-self.epochs * painting_count // self.batch_size)
        return min(whole_epochs, self.max_steps or whole_epochs)


def load_training_config(
    config: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> TrainingConfig:
    """Merge `config` over gan.yaml and `overrides` over both, and validate the result."""
    values = read_config(config, overrides or {})
    if "method" in values:
        raise InputError(
            f"{config} is a config for restoring. Train with gan.yaml or one like it.",
            code="config_invalid",
            parameter="config",
            value=config,
        )
    return TrainingConfig.from_values(read_shipped_config("gan.yaml") | values, "training")
