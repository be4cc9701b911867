"""Paintings and masks for timings: crops of the scans in DATA/large, under simulated damage."""

import functools
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dipst_tf.training.detector.cracks import grow_network
from dipst_tf.training.detector.sampler import RandomSampler


@functools.cache
def load_scan(data: Path) -> np.ndarray:
    return np.array(Image.open(data / "large" / "bruegel_harvesters.webp").convert("RGB"))


def crop_scan(data: Path, size: int) -> np.ndarray:
    return load_scan(data)[-size - 200 : -200, 800 : 800 + size]


def make_square_holes(side_length: int, count: int, size: int) -> np.ndarray:
    """`count` separate losses, spread over the whole image."""
    across = int(np.ceil(np.sqrt(count)))
    hole_mask = np.zeros((side_length, side_length), bool)
    for cell in np.linspace(0, across**2 - 1, count, dtype=int):
        top, left = ((np.array(divmod(cell, across)) + 0.5) * side_length / across - size / 2).astype(int)
        hole_mask[top : top + size, left : left + size] = True
    return hole_mask


def make_crack_mask(shape: tuple[int, ...], fraction: float) -> np.ndarray:
    """Networks of cracks two to five pixels wide, added until they cover that share."""
    sampler, cracks = RandomSampler(np.random.default_rng(7), 256), np.zeros((768, 768), bool)
    while cracks.mean() < fraction:
        network = grow_network(sampler)
        if network.mean() < 12:
            cracks |= np.roll(cv2.resize(network, cracks.shape) > 150, sampler.rng.integers(768, size=2), (0, 1))
    return np.pad(cracks, [(0, size) for size in shape[:2]], "symmetric")[: shape[0], : shape[1]]


def darken_cracks(painting: np.ndarray, cracks: np.ndarray) -> np.ndarray:
    thinner = cv2.GaussianBlur(cracks.astype(np.float32), (0, 0), 0.8)[..., None] ** 3
    return np.uint8(painting * (1 - 0.6 * thinner))
