"""A smooth field that is stored at a reduced size, so that its memory does not grow with the scan."""

from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.imaging.regions import Box


class CoarseField(NamedTuple):
    values: np.ndarray
    """Float32 (h, w, C), with up to four channels."""
    window: Box
    """The pixels that it covers."""
    factor: int
    """The side of the block of pixels that one value stands for."""

    def sample_region(self, box: Box) -> np.ndarray:
        """Return float32 (H, W, C) for `box`, by bilinear interpolation. Outside the window, its edge repeats."""
        top, left = (np.subtract(box[:2], self.window[:2]) + 0.5) / self.factor - 0.5
        transform = np.array([[1 / self.factor, 0, left], [0, 1 / self.factor, top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = box.width, box.height
        return np.atleast_3d(
            cv2.warpAffine(self.values, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        )
