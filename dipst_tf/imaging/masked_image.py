"""The damaged painting as the inpainting methods access it."""

import numpy as np
import scipy

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.colour import Encoding, get_default_encoding
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.regions import Box, find_bounding_box

_INK_SEARCH_RADIUS = 64  # pixels around a CMYK fill whose black ink it may copy


class MaskedImage:
    """Gives float RGB regions in which every invalid pixel is 0, so that no method can read under a mask.

    Args:
        pixels: The stored values, of shape (H, W, C). `write_region` modifies them in place.
        hole_mask: Boolean (H, W), True at the pixels to fill.
        invalid_mask: Boolean (H, W), True at the pixels that may not be read, which include the holes. The default
            is `hole_mask`.
        encoding: Converts between `pixels` and float RGB.
        guidance: A packed `GuidanceMap` of shape (H, W, 7).
    """

    def __init__(
        self,
        pixels: np.ndarray,
        hole_mask: np.ndarray,
        invalid_mask: np.ndarray | None = None,
        encoding: Encoding | None = None,
        *,
        guidance: np.ndarray | None = None,
    ) -> None:
        self._pixels = pixels
        self._encoding = encoding or get_default_encoding(pixels)
        self.hole_mask = hole_mask
        self.invalid_mask = hole_mask if invalid_mask is None else invalid_mask
        self.guidance = guidance
        self.frame = Box(0, 0, *hole_mask.shape)
        self.output_dtype: type[np.unsignedinteger] = np.uint8 if pixels.dtype == np.uint8 else np.uint16
        """The smallest integer dtype that holds a fill without loss."""

    def read_region(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return `box` as float32 RGB (H, W, 3) on [0, 1], and its invalid mask."""
        invalid_mask = self.invalid_mask[box.slices]
        return np.where(
            invalid_mask[..., None], np.float32(0), self._encoding.to_rgb(self._pixels[box.slices])
        ), invalid_mask

    def read_context(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Like `read_region`, but raise an InputError if `box` has no valid pixel to inpaint from."""
        if self.invalid_mask[box.slices].all():
            raise InputError(
                f"The loss near x {box.left}, y {box.top} has no paint near it that may be drawn on.",
                hint=("Mark or exclude less.",),
                code="no_valid_pixels",
                parameter="exclude",
                value=box,
            )
        return self.read_region(box)

    def read_guidance(self, box: Box) -> GuidanceMap | None:
        """Return the guidance map of `box`, or None if it is 0 in all holes there."""
        if self.guidance is None or not self.guidance[box.slices][self.hole_mask[box.slices]].any():
            return None
        return GuidanceMap.from_array(self.guidance[box.slices])

    def get_unguided_mask(self) -> np.ndarray:
        """Return a boolean (H, W) mask, True at the hole pixels whose guidance confidence is under 0.5."""
        if self.guidance is None:
            return self.hole_mask
        hole_mask = self.hole_mask.copy()
        hole_mask[self.hole_mask] = GuidanceMap.from_array(self.guidance[self.hole_mask]).confidence[:, 0] < 0.5
        return hole_mask

    def downsample_region(self, box: Box, factor: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `downsample_masked` of `box`, computed in strips to bound memory."""
        strip_height = factor * max(1, 64 // factor)
        strips = (
            box._replace(top=top, bottom=min(top + strip_height, box.bottom))
            for top in range(box.top, box.bottom, strip_height)
        )
        colours, fractions = zip(
            *(downsample_masked(*self.read_region(strip), factor) for strip in strips), strict=True
        )
        return np.concatenate(colours), np.concatenate(fractions)

    def create_view(self, window: Box, hole_mask: np.ndarray) -> "MaskedImage":
        """Return a view of `window` whose only holes are the True pixels of `hole_mask`, which has the window's
        shape.
        """
        invalid_mask = self.invalid_mask[window.slices]
        guidance = None if self.guidance is None else self.guidance[window.slices]
        return MaskedImage(self._pixels[window.slices], hole_mask, invalid_mask, self._encoding, guidance=guidance)

    def write_region(self, box: Box, rgb: np.ndarray, mask: np.ndarray | bool = True) -> None:
        """Write float `rgb` (H, W, 3) to the hole pixels of `box` where `mask` is True, and mark them as valid."""
        mask = self.hole_mask[box.slices] & mask
        if not mask.any():
            return
        colour_count = self._encoding.colour_count
        intact_pixels = (
            self._collect_intact_pixels(find_bounding_box(mask).translate(box.top, box.left))
            if colour_count == 4
            else np.empty(0)
        )
        values = self._encoding.from_rgb(rgb[mask], intact_pixels)
        self._pixels[*box.slices, :colour_count][mask] = (
            np.rint(values) if self._pixels.dtype.kind == "u" else values
        )
        self.hole_mask[box.slices][mask] = self.invalid_mask[box.slices][mask] = False

    def _collect_intact_pixels(self, box: Box) -> np.ndarray:
        window = box.expand(_INK_SEARCH_RADIUS, self.frame)
        window = self.frame if self.invalid_mask[window.slices].all() else window
        return self._pixels[window.slices][~self.invalid_mask[window.slices]]


def downsample_masked(rgb: np.ndarray, invalid_mask: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """Average the valid pixels of each `factor` x `factor` block.

    Args:
        rgb: Float (H, W, 3), 0 at invalid pixels.
        invalid_mask: Boolean (H, W), True at the pixels to ignore.
        factor: The block size in pixels.

    Returns:
        The mean colours (H / factor, W / factor, 3), and each block's fraction of valid pixels.
    """
    if factor == 1:
        return rgb, (~invalid_mask).astype(np.float32)
    sums = np.dstack([rgb, ~invalid_mask])
    for axis in (0, 1):
        sums = np.add.reduceat(sums, np.arange(0, invalid_mask.shape[axis], factor), axis)
    return sums[..., :3] / np.maximum(sums[..., 3:], 1), sums[..., 3] / factor**2


def inpaint_nearest(rgb: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Return `rgb` (H, W, 3) with each True pixel of `hole_mask` (H, W) set to the nearest intact colour."""
    rows, columns = scipy.ndimage.distance_transform_edt(hole_mask, return_distances=False, return_indices=True)
    return rgb[rows, columns]
