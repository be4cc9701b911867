"""The colours of retouching that has no forms: a lighter fill, neutral tones, or the surrounding colours."""

import cv2
import numpy as np
import scipy

from dipst_tf.imaging.background import estimate_background
from dipst_tf.imaging.coarse_field import CoarseField
from dipst_tf.imaging.filters import average_channels, blur, inpaint_harmonic
from dipst_tf.imaging.masked_image import MaskedImage, inpaint_nearest
from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.tiling import find_masked_tiles

_LIGHTNESS_OFFSET = 0.055  # on [0, 1]
_COOLING_OFFSET = np.array([-0.016, 0, 0.022], np.float32)
_SAMPLING_RADIUS = 8  # pixels
_NEUTRAL_SATURATION = 0.6  # relative to the surrounding paint
_TILE_SIZE = 2048  # pixels
_LIGHT_GRID_SIZE = 96  # cells along the image's longer side
_LIGHT_SIGMA = 20  # cells
_LIGHT_EXPONENT = 0.5  # of the paint's lightness, part of which is its colour and not the light on it
_MAX_LIGHT_CHANGE = 0.1  # logarithmic, within a hole
_DARK_OFFSET = 0.05  # on [0, 1]


def lighten_fill(fill: np.ndarray) -> np.ndarray:
    """Return float RGB `fill` (..., 3) a step lighter and cooler."""
    return fill + _LIGHTNESS_OFFSET * (1.2 - 0.7 * fill) + _COOLING_OFFSET


class NeutralTones:
    """One tone for each hole, under the slowly varying light of the paint."""

    def __init__(self, masked_image: MaskedImage, tone: np.ndarray | None) -> None:
        """`tone` is float RGB (3,). Without it, each hole takes the muted mean of the paint beside it."""
        self._hole_ids, self._tones = _compute_muted_tones(masked_image)
        if tone is not None:
            self._tones[:] = tone
        factor = -(-max(self._hole_ids.shape) // _LIGHT_GRID_SIZE)
        colours, valid_fraction = masked_image.downsample_region(masked_image.frame, factor)
        log_lightness = _LIGHT_EXPONENT * np.log(average_channels(colours).clip(0) + np.float32(_DARK_OFFSET))
        light = blur(inpaint_harmonic(log_lightness, valid_fraction < valid_fraction.max() / 2), _LIGHT_SIGMA)
        self._light = CoarseField(light.astype(np.float32), masked_image.frame, factor)
        sums = np.zeros((2, len(self._tones)))
        for box, _ in find_masked_tiles(masked_image.hole_mask, _TILE_SIZE, shrink=True):
            hole_ids, tile_light = self._hole_ids[box.slices].ravel(), self._light.sample_region(box).ravel()
            sums += [np.bincount(hole_ids, weights, len(self._tones)) for weights in (tile_light, None)]
        self._mean_light = (sums[0] / np.maximum(sums[1], 1)).astype(np.float32)

    def render_region(self, box: Box) -> np.ndarray:
        """Return float RGB (H, W, 3) for `box`. Only its hole pixels have meaning."""
        hole_ids = self._hole_ids[box.slices]
        change = self._light.sample_region(box) - self._mean_light[hole_ids][..., None]
        return self._tones[hole_ids] * np.exp(_MAX_LIGHT_CHANGE * np.tanh(change / _MAX_LIGHT_CHANGE))


class SurroundingColours:
    """A smooth field of the colours that prevail around each hole."""

    def __init__(self, masked_image: MaskedImage) -> None:
        self._hole_ids = scipy.ndimage.label(masked_image.hole_mask, np.ones((3, 3)))[0]
        self._fields = [
            estimate_background(
                masked_image,
                Box(rows.start, columns.start, rows.stop, columns.stop),
                self._hole_ids[rows, columns] == hole_id,
            )
            for hole_id, (rows, columns) in enumerate(scipy.ndimage.find_objects(self._hole_ids), 1)
        ]

    def render_region(self, box: Box) -> np.ndarray:
        """Return float RGB (H, W, 3) for `box`. Each field extends past its hole, so no paint is smeared in."""
        hole_ids = inpaint_nearest(self._hole_ids[box.slices], self._hole_ids[box.slices] == 0)
        rgb = np.zeros((box.height, box.width, 3), np.float32)
        for hole_id in np.unique(hole_ids):
            colours = self._fields[hole_id - 1].sample_region(box)[..., :3]
            np.copyto(rgb, colours, where=(hole_ids == hole_id)[..., None])
        return rgb


def _compute_muted_tones(masked_image: MaskedImage) -> tuple[np.ndarray, np.ndarray]:
    """Return the int32 (H, W) id of each pixel's hole, and the float32 RGB tone (N, 3) of each id."""
    count, component_ids = cv2.connectedComponents(masked_image.hole_mask.view(np.uint8))
    sums = np.zeros((count, 4))
    kernel_size = (2 * _SAMPLING_RADIUS + 1,) * 2
    for tile in find_masked_tiles(masked_image.hole_mask, _TILE_SIZE, _SAMPLING_RADIUS):
        rgb, invalid_mask = masked_image.read_region(tile.window)
        local_sums = cv2.boxFilter(np.dstack([rgb, ~invalid_mask]).astype(np.float32), -1, kernel_size)[
            tile.inner_slices
        ]
        tile_mask = masked_image.hole_mask[tile.box.slices]
        hole_ids = component_ids[tile.box.slices][tile_mask]
        sums += np.column_stack([np.bincount(hole_ids, channel, count) for channel in local_sums[tile_mask].T])
    sums += 1e-6 * sums.sum(axis=0) / (sums[:, 3].sum() + 1e-9)  # for a loss with no paint beside it
    colours = sums[:, :3] / sums[:, 3:]
    grey = colours.mean(axis=1, keepdims=True)
    return np.asarray(component_ids, np.int32), (grey + _NEUTRAL_SATURATION * (colours - grey)).astype(np.float32)
