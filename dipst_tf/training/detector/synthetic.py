"""Training examples for the detector. Each is a function of its index alone."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.imaging.colour import convert_to_srgb
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.pairing import find_images
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.training.detector import cracks, photographs
from dipst_tf.training.detector.flaking import add_losses
from dipst_tf.training.detector.paint import jitter_colours, sample_intact_paint
from dipst_tf.training.detector.sampler import RandomSampler, blur

HELD_OUT_PHOTOGRAPHS = "02", "05", "08", "11", "13"
"""Never trained on: two with pale cracks and three with dark."""
_HELD_OUT_INTERVAL = 12  # one painting in so many
_GROWN_NETWORK_COUNT = 500
_VORONOI_NETWORK_COUNT = 150
_CERTAIN_THRESHOLD = 0.5
_POSSIBLE_THRESHOLD = 0.15


class SyntheticExample(NamedTuple):
    rgb: np.ndarray
    damage: np.ndarray
    """Boolean (H, W, 2): whether each pixel is a crack, and whether a loss."""
    loss_mask: np.ndarray
    """Boolean (H, W, 2): False where the label is ambiguous."""


def read_rgb(path: Path) -> np.ndarray:
    """Return the image as uint8 sRGB (H, W, 3)."""
    return np.array(convert_to_srgb(read_image(path, "picture")))


def list_images(directory: Path) -> list[Path]:
    return [directory / name for name in find_images(directory)]


class SyntheticDataset:
    """`data` holds open/ and cracks/. `held_out` scenes come from the images that training never sees."""

    def __init__(self, data: Path, size: int, *, held_out: bool = False) -> None:
        self._size, self._stream = size, int(held_out)
        self.paintings = [
            read_rgb(path)
            for index, path in enumerate(list_images(data / "open"))
            if (index % _HELD_OUT_INTERVAL == 0) == held_out
        ]
        self.photographs = [
            photographs.label_photograph(
                read_rgb(data / "cracks" / "photographs" / path.name) / np.float32(255), read_rgb(path)[..., 0] > 0
            )
            for path in list_images(data / "cracks" / "main_lines")
            if (path.stem in HELD_OUT_PHOTOGRAPHS) == held_out
        ]
        sampler = RandomSampler(np.random.default_rng(self._stream), size)
        traced = (
            cracks.clean_traced_network(read_rgb(path)[..., 0] > 0)
            for path in list_images(data / "cracks" / "patterns")
        )
        self.networks = [
            *(network for network in traced if network is not None),
            *(cracks.grow_network(sampler) for _ in range(_GROWN_NETWORK_COUNT)),
            *(cracks.sample_voronoi_network(sampler) for _ in range(_VORONOI_NETWORK_COUNT)),
        ]

    def create_sampler(self, index: int) -> RandomSampler:
        return RandomSampler(np.random.default_rng([self._stream, index]), self._size)

    def __getitem__(self, index: int) -> SyntheticExample:
        sampler = self.create_sampler(index)
        crack = (sampler.create_blank(), sampler.create_blank())
        loss = (sampler.create_blank(), sampler.create_blank())
        source = sampler.uniform(0, 1)
        if source < 0.12:
            real = photographs.sample_photograph_crop(sampler.choice(self.photographs), sampler)
            rgb = jitter_colours(real.rgb, sampler)
            if sampler.bernoulli(0.55):  # its cracks on another painting
                paint = blur(sample_intact_paint(self.paintings, sampler), sampler.log_uniform(0.4, 2)).clip(0, 1)
                rgb = (paint + 0.08) * np.maximum(real.detail, 0.01) ** sampler.uniform(0.7, 1.4) - 0.08
            crack = real.cracks > 0.7, real.cracks > 0.2
        else:
            rgb = sample_intact_paint(self.paintings, sampler).clip(0, 1)
            if source < 0.54:
                before, (rgb, membership) = rgb, cracks.add_cracks(rgb, self.networks, sampler)
                crack = compute_labels(membership, rgb, before, 0.012)
        if sampler.bernoulli(0.42 if source > 0.54 else 0.25):
            before, (rgb, loss_fraction) = rgb, add_losses(rgb, sampler)
            loss = compute_labels(loss_fraction, rgb, before, 0.04)
            crack = np.where(loss_fraction > _CERTAIN_THRESHOLD, 0, crack[0]), crack[1]
        certain, possible = (np.dstack(pair) > 0 for pair in zip(crack, loss, strict=True))
        # Where one kind is possible, predicting the other is not a false positive.
        return SyntheticExample(
            simulate_scanner(rgb, sampler), certain, certain | ~possible.any(axis=-1, keepdims=True)
        )


def compute_labels(
    membership: np.ndarray, after: np.ndarray, before: np.ndarray, min_change: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return boolean (H, W) masks of certain and of possible damage.

    Invisible damage is not certain, or paint would be detected.
    """
    inside = (membership > _CERTAIN_THRESHOLD).astype(np.float32)
    grey = np.full((1, 3), 1 / 3, np.float32)
    difference = cv2.transform(abs(after - before), grey)
    change = cv2.blur(difference * inside, (7, 7)) / (cv2.blur(inside, (7, 7)) + 1e-6)
    lightness = cv2.transform(before, grey)
    texture = cv2.blur(abs(lightness - blur(lightness, 1.5)), (9, 9))
    return (inside > 0) & (change > min_change + texture), membership > _POSSIBLE_THRESHOLD


def simulate_scanner(rgb: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Blur, sharpen, add noise to and compress float `rgb` (H, W, 3), so that sharpness cannot separate paint from
    damage.
    """
    if sampler.bernoulli(0.35):
        rgb = blur(rgb, sampler.uniform(0.4, 0.9))
    if sampler.bernoulli(0.3):
        rgb = rgb + sampler.uniform(0.3, 1.3) * (rgb - blur(rgb, sampler.uniform(0.7, 1.6)))
    if sampler.bernoulli(0.4):
        rgb = rgb * (sampler.uniform(0.6, 1.1) * np.exp(sampler.sample_colour_offset(0.05)))
    if sampler.bernoulli(0.4):
        rgb = rgb + sampler.log_uniform(0.002, 0.015) * sampler.sample_noise(0)[..., None]
    if sampler.bernoulli(0.07):
        rgb = rgb.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    pixels = to_uint8(rgb)
    if sampler.bernoulli(0.45):
        quality = round(sampler.uniform(65, 96))
        _, file = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
    return pixels / np.float32(255)
