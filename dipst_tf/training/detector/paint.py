"""Intact paint with features that resemble damage: lines, lettering, highlights, impasto and canvas weave."""

import math
import string
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dipst_tf.training.detector.sampler import RandomSampler, blur, composite_colour, shade_relief

_SUPERSAMPLING = 3  # strokes are drawn this much larger, and reduced


_GROUND_COLOURS = np.array(
    [
        (0.92, 0.9, 0.85),  # gesso
        (0.85, 0.8, 0.68),  # aged chalk
        (0.72, 0.72, 0.72),  # lime plaster
        (0.6, 0.63, 0.65),  # the same in shade
        (0.72, 0.63, 0.52),  # sandy plaster
        (0.62, 0.52, 0.36),  # canvas
        (0.52, 0.3, 0.2),  # red bole
        (0.25, 0.19, 0.13),  # wood
    ],
    np.float32,
)
_GROUND_PROBABILITIES = 0.2, 0.22, 0.15, 0.12, 0.15, 0.08, 0.04, 0.04


def sample_intact_paint(paintings: Sequence[np.ndarray], sampler: RandomSampler) -> np.ndarray:
    """Return float RGB (size, size, 3) from one of the uint8 `paintings`, with painted features that resemble
    damage.
    """
    zoom = sampler.log_uniform(0.6, 1.3) if sampler.bernoulli(0.68) else sampler.log_uniform(1.3, 8)
    # High-contrast paint causes most false positives, so it is oversampled.
    crops = [sample_crop(paintings, sampler, zoom) for _ in range(3 if sampler.bernoulli(0.6) else 1)]
    rgb = jitter_colours(max(crops, key=_compute_gradient_energy), sampler)

    feature_count = sampler.rng.choice(4, p=[0.6, 0.22, 0.11, 0.07])
    drawers = [sampler.choice(_FEATURE_DRAWERS) for _ in range(feature_count)]
    is_mural = sampler.bernoulli(0.15)  # pale paint between bold strokes has the colour and the edges of a loss
    if is_mural:
        rgb = sample_ground(sampler) + (blur(rgb, 2) - rgb.mean(axis=(0, 1))) * sampler.uniform(0, 0.6)
        drawers += [_MURAL_DRAWERS[sampler.rng.integers(4)] for _ in range(sampler.rng.integers(1, 3))]
    opacities = [_downsample_raster(draw(sampler), sampler) for draw in drawers]
    if sampler.bernoulli(0.1):
        opacities.append(_draw_outlines(rgb, sampler))

    for opacity in opacities:
        colour = sample_crop(paintings, sampler, sampler.log_uniform(1, 6))
        if sampler.bernoulli(0.7):
            lightness = 0.65 if sampler.bernoulli(0.35) else sampler.uniform(0, 0.2)
            colour = colour * 0.25 + lightness + sampler.sample_colour_offset(0.05)
        is_ragged = sampler.bernoulli(0.8 if is_mural else 0.3)
        rgb = composite_colour(rgb, colour, _apply_brush_texture(opacity, sampler, ragged=is_ragged))
    has_texture = sampler.bernoulli(0.35 if zoom < 1.3 and not is_mural else 0.95)
    return _add_surface_texture(rgb, sampler) if has_texture else rgb


def _compute_gradient_energy(rgb: np.ndarray) -> float:
    """Return the mean squared horizontal difference in the green channel of float `rgb` (H, W, 3)."""
    return float(np.square(np.diff(rgb[::2, ::2, 1])).mean())


def _apply_brush_texture(opacity: np.ndarray, sampler: RandomSampler, *, ragged: bool) -> np.ndarray:
    """Return `opacity` (H, W) on [0, 1], softened, with optional ragged edges and dry-brush streaks."""
    if ragged:
        soft = blur(opacity, sampler.log_uniform(0.6, 2.5))
        opacity = np.clip(
            4 * (soft + sampler.log_uniform(0.06, 0.25) * sampler.sample_noise(0.9) * (soft > 0.03)) - 1.2, 0, 1
        )
    if sampler.bernoulli(0.6):  # a dry brush
        opacity = opacity * np.clip(
            1 + sampler.uniform(0.1, 0.4) * sampler.sample_noise(0.5, 1.2, sampler.log_uniform(1, 8)), 0, 1
        )
    return blur(opacity, sampler.log_uniform(0.3, 1)) * sampler.uniform(0.45, 1)


