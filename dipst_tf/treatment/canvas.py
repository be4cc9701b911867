"""What every step may know about a treatment: the scan, the fills, and which pixels are paint."""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dipst_tf.imaging.colour import Encoding, detect_encoding
from dipst_tf.imaging.image_data import ImageData, check_range
from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.resolution import resolve_dpi
from dipst_tf.masks.labels import LabelMap
from dipst_tf.treatment.picture import Layer, Patch, Picture, decode_patches

if TYPE_CHECKING:
    from dipst_tf.treatment.document import Treatment


class Canvas:
    """A treatment with its scan's pixels. Masks are boolean (H, W), and fills are numbered from 1."""

    def __init__(self, treatment: "Treatment", scan: ImageData) -> None:
        self.treatment, self.scan, self.fills = treatment, scan, treatment.fills
        self.frame = Box(0, 0, *scan.pixels.shape[:2])
        self.resolution = resolve_dpi(scan, treatment.scan.dpi)

    @functools.cached_property
    def fill_patches(self) -> list[list[Patch]]:
        return [decode_patches(fill.region, fill.pixels, self.scan.pixels) for fill in self.fills]

    @functools.cached_property
    def picture(self) -> Picture:
        """The scan under the imitative pixels of every fill."""
        layers = [
            Layer.from_patches(f"Fill {number}: {fill.method}", patches)
            for number, (fill, patches) in enumerate(zip(self.fills, self.fill_patches, strict=True), 1)
        ]
        return Picture(self.scan.pixels, layers)

    @functools.cached_property
    def last_fill_numbers(self) -> np.ndarray:
        """uint8 (H, W): the last fill of each pixel, or 0."""
        return self._number_fills(range(1, len(self.fills) + 1))

    @functools.cached_property
    def first_fill_numbers(self) -> np.ndarray:
        return self._number_fills(range(len(self.fills), 0, -1)) if self.fills[1:] else self.last_fill_numbers

    def _number_fills(self, numbers: range) -> np.ndarray:
        fill_numbers = np.zeros(self.scan.pixels.shape[:2], np.uint8)
        for number in numbers:
            region = self.fills[number - 1].region
            np.copyto(fill_numbers[region.box.slices], number, where=region.read(region.box))
        return fill_numbers

    def find_filled_pixels(self, window: Box, fill_count: int) -> np.ndarray:
        """Return the mask of `window` that is True in the first `fill_count` fills."""
        numbers = self.first_fill_numbers[window.slices]
        return (numbers > 0) & (numbers <= fill_count)

    def find_invalid_pixels(self, *, with_transparent: bool = True) -> np.ndarray:
        """Return the mask of what no step may read: exclusions, and damage or transparency that is not filled."""
        labels = self.treatment.labels
        invalid_mask = self.treatment.scan.find_transparent_pixels(self.scan) if with_transparent else None
        invalid_mask = np.zeros(self.scan.pixels.shape[:2], bool) if invalid_mask is None else invalid_mask
        for mask in labels.damage.values():
            invalid_mask[mask.box.slices] |= mask.read(mask.box)
        if self.fills:
            np.copyto(invalid_mask, False, where=self.last_fill_numbers > 0)
        invalid_mask[labels.excluded.box.slices] |= labels.excluded.read(labels.excluded.box)
        return invalid_mask

    @functools.cached_property
    def encoding(self) -> Encoding:
        ignored_mask = self.find_invalid_pixels()
        ignored_mask |= self.last_fill_numbers > 0
        check_range(self.scan, ignored_mask)
        return detect_encoding(self.scan, ignored_mask)

    def read_labels(self) -> LabelMap:
        """Return the survey as one map. Damage that was filled and then excluded counts as damage."""
        labels = self.treatment.labels
        excluded_mask = (
            labels.excluded.read(self.frame) & (self.last_fill_numbers == 0) if labels.excluded else None
        )
        return labels.read_damage(self.frame).exclude_pixels(excluded_mask)

    def undo_later_fills(self, picture: Picture, fill_count: int) -> Picture:
        """Return `picture` with the pixels of each fill after the first `fill_count` as they were before it."""
        earlier = Picture(self.scan.pixels, self.picture.layers[:fill_count])
        tiles = [
            (patch.box, functools.partial(patch.read_from, earlier))  # type: ignore[arg-type]
            for patches in self.fill_patches[fill_count:]
            for patch in patches
        ]
        return picture.add_layer(Layer("undo", tiles))

    @contextlib.contextmanager
    def paste_fills(self, except_mask: np.ndarray | None = None) -> Iterator[None]:
        """Hold the fills in the scan's own buffer for the block, so that a huge scan is not copied."""
        patches = [patch for patches in self.fill_patches for patch in patches]
        if patches and except_mask is not None:
            kept_mask = ~except_mask
            patches = [patch.select_pixels(kept_mask) for patch in patches]
        originals = [patch.read_from(self.scan.pixels) for patch in patches]
        try:
            for patch in patches:
                patch.paste(self.scan.pixels, self.frame)
            yield
        finally:
            for patch in originals:
                patch.paste(self.scan.pixels, self.frame)
