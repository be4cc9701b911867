"""One request: a painting, and the options with which its treatment is made or edited."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pydantic

from dipst_tf.core.errors import InputError, make_inapplicable_error
from dipst_tf.core.messages import Option
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.imaging.files import ImageSource, get_source_path
from dipst_tf.provenance.record import hash_request
from dipst_tf.treatment.document import MapOptions, Treatment
from dipst_tf.treatment.fill import SETTING_OPTIONS, FillOptions, serialize_settings
from dipst_tf.treatment.options import Options, declare_option
from dipst_tf.treatment.parts import FileDigest
from dipst_tf.treatment.scan import ScanOptions
from dipst_tf.treatment.survey import MarkingOptions

DETECT_OPTIONS = (
    *("kind", "examples", "extend", "sensitivity", "exclude", "within"),
    *("guide", "guide_points", "holes", "classes"),
)
MAP_OPTIONS = "dpi", "holes", "classes", "min_area"

if TYPE_CHECKING:

    class StepOptions(Options, frozen=True):
        """The options of every step."""

else:
    _STEP_GROUPS = [step.option_group for step in reversed(Treatment.get_step_types().values())]
    StepOptions = pydantic.create_model("StepOptions", __base__=tuple(_STEP_GROUPS))


class Request(MapOptions, ScanOptions, StepOptions, FillOptions, MarkingOptions, frozen=True):
    painting: pydantic.SkipValidation[ImageSource] = declare_option("The damaged painting.", role="source")
    after: pydantic.SkipValidation[str | os.PathLike[str] | Treatment | None] = declare_option(
        "Edit that result's treatment. A mask adds a fill, and any other option replaces its setting.", "RECORD"
    )

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if not self.uses_detection:
            for name, value in self.select_given(MarkingOptions).items():
                if name in ("kind", "sensitivity"):
                    cause = (
                        Option("kind"),
                        " and ",
                        Option("sensitivity"),
                        " go with ",
                        Option("detect", True),
                        ".",
                    )
                    hint = "To choose among a mask's kinds, use ", Option("classes"), "."
                    raise InputError(*cause, hint=hint, code="detection_disabled", parameter=name, value=value)
        has_mask = self.mask is not None or self.extend is not None or bool(self.channel)
        if self.classes and not has_mask and self.examples is None:
            raise make_inapplicable_error("classes", "there is no mask to choose the classes of", self.classes)
        if self.holes and not has_mask and all(item is None for item in (self.exclude, self.within, self.source)):
            raise make_inapplicable_error("holes", "there is no mask to read in that tone", self.holes)
        if self.guide_points is not None and self.guide is None:
            hint = "Name it with ", Option("guide"), "."
            raise InputError(
                Option("guide_points"), " align a guide.", hint=hint, code="guide_missing", value=self.guide_points
            )

    @classmethod
    def list_option_names(cls) -> list[str]:
        """Return the options that `restore` takes besides the painting and the mask."""
        return [name for name in cls.get_declarations() if name not in ("painting", "mask")]

    def replace_options(self, **options: Any) -> Self:
        return self.model_copy(update=options)

    @property
    def has_marks(self) -> bool:
        return self.mask is not None or self.uses_detection or bool(self.channel)

    @property
    def input_paths(self) -> tuple[Path, ...]:
        return *super().input_paths, *filter(None, [get_source_path(self.after)])

    def select_stored_options(self, *groups: type[Options]) -> dict[str, Any]:
        """Return the given options of `groups`, without the files and those that a fill's settings stand for."""
        file_names = [name for name, item in self.get_declarations().items() if item.role]
        omitted_names = {*file_names, *SETTING_OPTIONS, "variants", "history", "after"}
        given = self.select_given(*groups) | ({"detect": True} if self.uses_detection else {})
        return {name: value for name, value in given.items() if name not in omitted_names}

    def compute_hash(self, inputs: Mapping[str, FileDigest]) -> str:
        """Return what identifies this request in a record. `inputs` is the output of `hash_inputs`."""
        return hash_request(self.select_stored_options(Request), inputs, serialize_settings(self.settings))

    def list_outputs(self, result: Path, options: OutputOptions) -> Outputs:
        return Outputs(result, options, self.variants, self.uses_detection)
