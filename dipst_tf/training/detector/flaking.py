"""Losses down to ground or plaster, with their abraded rims."""

import math

import cv2
import numpy as np

from dipst_tf.training.detector.paint import sample_ground
from dipst_tf.training.detector.sampler import RandomSampler, blur, composite_colour, shade_relief


def add_losses(rgb: np.ndarray, sampler: RandomSampler) -> tuple[np.ndarray, np.ndarray]:
    """Return float `rgb` (H, W, 3) with losses, and the fraction (H, W) of each pixel's paint that is gone."""
    loss_fraction = sampler.create_blank()
    for _ in range(sampler.rng.integers(1, 4)):
        shape_samplers = _sample_islands, _sample_chips, _sample_scratches, _sample_abrasion
        sample_shape = shape_samplers[sampler.rng.choice(4, p=[0.45, 0.27, 0.1, 0.18])]
        loss_fraction = np.maximum(loss_fraction, sample_shape(sampler))
    loss_fraction = edge = blur(loss_fraction, sampler.log_uniform(0.3, 0.8))
    if sampler.bernoulli(0.55):  # the paint thins towards a loss
        rim = np.minimum(2 * blur(loss_fraction, sampler.log_uniform(0.7, 3)), 1) * sampler.uniform(0.4, 1)
        loss_fraction = np.maximum(
            loss_fraction, np.clip(rim * (1 + sampler.uniform(0, 0.6) * sampler.sample_noise(0.5)), 0, 1)
        )
    remains = 1 - sampler.uniform(0, 0.45) * (1 - sampler.sample_smooth_field(0)) if sampler.bernoulli(0.4) else 1
    rgb = composite_colour(rgb, sample_ground(sampler), loss_fraction * remains)
    if sampler.bernoulli(0.45):  # the paint's edge casts a shadow
        shadow = shade_relief(blur(edge, sampler.uniform(0.4, 1)), sampler)
        rgb = rgb * (1 - sampler.uniform(0.1, 0.5) * np.maximum(shadow, 0.3 * shadow))[..., None]
    return rgb, loss_fraction


def _threshold_by_quantile(field: np.ndarray, fraction: float) -> np.ndarray:
    """Return float32 (H, W), 1 at the highest `fraction` of `field` (H, W) and 0 elsewhere."""
    return (field > np.quantile(field[::3, ::3], 1 - fraction)).astype(np.float32)


def _sample_islands(sampler: RandomSampler) -> np.ndarray:
    zoom = sampler.log_uniform(0.35, 4)
    field = blur(sampler.sample_noise(1.7, zoom), zoom * sampler.log_uniform(0.5, 3))
    field += sampler.log_uniform(0.03, 0.35) * sampler.sample_noise(0.9, sampler.log_uniform(1, 2))
    return _threshold_by_quantile(
        field + sampler.uniform(0, 0.7) * sampler.sample_noise(1.7, 5),
        sampler.log_uniform(0.015, 0.2 + 0.08 * zoom),
    )


def _sample_chips(sampler: RandomSampler) -> np.ndarray:
    raster = np.zeros((2 * sampler.size,) * 2, np.uint8)
    size = sampler.log_uniform(2, 14)
    for _ in range(round(sampler.log_uniform(1, 260 / size))):
        angles = np.sort(sampler.rng.uniform(0, 2 * math.pi, sampler.rng.integers(5, 14)))
        radii = size * sampler.log_uniform(0.35, 2) * sampler.rng.uniform(0.55, 1.2, (len(angles), 1))
        corners = (
            radii
            * np.column_stack([np.cos(angles), np.sin(angles)])
            @ (np.eye(2) + sampler.rng.normal(0, 0.25, (2, 2)))
        )
        vertices = np.rint(2 * (corners + sampler.rng.uniform(0, sampler.size, 2))).astype(np.int32)
        cv2.fillPoly(raster, [vertices], 255)
    return _roughen_edges(raster, sampler)


def _sample_scratches(sampler: RandomSampler) -> np.ndarray:
    raster = np.zeros((2 * sampler.size,) * 2, np.uint8)
    for _ in range(sampler.rng.integers(1, 8)):
        start = sampler.rng.uniform(0, len(raster), 2)
        angle = sampler.uniform(0, 2 * math.pi)
        points = sampler.sample_path(
            start, angle, round(sampler.log_uniform(3, 40)), 9, 0.1, sampler.log_uniform(0.1, 0.6)
        )
        cv2.polylines(raster, [points.astype(np.int32)], False, 255, round(sampler.log_uniform(4, 14)))
    return _roughen_edges(raster, sampler, min_roughness=0.14)


def _roughen_edges(raster: np.ndarray, sampler: RandomSampler, min_roughness: float = 0.04) -> np.ndarray:
    """Downsample the uint8 `raster` to the sampler's size, and threshold it under noise to 0 or 1."""
    reduced = cv2.resize(raster, (sampler.size,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    soft = blur(reduced, 1.2)
    noisy = soft + sampler.log_uniform(min_roughness, 0.28) * sampler.sample_noise(0.9)
    return ((noisy > 0.5) & (soft > 0.06)).astype(np.float32)


def _sample_abrasion(sampler: RandomSampler) -> np.ndarray:
    field = sampler.sample_noise(
        sampler.uniform(0.6, 1.2), sampler.log_uniform(1, 2.2), sampler.log_uniform(1, 2.5)
    )
    return _threshold_by_quantile(
        field + sampler.uniform(0.4, 1.4) * sampler.sample_noise(1.7, sampler.log_uniform(1, 4)),
        sampler.log_uniform(0.02, 0.3),
    )
