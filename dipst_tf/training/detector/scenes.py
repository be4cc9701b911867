"""Scenes for the detector's head: real paint under lacunae, flaking and scratches, among frames and pearls."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from dipst_tf.training.detector.cracks import add_cracks
from dipst_tf.training.detector.flaking import add_losses
from dipst_tf.training.detector.paint import jitter_colours, sample_crop, sample_ground
from dipst_tf.training.detector.sampler import RandomSampler, blur, composite_colour, shade_relief
from dipst_tf.training.detector.synthetic import SyntheticExample, compute_labels, simulate_scanner

_COLOURED_GROUNDS = np.array(
    [(0.62, 0.3, 0.2), (0.75, 0.55, 0.3), (0.45, 0.25, 0.18), (0.8, 0.6, 0.5)], np.float32
)


def sample_scene(
    painting: np.ndarray, ground_patch: np.ndarray | None, networks: Sequence[np.ndarray], sampler: RandomSampler
) -> SyntheticExample:
    """Return a crop of uint8 `painting` (H, W, 3) with random damage.

    Lacunae show any uint8 `ground_patch` (h, w, 3). Cracks are drawn from `networks`, if there are any.
    """
    min_zoom = max(0.6, sampler.size / min(painting.shape[:2]))
    rgb = jitter_colours(sample_crop([painting], sampler, min_zoom * sampler.log_uniform(1, 2.2)), sampler)
    if sampler.bernoulli(0.3):
        rgb = _add_pearls(rgb, sampler)
    before = rgb = rgb.clip(0, 1)
    certain_cracks = possible_cracks = np.zeros(rgb.shape[:2], bool)
    if networks:
        rgb, membership = add_cracks(rgb, networks, sampler)
        certain_cracks, possible_cracks = compute_labels(membership, rgb, before, 0.012)
    loss_fraction = sampler.create_blank()
    if ground_patch is not None or sampler.bernoulli(0.5):
        rgb, loss_fraction = _add_lacunae(rgb, _sample_plaster(painting, ground_patch, sampler), sampler)
    if sampler.bernoulli(0.25):
        rgb, flake_fraction = add_losses(rgb, sampler)
        loss_fraction = np.maximum(loss_fraction, flake_fraction)
    if sampler.bernoulli(0.25):
        scratches = _sample_straight_scratches(sampler)
        rgb = composite_colour(rgb, np.maximum(sample_ground(sampler), rgb + 0.15), scratches)
        loss_fraction = np.maximum(loss_fraction, scratches)
    certain_mask, possible_mask = compute_labels(loss_fraction, rgb, before, 0.03)
    certain_mask |= blur(loss_fraction, 8) > 0.95  # inside a lacuna, whatever colour it has replaced
    damage = np.dstack([certain_cracks & ~possible_mask, certain_mask])
    possible_mask |= possible_cracks
    if sampler.bernoulli(0.2):
        rgb, frame_mask = _add_frame(rgb, painting, sampler)
        damage[frame_mask] = possible_mask[frame_mask] = False
    return SyntheticExample(simulate_scanner(rgb, sampler), damage, damage | ~possible_mask[..., None])


def _sample_plaster(painting: np.ndarray, ground_patch: np.ndarray | None, sampler: RandomSampler) -> np.ndarray:
    """Return float RGB (size, size, 3) of what a lacuna shows."""
    ground = sample_ground(sampler)
    if ground_patch is not None:
        patch = sample_crop([ground_patch], sampler, sampler.log_uniform(0.6, 1.8))
        patch = patch.mean(axis=(0, 1)) + (patch - patch.mean(axis=(0, 1))) * sampler.log_uniform(0.7, 2)
        return patch * (ground.mean(axis=(0, 1)) / patch.mean(axis=(0, 1))) ** sampler.uniform(0, 1)
    if sampler.bernoulli(0.2):
        ground *= sampler.choice(list(_COLOURED_GROUNDS)) / ground.mean(axis=(0, 1))
    if sampler.bernoulli(0.4):  # a real grain, so that the simulator's noise does not give a loss away
        grain = sample_crop([painting], sampler, sampler.log_uniform(0.6, 1.5)).mean(axis=-1)
        ground = blur(ground, 2) + (0.05 * np.tanh(15 * (grain - blur(grain, 1.2))))[..., None]
    stains = sampler.log_uniform(0.01, 0.07) * sampler.sample_noise(1.7, sampler.log_uniform(1, 5))
    return ground * (1 + stains[..., None])


def _add_lacunae(rgb: np.ndarray, ground: np.ndarray, sampler: RandomSampler) -> tuple[np.ndarray, np.ndarray]:
    """Return float `rgb` (H, W, 3) with large losses down to `ground` (H, W, 3), and their coverage (H, W)."""
    zoom = sampler.log_uniform(1.5, 12)
    field = blur(sampler.sample_noise(1.7, zoom), zoom * sampler.uniform(0.5, 2))
    field /= field.std()
    field += sampler.log_uniform(0.1, 0.4) / zoom**0.5 * sampler.sample_noise(1.3, sampler.log_uniform(0.7, 2))
    threshold = np.quantile(field[::4, ::4], 1 - sampler.log_uniform(0.04, 0.3 + 0.035 * zoom))
    coverage = blur((field > threshold).astype(np.float32), sampler.log_uniform(0.4, 1))
    if sampler.bernoulli(0.5):  # a fillet, or an exposed layer, lines the edge
        edge = np.minimum(2 * blur(1 - coverage, sampler.log_uniform(1, 5)), 1)
        ground = ground + (sampler.uniform(-0.08, 0.2) * edge)[..., None]
    rgb = composite_colour(rgb, ground, coverage)
    if sampler.bernoulli(0.5):
        shadow = shade_relief(blur(coverage, sampler.uniform(0.4, 1.5)), sampler)
        rgb = rgb * (1 - sampler.uniform(0.1, 0.6) * np.maximum(shadow, 0.3 * shadow))[..., None]
    return rgb, coverage


def _sample_straight_scratches(sampler: RandomSampler) -> np.ndarray:
    """Return the coverage (size, size) of scratches, which run across the forms and skip here and there."""
    raster = np.zeros((2 * sampler.size,) * 2, np.uint8)
    for _ in range(sampler.rng.integers(1, 4)):
        start, angle = sampler.rng.uniform(0, len(raster), 2), sampler.uniform(0, 2 * math.pi)
        points = sampler.sample_path(
            start, angle, round(sampler.uniform(5, 24)), 30, sampler.uniform(0, 0.03), 0.01
        )
        cv2.polylines(raster, [points.astype(np.int32)], False, 255, round(sampler.log_uniform(3, 10)))
    coverage = cv2.resize(raster, (sampler.size,) * 2, interpolation=cv2.INTER_AREA) / np.float32(255)
    return coverage * np.clip(1.1 + sampler.uniform(0, 0.4) * sampler.sample_noise(0.5, 2), 0, 1)


def _add_pearls(rgb: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Return float `rgb` (H, W, 3) with painted rows of pale beads."""
    raster = np.zeros((3 * sampler.size,) * 2, np.uint8)
    for _ in range(sampler.rng.integers(1, 5)):
        radius = sampler.log_uniform(4, 22)
        start, angle = sampler.rng.uniform(0, len(raster), 2), sampler.uniform(0, 2 * math.pi)
        angles = angle + sampler.rng.normal(0, 0.1) * np.arange(sampler.rng.integers(5, 30))
        steps = radius * sampler.uniform(2.1, 4) * np.column_stack([np.cos(angles), np.sin(angles)])
        for x, y in (start + steps.cumsum(axis=0)).astype(int).tolist():
            cv2.circle(raster, (x, y), round(radius * sampler.uniform(0.85, 1.1)), 255, -1)
    opacity = cv2.resize(raster, (sampler.size,) * 2, interpolation=cv2.INTER_AREA) / np.float32(255)
    shading = sampler.uniform(0, 1) * shade_relief(blur(opacity, 2), sampler)
    colour = sampler.uniform(0.65, 0.95) + sampler.sample_colour_offset(0.04) + shading[..., None]
    return composite_colour(rgb, colour, blur(opacity, 0.6))


def _add_frame(rgb: np.ndarray, painting: np.ndarray, sampler: RandomSampler) -> tuple[np.ndarray, np.ndarray]:
    """Return float `rgb` (H, W, 3) inside a border or a backdrop, and the boolean (H, W) mask of that."""
    y, x = np.indices(rgb.shape[:2], np.float32) - sampler.size / 2
    tilt = sampler.rng.normal(0, 0.02)
    y, x = y + tilt * x + sampler.rng.normal(0, 30), x - tilt * y + sampler.rng.normal(0, 30)
    distance = np.hypot(x, y) if sampler.bernoulli(0.15) else np.maximum(abs(x), abs(y))
    inner_radius = radius = sampler.size * sampler.uniform(0.3, 0.48)
    for _ in range(sampler.rng.integers(1, 4)):
        colour = sample_ground(sampler) if sampler.bernoulli(0.6) else blur(sample_crop([painting], sampler, 8), 3)
        if sampler.bernoulli(0.4):
            colour = np.full_like(rgb, sampler.choice([0.03, 0.5, 0.9, 1.0]))
        rgb = composite_colour(rgb, colour, np.clip(distance - radius, 0, 1))
        radius += sampler.log_uniform(3, 30)
    return rgb, distance > inner_radius
