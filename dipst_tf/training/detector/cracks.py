"""Crack networks, grown or taken from real paintings, and how they look on paint."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from dipst_tf.training.detector.sampler import RandomSampler, blur, composite_colour, shade_relief

_NETWORK_SIZE = 256  # pixels
_SUPERSAMPLING = 3
_MIN_COMPONENT_SIZE = 22  # pixels
_MAX_COVERAGE = 0.2  # fraction of the pattern


def grow_network(sampler: RandomSampler) -> np.ndarray:
    """Return a uint8 coverage map of cracks.

    Each runs until it meets an older one, and younger ones are thinner.
    """
    size, rng = _SUPERSAMPLING * _NETWORK_SIZE, sampler.rng
    raster = np.zeros((size, size), np.uint8)
    occupied = np.zeros((size, size), np.uint8)
    count = round(sampler.log_uniform(2, 14) if sampler.bernoulli(0.3) else sampler.log_uniform(14, 220))
    max_width = sampler.log_uniform(0.9, 3)
    drift = sampler.log_uniform(0.03, 0.22)
    jitter = sampler.log_uniform(0.08, 0.6)
    main_angle = sampler.uniform(0, math.pi)
    gridded = sampler.bernoulli(0.4)
    stride = _SUPERSAMPLING * sampler.log_uniform(2, 6)
    for index in range(count):
        start = rng.uniform(0, size, 2)
        steps = round(size / stride * sampler.log_uniform(0.08, 1))
        angle = (
            main_angle + rng.integers(2) * math.pi / 2 + rng.normal(0, 0.2) if gridded else rng.uniform(0, math.pi)
        )
        width = _SUPERSAMPLING * max_width * sampler.uniform(0.6, 1.1) * (1 - 0.55 * (index / count) ** 0.5)
        halves = []
        for turn in (0, math.pi):
            points = np.rint(sampler.sample_path(start, angle + turn, steps, stride, drift, jitter)).astype(
                np.int32
            )
            ends = np.flatnonzero(occupied[*points.clip(0, size - 1).T[::-1]])
            halves.append(points[: ends[0] + 1] if len(ends) else points)
        cv2.polylines(raster, halves, False, 255, max(1, round(width) - 1))
        cv2.polylines(occupied, halves, False, 255, round(stride))
    return cv2.resize(raster, (_NETWORK_SIZE, _NETWORK_SIZE), interpolation=cv2.INTER_AREA)


def sample_voronoi_network(sampler: RandomSampler) -> np.ndarray:
    """Return a uint8 coverage map of distorted Voronoi edges, like those of drying cracks."""
    size = _SUPERSAMPLING * _NETWORK_SIZE
    spacing = _SUPERSAMPLING * sampler.log_uniform(10, 70)
    raster = np.zeros((size, size), np.uint8)
    cells = cv2.Subdiv2D((0, 0, size, size))
    cells.insert(sampler.rng.uniform(0, size - 1, (round((size / spacing) ** 2) + 3, 2)).tolist())
    borders = [np.rint(facet).astype(np.int32) for facet in cells.getVoronoiFacetList([])[0]]
    cv2.polylines(raster, borders, True, 255, round(sampler.log_uniform(1, 6)))
    displacement_sampler, (y, x) = RandomSampler(sampler.rng, size), np.indices(raster.shape, np.float32)
    radius = sampler.log_uniform(0.02, 0.1) * spacing
    x, y = (axis + radius * displacement_sampler.sample_noise(1.7, spacing / 20) for axis in (x, y))
    return cv2.resize(
        cv2.remap(raster, x, y, cv2.INTER_LINEAR), (_NETWORK_SIZE,) * 2, interpolation=cv2.INTER_AREA
    )


def clean_traced_network(pattern: np.ndarray) -> np.ndarray | None:
    """Return uint8 coverage from the boolean (H, W) `pattern` without its specks, or None if it is
    mostly noise.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pattern.astype(np.uint8))
    is_long = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) >= _MIN_COMPONENT_SIZE
    lines = (is_long[labels.astype(int)] & pattern).astype(np.uint8)
    blob_mask = cv2.morphologyEx(lines, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    usable = 0.01 < lines.mean() < _MAX_COVERAGE and blob_mask.sum() < 0.1 * lines.sum()
    return lines * np.uint8(255) if usable else None


def add_cracks(
    rgb: np.ndarray, networks: Sequence[np.ndarray], sampler: RandomSampler
) -> tuple[np.ndarray, np.ndarray]:
    """Return float `rgb` (H, W, 3) with cracks from one of `networks`, and each pixel's membership (H,
    W) in one.
    """
    network = sampler.choice(networks)
    zoom = sampler.log_uniform(0.65, 1.4) if sampler.bernoulli(0.8) else sampler.log_uniform(1.4, 2.8)
    affine = sampler.sample_affine(
        network.shape, zoom, stretch=sampler.log_uniform(1, 1.5), rotate=sampler.bernoulli(0.6)
    )
    lines = blur(sampler.warp_image(network, affine).astype(np.float32) / 255, sampler.log_uniform(0.3, 0.7))
    if sampler.bernoulli(0.3):  # only here and there
        lines *= np.clip(3 * sampler.sample_noise(1.7, 4) + sampler.uniform(-1, 2), 0, 1)
    opacity = lines * np.clip(
        1 + sampler.uniform(0, 0.4) * sampler.sample_noise(0.5, sampler.log_uniform(1, 3)), 0.1, 1.4
    )
    opacity = np.minimum(
        opacity * sampler.sample_smooth_field(sampler.uniform(0.3, 1)) * sampler.log_uniform(0.25, 1.6), 1
    )

    lightness, style = float(rgb.mean()), sampler.uniform(0, 1)
    if style < 0.12:  # the ground shows, lighter than dark paint and darker than light
        ground_colour = np.array([0.42, 0.33, 0.22], np.float32)
        colour = ground_colour * sampler.uniform(0.6, 1.4) + sampler.sample_colour_offset(0.03)
    elif style < 0.12 + 0.88 * np.clip(0.85 - 1.4 * lightness, 0.15, 0.7):
        colour = (
            np.array([0.9, 0.84, 0.72], np.float32) + sampler.sample_colour_offset(0.05)
            if sampler.bernoulli(0.6)
            else 2 * rgb + 0.1
        )
        opacity *= sampler.log_uniform(0.3, 1)
    else:
        colour = (
            np.array([0.13, 0.1, 0.07], np.float32) * sampler.uniform(0.2, 1.8)
            if sampler.bernoulli(0.6)
            else 0.25 * rgb
        )
    rgb = composite_colour(rgb, colour, opacity)
    if sampler.bernoulli(0.35):  # cupped edges catch the light
        rgb = rgb + (sampler.log_uniform(0.03, 0.25) * shade_relief(opacity, sampler))[..., None]
    if sampler.bernoulli(0.2):  # dirt and varnish gather along them
        rgb = rgb * (1 - sampler.uniform(0, 0.4) * blur(opacity, sampler.uniform(1.2, 3)))[..., None]
    # Normalised by the local maximum, since a hairline never covers a whole pixel.
    return rgb, lines / np.maximum(cv2.dilate(lines, np.ones((3, 3), np.uint8)), 0.35)