def sample_ground(sampler: RandomSampler) -> np.ndarray:
    """Return float RGB (size, size, 3) of an exposed ground, such as gesso or plaster."""
    base_colour = _GROUND_COLOURS[sampler.rng.choice(len(_GROUND_COLOURS), p=_GROUND_PROBABILITIES)]
    colour = base_colour * sampler.uniform(0.8, 1.08) + sampler.sample_colour_offset(0.02)
    grain_amplitude = sampler.log_uniform(0.008, 0.07)
    shade = grain_amplitude * sampler.sample_noise(sampler.uniform(0, 1), sampler.log_uniform(0.9, 2))
    shade += sampler.log_uniform(0.01, 0.07) * sampler.sample_noise(1.5, sampler.log_uniform(0.5, 2))
    if sampler.bernoulli(0.3):  # sand and pits
        shade -= sampler.uniform(0.1, 0.4) * np.maximum(
            sampler.sample_noise(0.5, sampler.log_uniform(1, 2)) - 1.3, 0
        )
    if sampler.bernoulli(0.12):
        shade += sampler.log_uniform(0.03, 0.12) * sample_weave(sampler)
    hue_noise = 0.012 * sampler.sample_noise(1.3)[..., None] * sampler.sample_colour_offset(1)
    return colour * (1 + shade)[..., None] + hue_noise


