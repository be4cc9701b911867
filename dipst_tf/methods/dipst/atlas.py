"""Crops the holes with a margin and packs the crops into atlases.

An atlas is optimised as one image, so many small holes cost one optimisation.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dipst_tf.imaging.regions import Box, enclose_boxes, find_regions, round_up_for_halving, shrink_to_mask
from dipst_tf.imaging.tiling import find_masked_tiles
from dipst_tf.methods.synthesis.sampling import FillSamples

_MAX_HOLE_SIZE = 352  # pixels; longer holes are split, which bounds memory
_MIN_PADDING = 8  # pixels; at the painting's edge, mirrored paint separates a hole from the next crop
_FEATURE_STRIDE = 8  # pixels, of the deepest VGG16 block in use, so that no feature spans two crops
_MERGE_DENSITY = 0.6  # crops that cover this fraction of their bounding box cost less as one


@dataclass(frozen=True)
class Crop:
    hole_box: Box
    """The part of the painting that this crop fills."""
    box: Box
    """The extent of the arrays: `hole_box` with its margin and padding."""
    samples: FillSamples
    hole_mask: np.ndarray
    intact_mask: np.ndarray
    """Boolean (H, W), like `hole_mask`. Padding and excluded paint are False in both."""


def extract_crops(
    region: Box, hole_mask: np.ndarray, invalid_mask: np.ndarray, samples: FillSamples, margin: int
) -> Iterator[Crop]:
    """Yield the crops of `region`, given its boolean (H, W) masks and its samples."""
    clusters = find_regions(hole_mask, margin)
    if sum(cluster.area for cluster in clusters) >= _MERGE_DENSITY * enclose_boxes(clusters).area:
        clusters = [enclose_boxes(clusters)]
    regions = [shrink_to_mask(cluster, hole_mask) for cluster in clusters]
    for hole_box, window in find_masked_tiles(hole_mask, _MAX_HOLE_SIZE, margin, regions=regions, shrink=True):
        box = _pad_window(hole_box, window)
        rows = window.top - box.top, box.bottom - window.bottom
        columns = window.left - box.left, box.right - window.right
        yield Crop(
            hole_box.translate(region.top, region.left),
            box.translate(region.top, region.left),
            FillSamples(
                np.pad(samples.prediction[window.slices], [rows, columns, (0, 0)], "symmetric"),
                np.pad(samples.samples[:, *window.slices], [(0, 0), rows, columns, (0, 0)], "symmetric"),
            ),
            np.pad(hole_mask[window.slices], [rows, columns]),
            np.pad(~invalid_mask[window.slices], [rows, columns]),
        )


def _pad_window(hole_box: Box, window: Box) -> Box:
    top, left, bottom, right = enclose_boxes(
        [window, *(hole_box.translate(offset, offset) for offset in (-_MIN_PADDING, _MIN_PADDING))]
    )
    return Box(top, left, bottom + (top - bottom) % _FEATURE_STRIDE, right + (left - right) % _FEATURE_STRIDE)


def get_max_atlas_size(margin: int) -> int:
    return _MAX_HOLE_SIZE + 2 * max(margin, _MIN_PADDING) + _FEATURE_STRIDE


def round_up_atlas_size(size: int, levels: int) -> int:
    """Round `size` up to one that suits both VGG16 and a prior network of `levels` levels."""
    return round_up_for_halving(size, max(levels, int(np.log2(_FEATURE_STRIDE))))


def pack_crops(crops: list[Crop], margin: int) -> Iterator[dict[Box, Crop]]:
    """Yield each atlas's crops by their box in it, packed in rows with the tallest first."""
    size = get_max_atlas_size(margin)
    placements: dict[Box, Crop] = {}
    top = left = row_bottom = 0
    for crop in sorted(crops, key=lambda crop: -crop.box.height):
        height, width = crop.hole_mask.shape
        if left + width > size:
            top, left = row_bottom, 0
        if top + height > size:
            yield placements
            placements, top, left, row_bottom = {}, 0, 0, 0
        placements[Box(top, left, top + height, left + width)] = crop
        left, row_bottom = left + width, max(row_bottom, top + height)
    yield placements


class Atlas:
    """Crops copied into one image: a float prediction (H, W, 3), samples (N, H, W, 3) and boolean masks."""

    def __init__(self, placements: dict[Box, Crop], levels: int) -> None:
        self.boxes = list(placements)
        extent = enclose_boxes(placements)
        shape = round_up_atlas_size(extent.height, levels), round_up_atlas_size(extent.width, levels)
        self.prediction = np.zeros((*shape, 3), np.float32)
        first_samples = placements[self.boxes[0]].samples.samples
        self.samples = np.zeros((len(first_samples), *shape, 3), first_samples.dtype)
        self.hole_mask = np.zeros(shape, bool)
        self.intact_mask = np.zeros(shape, bool)
        for box, crop in placements.items():
            self.prediction[box.slices], self.samples[:, *box.slices] = crop.samples
            self.hole_mask[box.slices], self.intact_mask[box.slices] = crop.hole_mask, crop.intact_mask
