"""Tratteggio and dots: small strokes of saturated colours whose local mean is the fill.

Each stroke is a function of its position and the seed alone, so tiles agree.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from dipst_tf.imaging.filters import blur, blur_masked
from dipst_tf.imaging.regions import Box

# From the fill's colour: ochre, red, green, blue, and a dark.
_PIGMENT_OFFSETS = np.array(
    [(1.15, 0.75, -0.5), (0.8, -0.55, -0.55), (-0.55, 0.25, -0.25), (-0.75, -0.3, 0.65), (-0.65, -0.75, -0.75)],
    np.float32,
)
_GROUND_OFFSET = np.array([0.7, 0.65, 0.5], np.float32)
_SATURATION = 0.12
_OPACITY = 0.8
_LAYER_PIGMENTS = [0, 1, 2, 3, 4, 1, 4, 2, 3, 0]  # two sparse coats, since one full coat shows its grid
_SKIPPED_FRACTION = 0.35  # of the strokes in each layer
_STROKE_SPACING = 3.0  # stroke widths
_STROKE_LENGTH = 10  # stroke widths
_DOT_SPACING = 2.7  # stroke widths
_MEAN_CORRECTION_SIGMA = 1.6  # stroke widths, over which the strokes must average to the fill


def draw_tratteggio(fill: np.ndarray, box: Box, hole_mask: np.ndarray, width: float, seed: int) -> np.ndarray:
    """Return float `fill` (H, W, 3), which covers `box`, with strokes of `width` pixels in `hole_mask` (H, W)."""
    return _draw_layers(fill, box, hole_mask, width, seed, _sample_strokes)


def draw_dots(fill: np.ndarray, box: Box, hole_mask: np.ndarray, width: float, seed: int) -> np.ndarray:
    """Like `draw_tratteggio`, with dots."""
    return _draw_layers(fill, box, hole_mask, width, seed, _sample_dots)


def get_required_margin(width: float) -> int:
    """Return the distance in pixels over which the fill affects strokes of `width` pixels."""
    return round(14 * width) + 8


def _draw_layers(
    fill: np.ndarray, box: Box, hole_mask: np.ndarray, width: float, seed: int, sample_shape: Callable
) -> np.ndarray:
    """Like `draw_tratteggio`, with the shapes of `sample_shape`."""
    rows, columns = np.nonzero(hole_mask)
    y, x = (
        ((positions + start) / width).astype(np.float32)
        for positions, start in ((rows, box.top), (columns, box.left))
    )
    base = blur(fill, 0.6 * width)
    lightness = base[hole_mask].mean(axis=1, keepdims=True)
    # Near black and white there is little room for a purer colour.
    saturation = _SATURATION * np.clip(np.minimum(0.25 + 2.2 * lightness, 0.4 + 3 * (1 - lightness)), 0.25, 1)
    colours = base[hole_mask] + saturation * _GROUND_OFFSET
    for layer, pigment in enumerate(_PIGMENT_OFFSETS[_LAYER_PIGMENTS]):
        pitch = 0.85 + 0.3 * (0.618 * layer % 1)
        hash_cell = functools.partial(_hash_to_unit, seed=(seed * 16 + layer) * 8)
        distance, load, source_offset = sample_shape(pitch * x, pitch * y, hash_cell)
        covered = np.flatnonzero((distance * width < 0.5) & (load > _SKIPPED_FRACTION))
        opacity = _OPACITY * np.minimum(0.5 - distance[covered, None] * width, 1)
        # A brush carries one colour some way along its stroke.
        source_rows = np.clip(
            rows[covered] + np.rint(source_offset[covered] * width).astype(int), 0, len(fill) - 1
        )
        source = base[source_rows, columns[covered]]
        stroke_colours = source + saturation[covered] * (0.3 + load[covered, None]) * pigment
        colours[covered] += opacity * (stroke_colours - colours[covered])
    painted = fill.copy()
    painted[hole_mask] = colours
    for _ in range(3):
        painted = (painted + blur_masked(fill - painted, hole_mask, _MEAN_CORRECTION_SIGMA * width)).clip(0, 1)
    return painted


def _hash_to_unit(first: np.ndarray, second: np.ndarray | int, stream: int, seed: int) -> np.ndarray:
    """Hash each pair of integers in two arrays to a float32 on [0, 1)."""
    bits = first.astype(np.int32).view(np.uint32) * np.uint32(0x9E3779B1) + np.uint32(
        (seed + stream) * 0x27D4EB2F % 2**32
    )
    bits ^= np.atleast_1d(second).astype(np.int32).view(np.uint32) * np.uint32(0x85EBCA6B)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return (bits >> 8).astype(np.float32) / 2**24


def _sample_strokes(x: np.ndarray, y: np.ndarray, hash_cell: Callable) -> tuple[np.ndarray, ...]:
    """Return for the points `x`, `y` (N,) their signed distance to a stroke, its pigment load, and its source's y
    offset.
    """
    phase = float(hash_cell(np.zeros(1), 0, 7)[0])
    drift = 0.12 * np.sin(y / 9 + x / 23 + 9 * phase)  # sideways, as of a hand
    u = x / _STROKE_SPACING + phase + drift
    lane = np.floor(u)
    length = _STROKE_LENGTH * (0.7 + 0.7 * hash_cell(lane, 0, 6))
    v = y / length + 7 * hash_cell(lane, 0, 5)
    segment = np.floor(v)
    along = v - segment
    lateral_offset = 0.45 * (hash_cell(lane, segment, 0) - 0.5)
    slant = 0.45 * (hash_cell(lane, segment, 1) - 0.5)
    centre = 0.5 + lateral_offset + slant * (along - 0.5)
    stroke_progress = np.minimum(along**0.75 * (1 + 0.2 * hash_cell(lane, segment, 2)), 1)
    taper = np.sqrt(np.maximum(np.sin(np.pi * stroke_progress), 0))
    half_width = 0.5 * (0.75 + 0.5 * hash_cell(lane, segment, 3)) * taper - 0.25 * (1 - taper) ** 2
    signed_distance = abs(u - lane - centre) * _STROKE_SPACING - half_width
    source_offset = 0.15 * (0.5 - along) * length
    return (signed_distance, hash_cell(lane, segment, 4), source_offset)


def _sample_dots(x: np.ndarray, y: np.ndarray, hash_cell: Callable) -> tuple[np.ndarray, ...]:
    """Like `_sample_strokes`, for dots."""
    angle = 6.3 * float(hash_cell(np.zeros(1), 0, 7)[0])  # each layer's grid lies its own way, so that none shows
    cos = math.cos(angle) / _DOT_SPACING
    sin = math.sin(angle) / _DOT_SPACING
    u, v = cos * x + sin * y, cos * y - sin * x
    column, row = np.floor(u), np.floor(v)
    offsets = [
        position - cell - 0.5 - 0.5 * (hash_cell(column, row, draw) - 0.5)
        for draw, (position, cell) in enumerate(((u, column), (v, row)))
    ]
    aspect = 0.85 + 0.3 * hash_cell(column, row, 2)
    radius = 0.5 + 0.25 * hash_cell(column, row, 3)
    signed_distance = np.hypot(offsets[0] * aspect, offsets[1] / aspect) * _DOT_SPACING - radius
    return (signed_distance, hash_cell(column, row, 4), 0 * x)
