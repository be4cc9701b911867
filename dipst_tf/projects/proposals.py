"""Marks that are shown before they are made: what detection found, or what a mask file holds."""

import secrets
from pathlib import Path

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.detection.sensitivity_map import build_label_table
from dipst_tf.masks.labels import CRACKS, EXCLUDED, INTACT, LOSSES
from dipst_tf.projects.pyramids import Layer


class Proposal:
    """Immutable: a changed proposal is a new one, with a new `revision`."""

    def __init__(self, kind: str, values: np.ndarray, file_name: str = "") -> None:
        """`kind` is "detection", "mask" or "exclusions". `values` (H, W) is a sensitivity map or a label map."""
        self.kind, self.file_name, self.revision = kind, file_name, secrets.token_hex(4)
        self.layer = Layer(values.shape)
        self.layer.apply_xor(self.layer.frame, values)

    @classmethod
    def from_label_map(cls, kind: str, label_map: np.ndarray, path: Path) -> "Proposal":
        return cls(
            kind, (label_map > INTACT) * np.uint8(EXCLUDED) if kind == "exclusions" else label_map, path.name
        )

    def build_table(self, sensitivity: float) -> np.ndarray:
        """Return the uint8 (256,) table from the layer's values to labels."""
        return build_label_table(sensitivity) if self.kind == "detection" else np.arange(256, dtype=np.uint8)

    def compute_fraction(self, sensitivity: float) -> float:
        """Return the fraction of the scan that is proposed."""
        labels = [EXCLUDED] if self.kind == "exclusions" else [CRACKS, LOSSES]
        return float(
            self.layer.counts[np.isin(self.build_table(sensitivity), labels)].sum() / self.layer.frame.area
        )

    def invert(self) -> "Proposal":
        if self.kind == "detection":
            raise InputError(
                "Only a loaded mask can be inverted.", code="invalid_value", parameter="proposal", value=self.kind
            )
        values = self.layer.values
        inverted = (values == INTACT) * np.uint8(EXCLUDED) if self.kind == "exclusions" else invert_labels(values)
        return Proposal(self.kind, inverted, self.file_name)


def invert_labels(label_map: np.ndarray) -> np.ndarray:
    """Swap damage and intact paint in uint8 `label_map` (H, W). Exclusions stay."""
    return np.array([LOSSES, INTACT, INTACT, EXCLUDED], np.uint8)[label_map]
