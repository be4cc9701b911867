"""Training and validation examples. Each is a function of its index, so a run resumes in the same order."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dipst_tf.imaging.colour import convert_to_srgb
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.hole_masks import MASK_SAMPLERS, sample_free_form_mask

_CACHE_BYTES = 1e9
_ORDER_STREAM = 0
_CONTENT_STREAM = 1  # separate random streams

Example = tuple[np.ndarray, np.ndarray]
"""uint8 RGB (H, W, 3), and a boolean mask (H, W) that is True at the holes."""


def hash_name(name: str) -> int:
    """64 bits that are the same on every machine."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogateescape")).digest()[:8])


def load_painting(path: Path, shorter_side: int) -> Image.Image:
    """In sRGB, reduced if its shorter side is longer than `shorter_side`."""
    image = convert_to_srgb(read_image(path, "painting"))
    if min(image.size) <= shorter_side:
        return image
    width, height = (round(size * shorter_side / min(image.size)) for size in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)


def load_validation_example(directory: Path, name: str, config: TrainingConfig, crop_index: int = 0) -> Example:
    """Return the painting's centre, or for a later `crop_index` any part, with a free-form mask.

    Its name seeds both.
    """
    image = load_painting(directory / name, config.painting_side)
    rng = np.random.default_rng(hash_name(name) + crop_index)
    crop = min(config.size, *image.size)
    hole_mask = sample_free_form_mask(config.size, rng)
    left, top = (int(rng.integers(size - crop + 1)) if crop_index else (size - crop) // 2 for size in image.size)
    return np.array(image.resize((config.size,) * 2, box=(left, top, left + crop, top + crop))), hole_mask


class TrainingExamples:
    """An endless sequence in which each epoch holds every painting once."""

    def __init__(self, paths: Sequence[Path], config: TrainingConfig) -> None:
        self._paths = [path.resolve() for path in paths]  # links to one file share a cache entry
        self._config = config
        self._cache: dict[Path, Image.Image] = {}
        self._free_cache_bytes = _CACHE_BYTES
        self._get_epoch_order = functools.lru_cache(4)(
            lambda epoch: np.random.default_rng([config.seed, _ORDER_STREAM, epoch]).permutation(len(paths))
        )

    def _get_painting(self, path: Path) -> Image.Image:
        if path in self._cache:
            return self._cache[path]
        image = load_painting(path, self._config.painting_side)
        if self._free_cache_bytes > 0:  # every painting is read once an epoch, so eviction would gain nothing
            self._cache[path] = image
            self._free_cache_bytes -= 4 * image.width * image.height  # as Pillow keeps it
        return image

    def __getitem__(self, index: int) -> Example:
        config = self._config
        rng = np.random.default_rng([self._config.seed, _CONTENT_STREAM, index])
        epoch, position = divmod(index, len(self._paths))
        image = self._get_painting(self._paths[self._get_epoch_order(epoch)[position]])
        is_strong = config.augmentation == "strong"
        zoom = rng.uniform(1, 1.6) if is_strong and rng.random() < 0.4 else 1
        crop = round(min(config.size, *image.size) / zoom) or 1
        left, top = (int(rng.integers(size - crop + 1)) for size in image.size)
        image = image.crop((left, top, left + crop, top + crop)).resize((config.size,) * 2)
        if rng.random() < 0.5:
            image = ImageOps.mirror(image)
        if is_strong:
            image = _augment_rotation_and_colour(image, rng)
        return np.array(image), MASK_SAMPLERS[config.masks](config.size, rng)


def _augment_rotation_and_colour(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Reduce overfitting to a small set, and cover rotated scans, faded colour and infrared."""
    if rng.random() < 0.4:
        image = image.rotate(90 * int(rng.integers(1, 4)))
    gammas = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.07, (3, 1)))
    black = abs(rng.normal(0, 0.04))
    white = 1 + rng.normal(0, 0.08) + rng.normal(0, 0.04, (3, 1))
    image = image.point(to_uint8(black + (white - black) * np.linspace(0, 1, 256) ** gammas).ravel().tolist())
    if rng.random() < 0.15:
        image = Image.merge("RGB", [image.getchannel(int(channel)) for channel in rng.permutation(3)])
    return image.convert("L").convert("RGB") if rng.random() < 0.04 else image