def jitter_colours(rgb: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Return float `rgb` (H, W, 3) with random gammas, channel order and contrast."""
    rgb = np.maximum(rgb, 0) ** (sampler.log_uniform(0.6, 1.25) * np.exp(sampler.sample_colour_offset(0.06)))
    if sampler.bernoulli(0.1):
        rgb = rgb[..., sampler.rng.permutation(3)]
    if sampler.bernoulli(0.25):  # chalky, as a fresco is
        rgb = rgb * sampler.uniform(0.55, 0.9) + sampler.uniform(0.03, 0.25)
    return np.ascontiguousarray(rgb)


def sample_crop(paintings: Sequence[np.ndarray], sampler: RandomSampler, zoom: float) -> np.ndarray:
    """Return a random crop of one of the uint8 `paintings`, as float32 RGB on [0, 1]."""
    painting = sampler.choice(paintings)
    affine = sampler.sample_affine(painting.shape, zoom, rotate=sampler.bernoulli(0.3))
    return sampler.warp_image(painting, affine, cv2.INTER_CUBIC).astype(np.float32) / 255


def _add_surface_texture(rgb: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Return float `rgb` (H, W, 3) with noise, bristle marks and canvas weave."""
    shade = sampler.log_uniform(0.004, 0.05) * sampler.sample_noise(
        sampler.uniform(0, 0.9), sampler.log_uniform(0.9, 2)
    )
    if sampler.bernoulli(0.45):  # the tracks of bristles, and ridges of impasto
        tracks = sampler.sample_noise(
            sampler.uniform(0.3, 1.2), sampler.log_uniform(0.8, 2.5), sampler.log_uniform(3, 16)
        )
        tracks = shade_relief(np.tanh(2 * tracks), sampler) if sampler.bernoulli(0.5) else tracks
        shade += sampler.log_uniform(0.015, 0.12) * tracks * sampler.sample_smooth_field(0)
    if sampler.bernoulli(0.3):
        shade += sampler.log_uniform(0.01, 0.1) * sample_weave(sampler) * sampler.sample_smooth_field(0.2)
    hues = (
        sampler.log_uniform(0.002, 0.02)
        * sampler.sample_noise(0.5, sampler.log_uniform(1, 3))[..., None]
        * sampler.sample_colour_offset(1)
    )
    return rgb + shade[..., None] * (0.6 * rgb + 0.15) + hues


def sample_weave(sampler: RandomSampler) -> np.ndarray:
    pitch = 2 * math.pi / sampler.log_uniform(2.6, 12)
    positions = np.arange(sampler.size, dtype=np.float32)
    warp, weft = (
        np.sin(pitch * axis + 0.6 * sampler.sample_noise(1.7, 1, 3)) for axis in (positions, positions[:, None])
    )
    weave = warp * weft if sampler.bernoulli(0.5) else (warp + sampler.uniform(0, 1) * weft) / 2
    return weave + 0.4 * sampler.sample_noise(0)


def _create_raster(sampler: RandomSampler) -> np.ndarray:
    return np.zeros((_SUPERSAMPLING * sampler.size,) * 2, np.uint8)


def _downsample_raster(raster: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Reduce the supersampled uint8 `raster` to float32 opacity on [0, 1], at the sampler's size."""
    return cv2.resize(raster, (sampler.size,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _sample_pose(sampler: RandomSampler) -> tuple[np.ndarray, float]:
    """Return a uniformly random (x, y) start in pixels, and an angle in radians."""
    return sampler.rng.uniform(0, sampler.size, 2), sampler.uniform(0, 2 * math.pi)


def _draw_stroke(
    raster: np.ndarray, start: np.ndarray, angle: float, length: float, width: float, turn: float
) -> None:
    """A smooth arc that swells and tapers, as a brush leaves it."""
    along = np.linspace(0, 1, 20)
    angles = angle + turn * along**1.5
    heading = np.column_stack([np.cos(angles), np.sin(angles)])
    spine = start + (heading * length / len(along)).cumsum(axis=0)
    half = heading[:, ::-1] * [1, -1] * (width / 2 * np.sin(math.pi * (0.06 + 0.9 * along)) ** 0.5)[:, None]
    outline = np.vstack([spine + half, (spine - half)[::-1]])
    cv2.fillPoly(raster, [np.rint(_SUPERSAMPLING * outline).astype(np.int32)], 255)


def _draw_lines(sampler: RandomSampler) -> np.ndarray:
    raster = _create_raster(sampler)
    width = sampler.log_uniform(1.2, 9)
    curl = sampler.log_uniform(0.3, 2.5)
    for _ in range(sampler.rng.integers(1, 9)):
        start, angle = _sample_pose(sampler)
        _draw_stroke(
            raster,
            start,
            angle,
            sampler.log_uniform(20, 220),
            width * sampler.uniform(0.7, 1.4),
            sampler.rng.normal(0, curl),
        )
    return raster


def _draw_hatching(sampler: RandomSampler) -> np.ndarray:
    raster = _create_raster(sampler)
    width = sampler.log_uniform(0.8, 4)
    length = sampler.log_uniform(10, 90)
    for _ in range(sampler.rng.integers(1, 6)):
        start, angle = _sample_pose(sampler)
        turn = sampler.rng.normal(0, 0.6)
        step = width * sampler.uniform(2, 4) * np.array([-math.sin(angle), math.cos(angle)])
        disorder = sampler.log_uniform(0.02, 0.3)
        for number in range(sampler.rng.integers(4, 16)):
            position = start + number * step + sampler.rng.normal(0, disorder * 20, 2)
            _draw_stroke(
                raster,
                position,
                angle + sampler.rng.normal(0, disorder),
                length * sampler.uniform(0.7, 1.3),
                width,
                turn,
            )
    return raster


def _draw_dabs(sampler: RandomSampler) -> np.ndarray:
    raster, size = _create_raster(sampler), sampler.log_uniform(2, 12)
    for _ in range(round(sampler.log_uniform(2, 60))):
        start, angle = _sample_pose(sampler)
        _draw_stroke(
            raster,
            start,
            angle,
            size * sampler.uniform(1, 3),
            size * sampler.uniform(0.6, 1.2),
            sampler.rng.normal(),
        )
    return raster


def _draw_shapes(sampler: RandomSampler) -> np.ndarray:
    raster = _create_raster(sampler)
    for _ in range(sampler.rng.integers(1, 4)):
        start, angle = _sample_pose(sampler)
        _draw_stroke(
            raster,
            start,
            angle,
            sampler.log_uniform(60, 400),
            sampler.log_uniform(10, 70),
            sampler.rng.normal(0, 0.8),
        )
    return raster


def _draw_lettering(sampler: RandomSampler) -> np.ndarray:
    raster = Image.fromarray(_create_raster(sampler))
    size = round(_SUPERSAMPLING * sampler.log_uniform(9, 50))
    lines = (
        "".join(sampler.rng.choice(list(string.ascii_letters + "    "), 12))
        for _ in range(sampler.rng.integers(1, 4))
    )
    corner = sampler.rng.uniform(-0.1, 0.7, 2) * raster.width
    ImageDraw.Draw(raster).text(tuple(corner), "\n".join(lines), 255, ImageFont.load_default(size))
    y, x = np.indices(raster.size, np.float32)
    tremor = (cv2.resize(sampler.sample_noise(1.7, 0.6), raster.size) * (size / 40) for _ in range(2))
    slant = sampler.uniform(-0.1, 0.4) * (y - raster.height / 2)
    return cv2.remap(np.array(raster), x + slant + next(tremor), y + next(tremor), cv2.INTER_LINEAR)


def _draw_stripes(sampler: RandomSampler) -> np.ndarray:
    raster = _create_raster(sampler)
    angle = sampler.uniform(0, 2 * math.pi)
    width = sampler.log_uniform(5, 40)
    for heading in (angle, angle + sampler.uniform(1, 2))[: sampler.rng.integers(1, 3)]:
        along = np.array([math.cos(heading), math.sin(heading)])
        spacing = width * sampler.log_uniform(1.3, 4)
        for offset in np.arange(-0.7 * sampler.size, 0.7 * sampler.size, spacing) + sampler.uniform(0, spacing):
            start = (
                sampler.size / 2
                + offset * along[::-1] * [1, -1]
                - along * sampler.size * sampler.uniform(0.3, 1.5)
            )
            _draw_stroke(
                raster,
                start,
                heading,
                3 * sampler.size,
                width * sampler.uniform(0.7, 1.2),
                sampler.rng.normal(0, 0.2),
            )
        width *= sampler.uniform(0.5, 1)
    return raster


def _draw_foliage(sampler: RandomSampler) -> np.ndarray:
    raster, size = _create_raster(sampler), sampler.log_uniform(1.2, 4)
    centres = sampler.rng.uniform(0, len(raster), (sampler.rng.integers(3, 14), 1, 2))
    leaves = centres + sampler.rng.normal(0, len(raster) / 9, (len(centres), round(260 / size**1.5), 2))
    for x, y in leaves.reshape(-1, 2).astype(int).tolist():
        cv2.ellipse(raster, (x, y), (round(5 * size), round(2.5 * size)), 37 * x % 180, 0, 360, 255, -1)
    return raster | _draw_lines(sampler)


def _draw_outlines(rgb: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Lines along the borders of the painting's own forms."""
    tones = blur(rgb[..., sampler.rng.integers(3)], sampler.log_uniform(2, 5))
    slope = np.hypot(*np.gradient(tones)) + 1e-5
    distance = abs(tones - np.quantile(tones[::4, ::4], sampler.uniform(0.2, 0.8))) / slope
    half_width = sampler.log_uniform(0.9, 2.5) * sampler.sample_smooth_field(0.4)
    return np.clip(half_width - distance + 0.3, 0, 1) * (slope > np.median(slope))


_MURAL_DRAWERS = _draw_stripes, _draw_stripes, _draw_shapes, _draw_foliage
_FEATURE_DRAWERS = (
    _draw_lines,
    _draw_lines,
    _draw_hatching,
    _draw_hatching,
    _draw_lettering,
    _draw_dabs,
    _draw_shapes,
    _draw_stripes,
    _draw_foliage,
)
