"""Splits an image into tiles with a margin, so that memory does not grow with the scan."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dipst_tf.imaging.regions import Box, shrink_to_mask


class Tile(NamedTuple):
    box: Box
    """The pixels that the tile computes."""
    window: Box
    """The pixels that it reads: `box` with a margin, within the frame."""

    @classmethod
    def from_box(cls, box: Box, margin: int, frame: Box) -> "Tile":
        return cls(box, box.expand(margin, frame))

    @property
    def inner_slices(self) -> tuple[slice, slice]:
        """Crops an array of the window's size to the box."""
        return self.box.relative_to(self.window).slices

    def isolate_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the frame's boolean (H, W) `mask` at the window's size, False outside the box."""
        window_mask = np.zeros((self.window.height, self.window.width), bool)
        window_mask[self.inner_slices] = mask[self.box.slices]
        return window_mask


def split_frame(frame: Box, size: int, margin: int) -> Iterator[Tile]:
    """Yield tiles of at most `size` pixels a side that cover `frame`."""
    return (Tile.from_box(box, margin, frame) for box in frame.split_into_tiles(size))


def find_masked_tiles(
    mask: np.ndarray, size: int, margin: int = 0, *, regions: Iterable[Box] | None = None, shrink: bool = False
) -> list[Tile]:
    """Return the tiles that contain a True pixel.

    Args:
        mask: Boolean (H, W).
        size: The longest side of a box, a multiple of 16.
        margin: Pixels that a window adds on each side.
        regions: The boxes to split. The default is the whole frame.
        shrink: Whether each box is reduced to the bounding box of its True pixels.
    """
    frame = Box(0, 0, *mask.shape)
    return [
        Tile.from_box(shrink_to_mask(box, mask) if shrink else box, margin, frame)
        for region in ([frame] if regions is None else regions)
        for box in region.split_into_tiles(size)
        if mask[box.slices].any()
    ]
