"""Training examples for fading craquelure: paint with and without a fine crack network."""

import cv2
import numpy as np

from dipst_tf.networks.detector_input import build_detector_input, compute_detail
from dipst_tf.training.detector.paint import jitter_colours, sample_crop, sample_intact_paint
from dipst_tf.training.detector.sampler import RandomSampler, blur, shade_relief
from dipst_tf.training.detector.synthetic import SyntheticDataset

_CRACKED_FRACTION = 0.72
_TONE_SIGMA = 6  # pixels; coarser changes are left out of the target, so that fading keeps the paint's tone


def sample_craquelure_example(dataset: SyntheticDataset, index: int) -> tuple[np.ndarray, ...]:
    """Return the input (H, W, 6), the cracks (H, W, 3) over the local contrast, and 1 if there are any."""
    sampler = dataset.create_sampler(index)
    is_cracked = sampler.bernoulli(_CRACKED_FRACTION)
    if sampler.bernoulli(0.25 if is_cracked else 0.45):
        paint = sample_intact_paint(dataset.paintings, sampler).clip(0, 1)
    else:
        zoom = sampler.log_uniform(0.8, 4) if is_cracked else sampler.log_uniform(0.7, 2)
        paint = jitter_colours(sample_crop(dataset.paintings, sampler, zoom), sampler).clip(0, 1)
    cracks = np.zeros_like(paint)
    if is_cracked:
        draw_cracks = _transfer_photographed_cracks if sampler.bernoulli(0.45) else _draw_hairlines
        cracks = (
            draw_cracks(dataset, paint, sampler) * sampler.sample_smooth_field(sampler.uniform(0.4, 1))[..., None]
        )
        if sampler.bernoulli(0.4):  # scans are often sharpened
            cracks += sampler.uniform(0.3, 1.5) * (cracks - blur(cracks, 0.8))
    rgb = np.rint((paint + cracks).clip(0, 1) * 255).astype(np.float32) / 255
    target = (cracks - blur(cracks, _TONE_SIGMA)) / compute_detail(rgb)[1]
    return build_detector_input(rgb), target.astype(np.float32), np.array(is_cracked, np.float32)


def _reduce_pattern(pattern: np.ndarray, zoom: float, sampler: RandomSampler) -> np.ndarray:
    """Return a random, anti-aliased crop of float `pattern` (H, W, ...) at `zoom` and the sampler's size."""
    fine_sampler = RandomSampler(sampler.rng, 2 * sampler.size)
    affine = fine_sampler.sample_affine(pattern.shape, 2 * zoom, stretch=sampler.log_uniform(1, 1.4))
    fine = fine_sampler.warp_image(blur(pattern, 0.15 / zoom), affine)
    return cv2.resize(fine, (sampler.size,) * 2, interpolation=cv2.INTER_AREA)


def _transfer_photographed_cracks(
    dataset: SyntheticDataset, paint: np.ndarray, sampler: RandomSampler
) -> np.ndarray:
    """Return the change (H, W, 3) to float `paint` (H, W, 3) under the reduced detail of a real photograph."""
    zoom = sampler.log_uniform(0.13, 0.7)
    detail = _reduce_pattern(np.log(sampler.choice(dataset.photographs).detail), zoom, sampler)
    gain = sampler.log_uniform(0.03, 0.16) / detail.std()
    return (paint + 0.08) * np.expm1(np.clip(gain * detail, -1.5, 0.8))


def _draw_hairlines(dataset: SyntheticDataset, paint: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Return the change (H, W, 3) to float `paint` (H, W, 3) under one or two networks of different scales."""
    opacity = sampler.create_blank()
    for _ in range(sampler.rng.integers(1, 3)):
        is_dense = sampler.bernoulli(0.55)  # cracks a few pixels apart, which look almost like noise
        network = max((sampler.choice(dataset.networks) for _ in range(5 if is_dense else 1)), key=np.mean)
        zoom = sampler.log_uniform(0.16, 0.4) if is_dense else sampler.log_uniform(0.3, 0.9)
        lines = _reduce_pattern(network / np.float32(255), zoom, sampler)
        opacity += lines / max(np.quantile(lines, 0.99), 0.2) * sampler.log_uniform(0.13, 0.55)
    opacity *= np.clip(1 + sampler.uniform(0.1, 0.6) * sampler.sample_noise(0, sampler.log_uniform(1, 2)), 0, 2)
    if sampler.bernoulli(0.6):  # dark on pale paint and pale on dark paint, as dirt and ground show
        colour = np.array([0.2, 0.17, 0.14], np.float32) * sampler.uniform(0.3, 2.2)
    elif sampler.bernoulli(0.6):
        colour = 0.2 * paint
    else:
        colour = paint + sampler.log_uniform(0.1, 0.5)
    change = np.minimum(opacity, 0.9)[..., None] * (colour + sampler.sample_colour_offset(0.02) - paint)
    if sampler.bernoulli(0.4):  # cupped edges catch the light
        change += (sampler.log_uniform(0.1, 0.6) * shade_relief(opacity, sampler))[..., None] * (paint + 0.08)
    return change
