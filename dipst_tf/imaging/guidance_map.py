"""What a guide or a sketch predicts for the holes, as the inpainting methods take it."""

from typing import NamedTuple

import numpy as np

CHANNEL_COUNT = 7  # of a packed map


class GuidanceMap(NamedTuple):
    """Float arrays on [0, 1]: `rgb` (H, W, 3), `confidence` (H, W, 1) and `detail_deficit` (H, W, 3)."""

    rgb: np.ndarray
    confidence: np.ndarray
    """The weight of `rgb` in the fill."""
    detail_deficit: np.ndarray
    """The fraction of fine, medium and coarse texture that `rgb` lacks."""

    @classmethod
    def from_array(cls, packed: np.ndarray) -> "GuidanceMap":
        """Split a packed array (..., 7)."""
        return cls(*np.split(packed.astype(np.float32), [3, 4], axis=-1))

    def to_array(self) -> np.ndarray:
        """Return the packed array (H, W, 7)."""
        return np.dstack(self)
