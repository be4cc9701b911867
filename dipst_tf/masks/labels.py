"""The label map, which says of each pixel whether it is intact, excluded, or damaged and of which kind."""

import dataclasses
from typing import Self

import numpy as np
from PIL import Image

from dipst_tf.imaging.morphology import dilate_disk

INTACT = 0
CRACKS = 1
LOSSES = 2
EXCLUDED = 3
UNCLASSIFIED = 4
"""Damage from a mask that gives no kind."""
FIRST_CLASS = 5
"""This and higher labels are the classes of another tool's mask."""
MAX_CLASS_COUNT = 48
LABELS_BY_NAME = {"cracks": CRACKS, "losses": LOSSES}
UNCLASSIFIED_NAME = "marked"


def count_labels(values: np.ndarray) -> np.ndarray:
    """Return the pixel count (256,) of each value in uint8 `values` (H, W). `np.bincount` would copy to int64."""
    return np.array(Image.fromarray(values).histogram())


@dataclasses.dataclass(frozen=True)
class LabelMap:
    values: np.ndarray
    """uint8 (H, W)."""
    class_names: tuple[str, ...] = ()
    """The name of each label from `FIRST_CLASS`."""

    @classmethod
    def from_mask(cls, damage_mask: np.ndarray) -> Self:
        """Label the True pixels of `damage_mask` (H, W) as damage of no given kind."""
        return cls(damage_mask * np.uint8(UNCLASSIFIED))

    @property
    def damage_mask(self) -> np.ndarray:
        """Boolean (H, W), True at damage of any kind."""
        damage_mask = self.values != INTACT
        damage_mask &= self.values != EXCLUDED
        return damage_mask

    @property
    def excluded_mask(self) -> np.ndarray | None:
        """Boolean (H, W), True at the excluded pixels. None if there are none."""
        excluded_mask = self.values == EXCLUDED
        return excluded_mask if excluded_mask.any() else None

    @property
    def is_binary(self) -> bool:
        """Whether it says no more than `damage_mask` does."""
        return not np.delete(count_labels(self.values), [INTACT, UNCLASSIFIED]).any()

    @property
    def kind_names(self) -> dict[int, str]:
        """The name of each damage label."""
        names = {label: name for name, label in LABELS_BY_NAME.items()} | {UNCLASSIFIED: UNCLASSIFIED_NAME}
        return names | dict(enumerate(self.class_names, FIRST_CLASS))

    def select_pixels(self, mask: np.ndarray) -> "LabelMap":
        """Return a copy that is intact wherever the boolean (H, W) `mask` is False."""
        return LabelMap(self.values * mask, self.class_names)

    def exclude_pixels(self, excluded_mask: np.ndarray | None) -> "LabelMap":
        """Return a map in which the True pixels of `excluded_mask` (H, W) are excluded, damaged or not."""
        if excluded_mask is None:
            return self
        return LabelMap(np.where(excluded_mask, np.uint8(EXCLUDED), self.values), self.class_names)

    def add_damage(self, other: "LabelMap") -> "LabelMap":
        """Return a copy with the damage of `other` on top. Unclassified damage keeps any kind that it has here."""
        class_names = tuple(dict.fromkeys(self.class_names + other.class_names))[:MAX_CLASS_COUNT]
        label_table = np.arange(256, dtype=np.uint8)
        for label, name in enumerate(other.class_names, FIRST_CLASS):
            label_table[label] = FIRST_CLASS + class_names.index(name) if name in class_names else UNCLASSIFIED
        added_mask = other.damage_mask & ~((other.values == UNCLASSIFIED) & self.damage_mask)
        values = self.values.copy()
        values[added_mask] = label_table[other.values[added_mask]]
        return LabelMap(values, class_names)

    def dilate_damage(self, radius: int) -> "LabelMap":
        """Return a map in which each kind has grown by `radius` pixels over intact paint, cracks last."""
        if radius == 0:
            return self
        values, pixel_counts = self.values.copy(), count_labels(self.values)
        for label in sorted(self.kind_names, key=lambda label: label == CRACKS):
            if pixel_counts[label]:
                values[dilate_disk(self.values == label, radius) & (values == INTACT)] = label
        return LabelMap(values, self.class_names)
