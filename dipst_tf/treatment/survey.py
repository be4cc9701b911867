"""The condition survey: what is damaged and what is excluded, apart from what is treated."""

from typing import Literal, Self

import numpy as np
import pydantic

from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import LabelMap, count_labels
from dipst_tf.treatment.options import Fraction, ImageInput, Options, declare_option
from dipst_tf.treatment.parts import FileDigest, Mask, Part

_STANDARD_KINDS = LabelMap(np.empty(0)).kind_names


class MarkingOptions(Options, frozen=True):
    """The options that say where the damage is."""

    mask: ImageInput = declare_option(
        "The losses in two tones, or a directory of masks. Default: the painting's transparency.", role="mask"
    )
    detect: bool = declare_option("Find the damage, so that no mask is needed.", default=False)
    kind: Literal["cracks", "losses"] | None = declare_option("Find only this kind of damage.")
    examples: ImageInput = declare_option(
        "A clear layer: white dabs on damage, black dabs on sound paint.", "LAYER", role="examples"
    )
    extend: ImageInput = declare_option("Carry these rough marks out to the damage's edge.", "MASK", role="extend")
    sensitivity: Fraction = declare_option(
        "More finds fainter damage, and mistakes more paint.", "0..1", default=0.5
    )
    holes: str | None = declare_option("The tone that marks the loss, if the mask is unclear.", "white|black")
    classes: tuple[str | int, ...] = declare_option(
        "Take only these ids, colours or kinds of the mask.", "A,B", default=()
    )
    channel: int | None = declare_option("The mask is this saved selection, after the colour channels.", "N", ge=1)
    within: ImageInput = declare_option("Search or treat only this area.", "MASK", role="within")
    exclude: ImageInput = declare_option("What is neither marked, filled nor drawn on.", "MASK", role="exclude")
    replace_exclusions: bool = declare_option("Drop the treatment's earlier exclusions.", default=False)
    marks_detected: bool = False
    """The mask holds detections that a user accepted, as in the studio."""

    @pydantic.field_validator("classes", mode="before")
    @classmethod
    def _split_at_commas(cls, classes: object) -> object:
        return tuple(filter(None, classes.split(","))) if isinstance(classes, str) else classes or ()

    @property
    def uses_detection(self) -> bool:
        return self.detect or self.examples is not None or self.extend is not None


class Survey(Part, frozen=True):
    damage: dict[str, Mask] = pydantic.Field(default_factory=dict)
    """By kind. Excluded damage stays here, so that it returns if the exclusion is dropped."""
    excluded: Mask = Mask()
    files: tuple[FileDigest, ...] = ()
    """The regions and exclusions that were given without a fill. A fill holds its own inputs."""

    @classmethod
    def from_label_map(cls, label_map: LabelMap) -> Self:
        counts = count_labels(label_map.values)
        kinds = {name: label for label, name in label_map.kind_names.items() if counts[label]}
        return cls(damage={name: Mask.from_array(label_map.values == label) for name, label in kinds.items()})

    def read_damage(self, frame: Box) -> LabelMap:
        """Return the kinds of damage, without the exclusions."""
        class_names = tuple(name for name in self.damage if name not in _STANDARD_KINDS.values())
        label_map = LabelMap(np.zeros((frame.height, frame.width), np.uint8), class_names)
        for label, name in label_map.kind_names.items():
            if mask := self.damage.get(name):
                np.copyto(label_map.values[mask.box.slices], label, where=mask.read(mask.box))
        return label_map

    def add_damage(self, label_map: LabelMap) -> "Survey":
        """Return a survey with the damage of `label_map` on top."""
        if self.damage:
            label_map = self.read_damage(Box(0, 0, *label_map.values.shape)).add_damage(label_map)
        return self.replace(damage=self.from_label_map(label_map).damage)
