"""Draws the manners of a presentation, tile by tile.

A fill is drawn from the picture as it stood with that fill, so a later patch changes no pixel outside itself.
"""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from dipst_tf.imaging.colour import convert_to_painting_space, parse_colour
from dipst_tf.imaging.grain import PlainGrain
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage, inpaint_nearest
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.imaging.regions import Box, find_regions
from dipst_tf.imaging.tiling import Tile, find_masked_tiles
from dipst_tf.retouching import flat_fill, hatching
from dipst_tf.retouching.blending import blend_values
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.fill import sample_source_texture
from dipst_tf.treatment.picture import LazyPatch, Patch, Picture, compute_once

if TYPE_CHECKING:
    from dipst_tf.treatment.presentation import Manner, Presentation

_TILE_SIZE = 1024  # pixels

_Drawer = Callable[[Box], np.ndarray]
"""Maps a box to its float RGB (H, W, 3)."""


def list_manner_tiles(
    presentation: "Presentation",
    manner: "Manner",
    mask: np.ndarray,
    shown_mask: np.ndarray,
    canvas: Canvas,
    below: Picture,
) -> Iterator[LazyPatch]:
    """Yield the tiles of `manner`, whose width is in pixels.

    It is drawn over all True pixels of `mask` (H, W) and cut to `shown_mask`, so a region's edge changes no stroke
    or tone on either side.
    """
    seed = canvas.fills[0].settings["seed"] if presentation.seed is None else presentation.seed
    has_forms = manner.name not in ("neutral", "abstract")
    fill_numbers = canvas.last_fill_numbers if has_forms else _number_whole_losses(mask, canvas)

    def render_tile(box: Box, number: int, picture: Picture, get_drawer: Callable[[], _Drawer]) -> Patch:
        tile_mask = shown_mask[box.slices] & (fill_numbers[box.slices] == number)
        patch = Patch(box, tile_mask, picture.render(box)[tile_mask])
        return patch.replace_colours(get_drawer()(box)[tile_mask], canvas.encoding) if tile_mask.any() else patch

    for number, fill in enumerate(canvas.fills, 1):
        if not (shown_mask[fill.region.box.slices] & (fill_numbers[fill.region.box.slices] == number)).any():
            continue
        picture = canvas.undo_later_fills(below, number)
        if has_forms:
            own_mask = mask & fill.region.read(canvas.frame)
            get_drawer = compute_once(_create_form_drawer, manner, mask, canvas, picture, number, seed)
        else:
            own_mask = mask & (fill_numbers == number)
            get_drawer = compute_once(
                _create_flat_drawer, presentation, manner, own_mask, canvas, picture, number, seed
            )
        for box in _find_boxes(own_mask):
            yield box, compute_once(render_tile, box, number, picture, get_drawer)


def list_blended_tiles(strength: float, mask: np.ndarray, canvas: Canvas, below: Picture) -> list[LazyPatch]:
    """Return the tiles that mix 1 - `strength` of the scan into `below`, at the True pixels of `mask` (H, W)."""
    alpha = canvas.treatment.scan.get_alpha(canvas.scan)
    alpha = alpha if alpha is not None and alpha.any() else None

    def blend_tile(box: Box) -> Patch:
        tile_mask = mask[box.slices].copy()
        opacity = 1.0 if alpha is None else alpha[box.slices][tile_mask][:, None] / get_full_scale(alpha)
        scan_values, fill_values = canvas.scan.pixels[box.slices][tile_mask], below.render(box)[tile_mask]
        return Patch(box, tile_mask, blend_values(scan_values, opacity, fill_values, strength, canvas.encoding))

    return [(box, compute_once(blend_tile, box)) for box in _find_boxes(mask)]


def _find_boxes(mask: np.ndarray) -> list[Box]:
    return [tile.box for tile in find_masked_tiles(mask, _TILE_SIZE, regions=find_regions(mask, 16), shrink=True)]


