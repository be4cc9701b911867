"""A project's options, besides its images."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import pydantic

from dipst_tf.exports.close_ups import MAX_CLOSE_UP_COUNT
from dipst_tf.exports.paths import TEXT_HEADINGS
from dipst_tf.methods.registry import METHODS
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT
from dipst_tf.pipeline.request import Request, StepOptions
from dipst_tf.treatment.presentation import AUTOMATIC, get_manner_option


class Preset(NamedTuple):
    title: str
    method: str
    config: str | None = None


PRESETS = {
    "draft": Preset("Draft: quickest", "synthesis", "dipst_draft.yaml"),
    "standard": Preset("Standard", "synthesis"),
    "best": Preset("DIP-ST: a little closer, and far slower", "dipst"),
} | {
    row.name: Preset(row.title, row.name, row.config_name if row.scope == "frame" else None) for row in METHODS[2:]
}
_DECLARED_OPTIONS = *StepOptions.model_fields, "dpi", "min_area", "sensitivity"


class _StudioOptions(pydantic.BaseModel, extra="forbid"):
    """The studio's own options, and those declared ones whose controls do not start empty."""

    sensitivity: float = 0.5
    strength: float = 1
    craquelure: float = 0.7
    dpi: float | None = None
    detection_image: Literal["scan", "guide"] = "scan"
    recipe: str = pydantic.Field(default="standard", pattern=f"^({'|'.join(PRESETS)})$")
    patch_recipe: str = pydantic.Field(default="standard", pattern=f"^({'|'.join(PRESETS)})$")
    variants: int = pydantic.Field(default=1, ge=1, le=MAX_VARIANT_COUNT)
    seed: int = pydantic.Field(default=0, ge=0, lt=2**31)
    close_ups: list[tuple[int, int]] = pydantic.Field(default=[], max_length=MAX_CLOSE_UP_COUNT)
    """The x and y of each one's centre."""

    def check_values(self) -> None:
        """Raise an InputError if `restore` would refuse one of the declared options. Empty text is not given."""
        Request(detect=True, **{name: value for name in _DECLARED_OPTIONS if (value := getattr(self, name)) != ""})

    def select_presentation(self, group: str, manner: str) -> dict[str, Any]:
        """Return the request's options that set `group`, "retouch" or "lacunae", to `manner`."""
        names = [get_manner_option(manner), "lacuna_size" if group == "lacunae" and manner != "imitate" else None]
        return {group: manner} | {name: getattr(self, name) or AUTOMATIC for name in names if name}

    def adopt_values(self, values: Mapping[str, Any]) -> Self:
        """Return the options with the `values` that a treatment's steps show."""
        return self.model_copy(update={name: "" if value is None else value for name, value in values.items()})


_TEXT_FIELDS: dict[str, Any] = dict.fromkeys(TEXT_HEADINGS, (str, ""))
_OTHER_FIELDS: dict[str, Any] = {
    name: (Any, "") for name in _DECLARED_OPTIONS if name not in _StudioOptions.model_fields
}
ProjectOptions: Any = pydantic.create_model(
    "ProjectOptions", __base__=_StudioOptions, __module__=__name__, **_TEXT_FIELDS, **_OTHER_FIELDS
)
