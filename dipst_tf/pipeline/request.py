"""Everything that determines one painting's result.

Records, replay and batches follow the inputs declared here.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import pydantic

from dipst_tf.core.errors import InputError, make_inapplicable_error
from dipst_tf.core.messages import Option
from dipst_tf.core.settings import Settings
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.imaging.files import ImageSource, get_source_path
from dipst_tf.methods.registry import get_method_spec
from dipst_tf.methods.settings_loader import derive_variant_settings, load_settings
from dipst_tf.provenance.options import RestoreOptions, translate_validation_errors
from dipst_tf.provenance.passes import PassChain
from dipst_tf.provenance.record import Record


class Role(NamedTuple):
    """Marks a field that holds a file, or its content."""

    name: str
    """In a record, and for `dipst redo --input`."""
    per_painting: bool = True
    """Whether a directory of paintings may have a directory of these."""


LABEL_ROLES = "mask", "exclude", "examples", "extend", "within", "detector"
"""The inputs that affect a pass only through its label map."""
_MARKING_OPTIONS = "mask", "examples", "extend", "detect", "channel"
_INPAINTING_OPTIONS = "grow", "style", "guide", "sketch", "config", "method"
ImageInput = pydantic.SkipValidation[ImageSource | None]


class MaskRequest(RestoreOptions, frozen=True, arbitrary_types_allowed=True, extra="forbid"):
    """The inputs and options that determine a painting's masks."""

    painting: Annotated[pydantic.SkipValidation[ImageSource], Role("source")]
    mask: Annotated[ImageInput, Role("mask")] = None
    exclude: Annotated[ImageInput, Role("exclude")] = None
    examples: Annotated[ImageInput, Role("examples")] = None
    extend: Annotated[ImageInput, Role("extend")] = None
    within: Annotated[ImageInput, Role("within")] = None
    recorded: pydantic.SkipValidation[Record | None] = None
    """The pass that is being replayed. Its labels stand in for the masks and for detection."""

    def __init__(self, **inputs: Any) -> None:
        if inputs.get("examples") is not None or inputs.get("extend") is not None:
            inputs["detect"] = True
        with translate_validation_errors():
            super().__init__(**inputs)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Build a request from those of an interface's `arguments` that are named as its fields, and check it."""
        request = cls(**{name: value for name, value in arguments.items() if name in cls.model_fields})
        request.check_mask_options()
        return request

    def check_mask_options(self) -> None:
        """Refuse an option that has no mask or detection to apply to."""
        if not self.detect and (self.kind or self.sensitivity != RestoreOptions().sensitivity):
            raise InputError(
                Option("kind"),
                " and ",
                Option("sensitivity"),
                " go with ",
                Option("detect", True),
                ".",
                hint=("To choose among a mask's kinds, use ", Option("classes"), "."),
                code="detection_disabled",
            )
        has_marks = self.has_input("mask") or self.has_input("extend") or bool(self.channel)
        if self.classes and not has_marks and not self.has_input("examples"):
            raise make_inapplicable_error("classes", "there is no mask to choose the classes of")
        if self.holes and not has_marks and not self.has_input("exclude") and not self.has_input("within"):
            raise make_inapplicable_error("holes", "there is no mask to read in that tone")

    def has_input(self, role: str) -> bool:
        return role in self.sources or bool(self.recorded and role in self.recorded.inputs)

    @classmethod
    def get_roles(cls) -> dict[str, Role]:
        """Return the role of each image input, by its field name."""
        return {
            name: annotation
            for name, field in cls.model_fields.items()
            for annotation in field.metadata
            if isinstance(annotation, Role)
        }

    def replace_inputs(self, **inputs: Any) -> Self:
        return self.model_copy(update=inputs)

    @property
    def sources(self) -> dict[str, ImageSource]:
        """The images that were given, by their roles."""
        return {
            role.name: source
            for field, role in self.get_roles().items()
            if (source := getattr(self, field)) is not None
        }

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The input files, which must never be overwritten."""
        return tuple(filter(None, map(get_source_path, self.sources.values())))


class GuidedRequest(MaskRequest, frozen=True):
    """With an image that is registered to the painting."""

    guide: Annotated[ImageInput, Role("guide")] = None
    guide_points: Annotated[Any, Role("guide_points", per_painting=False)] = None

    def __init__(self, **inputs: Any) -> None:
        super().__init__(**inputs)
        if self.guide_points is not None and self.guide is None:
            raise InputError(
                Option("guide_points"),
                " align a guide.",
                hint=("Name it with ", Option("guide"), "."),
                code="guide_missing",
            )


class Request(GuidedRequest, frozen=True):
    style: Annotated[ImageInput, Role("style", per_painting=False)] = None
    sketch: Annotated[ImageInput, Role("sketch")] = None
    source: Annotated[ImageInput, Role("texture_source")] = None
    after: pydantic.SkipValidation[str | os.PathLike[str] | PassChain | None] = None
    """An earlier result, whose fills are kept."""
    settings: Settings
    variants: pydantic.SkipValidation[int] = 1
    config: pydantic.SkipValidation[str | os.PathLike[str] | None] = None
    """The file that the settings came from."""
    history: Path | None = None
    """The directory that receives the optimiser's history."""

    def __init__(self, **inputs: Any) -> None:
        super().__init__(**inputs)
        derive_variant_settings(self.settings, self.variants)  # refuses a bad count before any file is read
        if self.style is not None and not get_method_spec(self.settings).takes_style(self.settings):
            raise InputError(
                f"Method {self.settings.method} with these settings has no style term.",
                hint=("Use ", Option("method", "dipst"), ", or leave ", Option("style"), " out."),
                code="style_unsupported",
            )
        if self.history and (
            self.only_retouches or not get_method_spec(self.settings).has_optimizer(self.settings)
        ):
            raise InputError(
                f"Method {self.settings.method} with these options runs no optimiser, so there is no history "
                f"to write to {self.history}.",
                hint=("Leave ", Option("history"), " out."),
                code="history_unsupported",
            )
        if self.has_guidance and not get_method_spec(self.settings).uses_synthesis:
            raise InputError(
                f"Method {self.settings.method} takes no guide or sketch.",
                hint=(
                    "Use ",
                    Option("guide"),
                    " or ",
                    Option("sketch"),
                    " with the default method, dipst or hybrid.",
                ),
                code="guidance_unsupported",
            )
        if self.source is not None and not get_method_spec(self.settings).takes_source:
            raise InputError(
                Option("source"),
                f" cannot apply: method {self.settings.method} also draws on other paint.",
                hint=("Use the default method.",),
                code="source_unsupported",
            )
        self._check_retouching_options()
        if self.craquelure is not None and not self.recorded:
            self._refuse_options(
                (
                    *_MARKING_OPTIONS,
                    *_INPAINTING_OPTIONS,
                    "retouch",
                    "lacunae",
                    "source",
                    "strength",
                    "trust_rim",
                    "variants",
                    "history",
                ),
                "craquelure is faded in a pass of its own, before or after the fills",
            )

    def _check_retouching_options(self) -> None:
        kinds = {self.retouch, self.lacunae}
        if self.variants > 1 and self.retouch == "neutral":
            raise make_inapplicable_error("variants", "a neutral tone has only one fill to give")
        if not self.lacunae:
            self._refuse_options(["lacuna_size"], "no treatment of lacunae is chosen")
        if "neutral" not in kinds:
            self._refuse_options(["tone"], "no fill is to be neutral")
        if not kinds & {"tratteggio", "dots", "abstract"}:
            self._refuse_options(["stroke_width"], "no fill is to be hatched or dotted")

    def _refuse_options(self, names: Sequence[str], reason: str) -> None:
        """Refuse the first of the options `names` that is not at its default."""
        for name in names:
            if name == "method":
                is_given = self.settings != load_settings(seed=self.settings.seed)
            else:
                default, value = type(self).model_fields[name].default, getattr(self, name)
                is_given = value is not None if default is None else value != default
            if is_given:
                raise make_inapplicable_error(name, reason)

    @property
    def has_guidance(self) -> bool:
        return self.guide is not None or self.sketch is not None

    @property
    def only_retouches(self) -> bool:
        """Nothing is marked, so an earlier result's fills are retouched as they stand."""
        has_marks = self.has_input("mask") or self.detect or self.channel
        return bool(self.retouching_names) and not has_marks and not self.has_guidance

    def check_pass_options(self, previous_passes: Sequence[Record]) -> None:
        """Refuse an option that cannot apply after `previous_passes`."""
        only_retouches = bool(previous_passes) and self.only_retouches
        if self.replace_exclusions and not previous_passes:
            raise make_inapplicable_error("replace_exclusions", "there is no earlier pass")
        if self.unretouched and not (
            only_retouches and any(record.retouching_names for record in previous_passes)
        ):
            raise make_inapplicable_error("unretouched", "this pass does not retouch a retouched result again")
        if only_retouches:
            unused_options = (*_INPAINTING_OPTIONS, *(["variants"] if self.retouch == "lighter" else []))
            unused_options += () if "neutral" in (self.retouch, self.lacunae) else ("source",)
            self._refuse_options(unused_options, "without a mask this pass only retouches the earlier fills")

    def list_outputs(self, result: Path, options: OutputOptions) -> Outputs:
        return Outputs(result, options, self.variants, self.detect)

    @property
    def input_paths(self) -> tuple[Path, ...]:
        return *super().input_paths, *filter(
            None, map(get_source_path, (self.config, self.after, getattr(self.settings, "model", None)))
        )
