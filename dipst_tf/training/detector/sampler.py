"""The random sampler and the image operations of the damage simulator."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np
import scipy

_BANK_SIZE = 1024  # pixels
_SLOPES = 0.0, 0.5, 0.9, 1.3, 1.7


@functools.cache
def _generate_noise_bank(slope: float) -> np.ndarray:
    """Tileable noise whose amplitude falls with this power of the frequency, from waves of 64 pixels down."""
    white = np.random.default_rng(0).standard_normal((_BANK_SIZE, _BANK_SIZE))
    frequency = np.hypot(scipy.fft.fftfreq(_BANK_SIZE)[:, None], scipy.fft.rfftfreq(_BANK_SIZE))
    noise = scipy.fft.irfft2(scipy.fft.rfft2(white) * np.hypot(frequency, 1 / 64) ** -slope)
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


class RandomSampler:
    """Samples numbers, and square float images of `size` pixels."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng, self.size = rng, size

    def bernoulli(self, probability: float) -> bool:
        return self.rng.random() < probability

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def choice[Choice](self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self.rng.integers(len(choices)))]

    def sample_colour_offset(self, sigma: float) -> np.ndarray:
        return self.rng.normal(0, sigma, 3).astype(np.float32)

    def create_blank(self) -> np.ndarray:
        return np.zeros((self.size, self.size), np.float32)

    def sample_affine(
        self, shape: tuple[int, ...], zoom: float, *, stretch: float = 1, rotate: bool = True
    ) -> np.ndarray:
        """Return a random (2, 3) map into an image of `shape`, for `warp_image`.

        Without `rotate`, it is axis-aligned.
        """
        height, width = shape[:2]
        angle = self.uniform(0, 2 * math.pi) if rotate else int(self.rng.integers(4)) * math.pi / 2
        cos, sin = math.cos(angle), math.sin(angle)
        linear = np.diag([self.rng.choice([-1, 1]) / stretch, 1]) @ [[cos, -sin], [sin, cos]] / zoom
        radius = np.minimum(self.size / zoom, (width, height)) / 2
        centre = self.rng.uniform(radius, np.subtract((width, height), radius))
        return np.column_stack([linear, np.round(centre - linear.sum(axis=1) * self.size / 2)])

    def warp_image(
        self, image: np.ndarray, affine: np.ndarray, interpolation: int = cv2.INTER_LINEAR
    ) -> np.ndarray:
        """Resample `image` (H, W, ...) through `affine` to the sampler's size."""
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, affine, (self.size,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT)

    def sample_noise(self, slope: float, zoom: float = 1, stretch: float = 1) -> np.ndarray:
        """Return noise (size, size) of about unit variance.

        A `slope` of 0 is white, and 1.7 is mostly low frequencies.
        """
        bank = _generate_noise_bank(min(_SLOPES, key=lambda item: abs(item - slope)))
        return self.warp_image(bank, self.sample_affine(bank.shape, zoom, stretch=stretch))

    def sample_smooth_field(self, minimum: float) -> np.ndarray:
        """Varies slowly between `minimum` and 1."""
        return minimum + (1 - minimum) * np.clip(0.6 + 0.45 * self.sample_noise(1.7, self.log_uniform(1, 4)), 0, 1)

    def sample_path(
        self, start: np.ndarray, angle: float, step_count: int, length: float, drift: float, jitter: float
    ) -> np.ndarray:
        """Points of a line whose direction drifts by `drift` at each step, and jumps about that by `jitter`."""
        angles = angle + self.rng.normal(0, drift, step_count).cumsum() + self.rng.normal(0, jitter, step_count)
        strides = np.column_stack([np.cos(angles), np.sin(angles)]) * self.rng.uniform(0.5, 1.5, (step_count, 1))
        return start + length * np.vstack([[0, 0], strides.cumsum(axis=0)])


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the exact Gaussian blur of float `image` (H, W) or (H, W, C)."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def composite_colour(rgb: np.ndarray, colour: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Blend `colour` over float `rgb` (H, W, 3) with `opacity` (H, W)."""
    return rgb + opacity[..., None] * (colour - rgb)


def shade_relief(height: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    """Return the shading (H, W) of the surface `height` (H, W), lit from a random side."""
    angle = sampler.uniform(0, 2 * math.pi)
    x_gradient, y_gradient = (cv2.Sobel(height, -1, dx, 1 - dx, ksize=1) for dx in (1, 0))
    return math.cos(angle) * x_gradient + math.sin(angle) * y_gradient
