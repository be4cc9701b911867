"""Parses a sketch: black strokes are contours, and other strokes give the colour at their position."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.imaging.colour import convert_to_painting_space, render_for_display
from dipst_tf.imaging.files import ImageSource, read_image
from dipst_tf.imaging.image_data import ImageData, check_range
from dipst_tf.imaging.morphology import dilate_disk
from dipst_tf.imaging.overlays import check_overlay
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.transparency import find_transparent_pixels

_MAX_BLACK_LEVEL = 12  # of 255
_MAX_INK_LEVEL = 50  # of 255; a thin line of a grey this dark is a contour too
_MAX_INK_WIDTH = 4  # pixels
_MAX_GREY_CHROMA = 14  # levels of 255
_MIN_BACKGROUND_LEVEL = 235  # of 255
_MAX_DRAWN_FRACTION = 0.5
_MIN_BACKGROUND_FRACTION = 0.15  # of the layer


class Sketch(NamedTuple):
    """Boolean (H, W) masks, True at contours and at colour strokes, and the strokes' colours."""

    contour_mask: np.ndarray
    colour_mask: np.ndarray
    colours: np.ndarray
    """(H, W, 3) in the painting's colour space: uint8, or in a crop float on [0, 1]."""

    def crop(self, box: Box) -> "Sketch":
        return Sketch(
            self.contour_mask[box.slices], self.colour_mask[box.slices], self.colours[box.slices] / np.float32(255)
        )


def read_sketch(source: ImageSource, painting: ImageData) -> Sketch:
    """Parse a layer of the painting's size, whose strokes lie on transparency or on white."""
    layer = read_image(
        source.astype(np.uint8) * 255 ^ 255 if isinstance(source, np.ndarray) and source.dtype == bool else source,
        "sketch",
    )
    check_overlay(layer, painting, "Draw over the painting as displayed, at its full size.")
    check_range(layer)
    rgb = np.asarray(render_for_display(layer))
    drawn_mask = _find_drawn_pixels(layer, rgb)
    if drawn_mask is None:
        contour_mask, colour_mask = _classify_strokes_on_white(rgb, layer)
    elif _has_white_background(rgb, drawn_mask):
        contour_mask, colour_mask = _classify_strokes_on_white(np.where(drawn_mask[..., None], rgb, 255), layer)
    else:
        contour_mask = drawn_mask & _find_ink(rgb, drawn_mask, is_exact=layer.metadata.palette is not None)
        colour_mask = drawn_mask & ~contour_mask
    if not contour_mask.any() and not colour_mask.any():
        raise layer.make_error(
            f"The {layer.name} has no strokes. Draw contours in black, and colours in their own.",
            code="sketch_empty",
        )
    colours = np.zeros(rgb.shape, np.uint8)
    if colour_mask.any():
        colours[colour_mask] = to_uint8(
            convert_to_painting_space(
                dataclasses.replace(layer, pixels=layer.pixels[colour_mask][None]), painting
            )[0]
        )
    return Sketch(contour_mask, colour_mask, colours)


def _find_drawn_pixels(layer: ImageData, rgb: np.ndarray) -> np.ndarray | None:
    """Return a boolean (H, W) mask of the opaque pixels, or None if all are opaque."""
    if layer.alpha is not None and not layer.alpha.any():
        return np.zeros(rgb.shape[:2], bool)
    transparent_mask = find_transparent_pixels(layer)
    return None if transparent_mask is None else ~transparent_mask


def _get_channel_extremes(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest and the lowest channel (H, W) of `rgb` (H, W, 3)."""
    return np.maximum.reduce(rgb.transpose(2, 0, 1)), np.minimum.reduce(rgb.transpose(2, 0, 1))


def _has_white_background(rgb: np.ndarray, drawn_mask: np.ndarray) -> bool:
    """Return whether uint8 `rgb` (H, W, 3) is a drawing on white that was only partly erased."""
    white_count = np.count_nonzero(drawn_mask & (_get_channel_extremes(rgb)[1] >= _MIN_BACKGROUND_LEVEL))
    return bool(white_count > max(np.count_nonzero(drawn_mask) / 2, _MIN_BACKGROUND_FRACTION * drawn_mask.size))


def _find_ink(rgb: np.ndarray, drawn_mask: np.ndarray, *, is_exact: bool = False) -> np.ndarray:
    """Return a boolean (H, W) mask of the black of uint8 `rgb` (H, W, 3), and of its thin, nearly black lines.

    With `is_exact`, as in an image with a palette, only pure black counts.
    """
    max_channel, min_channel = _get_channel_extremes(rgb)
    if is_exact:
        return max_channel == 0
    dark_mask = drawn_mask & (max_channel < _MAX_INK_LEVEL) & (max_channel - min_channel < _MAX_GREY_CHROMA)
    black_mask = dark_mask & (max_channel <= _MAX_BLACK_LEVEL)
    square = np.ones((_MAX_INK_WIDTH + 1,) * 2, np.uint8)
    wide_mask = cv2.erode((dark_mask & ~black_mask).view(np.uint8), square) > 0
    return black_mask | (dark_mask & ~dilate_disk(wide_mask, _MAX_INK_WIDTH + 1))


def _classify_strokes_on_white(rgb: np.ndarray, layer: ImageData) -> tuple[np.ndarray, np.ndarray]:
    """Return the boolean (H, W) contour and colour masks of uint8 `rgb` (H, W, 3), which shows `layer`."""
    max_channel, min_channel = _get_channel_extremes(rgb)
    drawn_mask = min_channel < _MIN_BACKGROUND_LEVEL
    if np.count_nonzero(drawn_mask) > _MAX_DRAWN_FRACTION * drawn_mask.size:
        raise layer.make_error(
            f"The {layer.name} looks like an image. Save the strokes alone, on a transparent layer or on white.",
            code="sketch_is_photograph",
        )
    # A line's soft edges are greys. So only a solid, even patch of grey is a colour.
    is_uniform = cv2.morphologyEx(max_channel, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < _MAX_GREY_CHROMA
    is_grey = max_channel - min_channel <= 2 * _MAX_GREY_CHROMA
    solid_mask = cv2.erode(drawn_mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    colour_mask = solid_mask & (~is_grey | is_uniform) & ~_find_ink(rgb, drawn_mask)
    return (max_channel < 160) & is_grey & ~dilate_disk(colour_mask, 3), colour_mask
