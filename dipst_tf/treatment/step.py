"""The interface of a step that follows the fills. A field of `Treatment` gives a step its position."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import pydantic

from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.options import Options
from dipst_tf.treatment.parts import FileDigest, Mask, Notice, Part
from dipst_tf.treatment.picture import Layer, Picture


class Edit(NamedTuple):
    """What a request gives a step besides the step's own options."""

    canvas: Canvas
    """Without any fill that the request adds."""
    region: Mask | None = None
    """The only area to treat."""
    fill_region: Mask | None = None
    """The only area whose fills are to be treated. None is every fill, later ones included."""
    seed: int | None = None
    source: Mask | None = None
    """The seed and the texture source, unless a fill takes them."""


class Outcome(Part, frozen=True):
    """What a step did when the treatment was last rendered."""

    pixel_count: int = 0
    """The pixels that it may have changed."""
    label: str = ""
    """A few words, or none if it did nothing."""
    account: tuple[str, ...] = ()
    """Sentences for the report."""
    regions: dict[str, Mask] = pydantic.Field(default_factory=dict)
    """Areas for the report to list, by the sentence that introduces them."""
    notices: tuple[Notice, ...] = ()
    weights: dict[str, FileDigest] = pydantic.Field(default_factory=dict)
    """Each weight file that it read, by its role."""


class Step(Part, frozen=True):
    """Its fields are its setting. With their defaults it does nothing."""

    option_group: ClassVar[type[Options]]
    treats_paint: ClassVar[bool] = False
    """Whether it has an effect without any fill, so that its options need no mask."""

    outcome: Outcome = Outcome()

    @abc.abstractmethod
    def edit(self, options: Any, edit: Edit) -> Self:
        """Return the step with the given `options` in place of its own, or raise an InputError."""

    @abc.abstractmethod
    def build_layer(self, canvas: Canvas, below: Picture) -> Layer | None:
        """Return what the step paints over `below`, or None if it is off. The layer renders any window."""

    @abc.abstractmethod
    def get_option_values(self) -> dict[str, Any]:
        """Return the options that a control for this step is to show."""
