"""A project's options, besides its images."""

from typing import Any, Literal, NamedTuple

import pydantic

from dipst_tf.exports.close_ups import MAX_CLOSE_UP_COUNT
from dipst_tf.methods.registry import METHODS
from dipst_tf.methods.settings_loader import MAX_VARIANT_COUNT
from dipst_tf.provenance.options import RestoreOptions, translate_validation_errors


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
_OPTIONAL_FIELDS = "lacuna_size", "tone", "stroke_width", "min_area"  # as for `restore`, but "" is not given


class ProjectOptions(pydantic.BaseModel, extra="forbid"):
    sensitivity: float = pydantic.Field(default=0.5, ge=0, le=1)
    detection_image: Literal["scan", "guide"] = "scan"
    recipe: str = pydantic.Field(default="standard", pattern=f"^({'|'.join(PRESETS)})$")
    patch_recipe: str = pydantic.Field(default="standard", pattern=f"^({'|'.join(PRESETS)})$")
    variants: int = pydantic.Field(default=1, ge=1, le=MAX_VARIANT_COUNT)
    seed: int = pydantic.Field(default=0, ge=0, lt=2**31)
    strength: float = pydantic.Field(default=1, ge=0, le=1)
    craquelure: float = pydantic.Field(default=0.7, ge=0, le=1)
    dpi: float | None = pydantic.Field(default=None, gt=0, le=1e7)
    lacunae: Literal["", "neutral", "abstract", "leave"] = ""
    lacuna_size: str = ""
    tone: str = ""
    stroke_width: str = ""
    min_area: str = ""
    close_ups: list[tuple[int, int]] = pydantic.Field(default=[], max_length=MAX_CLOSE_UP_COUNT)
    """The x and y of each one's centre."""
    title: str = ""
    number: str = ""
    artist: str = ""
    medium: str = ""
    condition: str = ""
    conservator: str = ""
    notes: str = ""

    def check_values(self) -> None:
        """Raise an InputError if `restore` would refuse one of the options that are given as text."""
        with translate_validation_errors():
            RestoreOptions(**self.select_given(*_OPTIONAL_FIELDS))

    def select_given(self, *names: str) -> dict[str, Any]:
        """Return those of the options `names` that are not empty."""
        return {name: value for name in names if (value := getattr(self, name))}

    def select_for_retouching(self, *kinds: str | None) -> dict[str, Any]:
        """Return the tone and the stroke width, if they are given and one of `kinds` takes them."""
        names_by_kind = {"neutral": "tone"} | dict.fromkeys(("tratteggio", "dots", "abstract"), "stroke_width")
        return self.select_given(*(name for kind, name in names_by_kind.items() if kind in kinds))