def _number_whole_losses(mask: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Return uint8 (H, W): for each component of `mask`, the last fill that added to it. A loss has one tone."""
    if len(canvas.fills) == 1:
        return canvas.last_fill_numbers
    count, component_ids = cv2.connectedComponents(mask.view(np.uint8))
    component_ids = np.asarray(component_ids, np.int32)[mask]
    component_numbers, fill_numbers = np.zeros(count, np.uint8), np.zeros(mask.shape, np.uint8)
    np.maximum.at(component_numbers, component_ids, canvas.first_fill_numbers[mask])
    fill_numbers[mask] = component_numbers[component_ids]
    return fill_numbers


def _create_form_drawer(
    manner: "Manner", mask: np.ndarray, canvas: Canvas, picture: Picture, fill_number: int, seed: int
) -> _Drawer:
    """Return the drawer of a manner that keeps the fill's forms."""

    def read_paint(window: Box) -> np.ndarray:
        rgb = np.nan_to_num(canvas.encoding.to_rgb(picture.render(window)))
        unread_mask = canvas.fills[fill_number - 1].unread.read(window) | canvas.treatment.labels.excluded.read(
            window
        )
        unread_mask &= ~canvas.find_filled_pixels(window, fill_number)
        return inpaint_nearest(rgb, unread_mask) if unread_mask.any() else rgb

    if manner.name == "lighter":
        return lambda box: flat_fill.lighten_fill(read_paint(box))
    return functools.partial(_draw_strokes, manner, read_paint, mask, canvas, fill_number, seed)


def _create_flat_drawer(
    presentation: "Presentation",
    manner: "Manner",
    mask: np.ndarray,
    canvas: Canvas,
    picture: Picture,
    fill_number: int,
    seed: int,
) -> _Drawer:
    """Return the drawer of a manner that takes its colours from the paint around each loss."""
    fill = canvas.fills[fill_number - 1]
    invalid_mask = canvas.find_filled_pixels(canvas.frame, fill_number)
    for stored_mask in (fill.unread, fill.rim, canvas.treatment.labels.excluded):
        invalid_mask[stored_mask.box.slices] |= stored_mask.read(stored_mask.box)
    if (transparent_mask := canvas.treatment.scan.find_transparent_pixels(canvas.scan)) is not None:
        invalid_mask |= transparent_mask
    masked_image = MaskedImage(picture, mask, invalid_mask, canvas.encoding)  # type: ignore[arg-type]
    if manner.name == "abstract":
        read_colours = flat_fill.SurroundingColours(masked_image).render_region
        return functools.partial(_draw_strokes, manner, read_colours, mask, canvas, fill_number, seed)

    swatch = manner.tone and ImageData(np.array([[parse_colour("tone", manner.tone)]], np.uint8), "tone")
    tones = flat_fill.NeutralTones(
        masked_image, convert_to_painting_space(swatch, canvas.scan)[0, 0] if swatch else None
    )
    source = presentation.source or canvas.fills[0].source
    texture = sample_source_texture(masked_image, source, seed) or PlainGrain(masked_image, canvas.frame, seed)

    def draw_neutral(box: Box) -> np.ndarray:
        tile = Tile.from_box(box, texture.patch_size, canvas.frame)
        rgb = tones.render_region(tile.window)
        return (rgb + texture.synthesize(rgb, mask[tile.window.slices], tile.window, seed))[tile.inner_slices]

    return draw_neutral


def _draw_strokes(
    manner: "Manner", read_base: _Drawer, mask: np.ndarray, canvas: Canvas, fill_number: int, seed: int, box: Box
) -> np.ndarray:
    width = float(manner.stroke_width or 0)
    tile = Tile.from_box(box, hatching.get_required_margin(width), canvas.frame)
    window_mask = mask[tile.window.slices] & canvas.find_filled_pixels(tile.window, fill_number)
    draw = hatching.draw_dots if manner.name == "dots" else hatching.draw_tratteggio
    return draw(read_base(tile.window), tile.window, window_mask, width, seed)[tile.inner_slices]
