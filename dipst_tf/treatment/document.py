"""The treatment: every choice that makes its picture, whatever the order in which they were made."""

from typing import Any

import pydantic

from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.treatment.craquelure import Craquelure
from dipst_tf.treatment.fill import Fill
from dipst_tf.treatment.options import Options, declare_option
from dipst_tf.treatment.parts import Mask, Part
from dipst_tf.treatment.presentation import Presentation
from dipst_tf.treatment.scan import Scan
from dipst_tf.treatment.step import Edit, Step
from dipst_tf.treatment.survey import Survey

MAX_FILL_COUNT = 255


class MapOptions(Options, frozen=True):
    min_area: str | float | None = declare_option(
        "The map totals smaller specks without numbering them. Default: 16 pixels.", "N[mm2]"
    )

    @pydantic.field_validator("min_area")
    @classmethod
    def _validate_area(cls, min_area: str | float | None) -> str | float | None:
        AreaLimit.parse(min_area)
        return min_area


class Report(Part, frozen=True):
    text: dict[str, str] = pydantic.Field(default_factory=dict)
    """The user's text by its heading, and the centres of the close-ups."""
    min_area: str | float | None = None


class Flattened(Part, frozen=True):
    """The pixels that an older record's passes left over the fills, which today's steps may draw differently.

    They stand in for the steps, except in later fills, until a step's setting is changed.
    """

    fill_count: int
    region: Mask
    pixels: str
    hidden: Mask
    """Where the scan shows in place of a fill."""


class Treatment(Part, frozen=True):
    """The fields that hold a `Step` are rendered in their order here."""

    scan: Scan
    labels: Survey = Survey()
    fills: tuple[Fill, ...] = pydantic.Field(default=(), max_length=MAX_FILL_COUNT)
    craquelure: Craquelure = Craquelure()
    presentation: Presentation = Presentation()
    report: Report = Report()
    flattened: Flattened | None = None

    @classmethod
    def get_step_types(cls) -> dict[str, type[Step]]:
        types = {name: field.annotation for name, field in cls.model_fields.items()}
        return {name: item for name, item in types.items() if isinstance(item, type) and issubclass(item, Step)}

    @property
    def steps(self) -> dict[str, Step]:
        return {name: getattr(self, name) for name in self.get_step_types()}

    @property
    def max_margin(self) -> int:
        """The most pixels by which a fill widened its marks."""
        return max((fill.options.get("grow", 0) for fill in self.fills), default=0)

    def edit_steps(self, options: Any, edit: Edit) -> "Treatment":
        """Return the treatment with the given `options` in place of each step's own."""
        return self.replace_steps(**{name: step.edit(options, edit) for name, step in self.steps.items()})

    def replace_steps(self, **steps: Step) -> "Treatment":
        return self if self.steps | steps == self.steps else self.replace(**steps, flattened=None)
