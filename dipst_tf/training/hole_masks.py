"""Random square boolean masks, True at the holes. Lengths are given for 256 px, and scale with the size.

They are not drawn in Pillow's one-bit mode: its True is the byte 255, which compiled JAX code misreads.
"""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

_REFERENCE_SIZE = 256  # pixels


def _draw_stroke(draw: ImageDraw.ImageDraw, points: np.ndarray, width: float) -> None:
    """Draw a polyline with round joints through `points` (N, 2)."""
    draw.line(points.ravel().tolist(), 1, max(1, round(width)))
    for point in points.tolist():
        draw.circle(point, (width - 1) / 2 if width > 1 else 0, 1)


def _compute_offsets(angles: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Convert polar `angles` and `lengths` (N,) to (x, y) offsets (N, 2)."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) * lengths[:, None]


def sample_free_form_mask(size: int, rng: np.random.Generator) -> np.ndarray:
    """Yu et al.'s zigzag brush strokes, and one rectangular hole of up to half the side."""
    mask, scale = Image.new("L", (size, size)), size / _REFERENCE_SIZE
    draw, mean_length = ImageDraw.Draw(mask), size * math.sqrt(2) / 8
    for _ in range(rng.integers(1, 4)):
        vertices = int(rng.integers(4, 13))
        angles = 2 * math.pi / 5 + rng.uniform(-1, 1, vertices - 1) * 2 * math.pi / 15
        angles[::2] *= -1
        points = [rng.uniform(0, size, 2)]
        for step in _compute_offsets(
            angles, rng.normal(mean_length, mean_length / 2, vertices - 1).clip(0, 2 * mean_length)
        ):
            points.append((points[-1] + step).clip(0, size))
        _draw_stroke(draw, np.array(points), rng.uniform(12, 40) * scale)
    hole_mask = np.rot90(np.array(mask), int(rng.integers(4))) > 0
    height, width = rng.integers(3 * size // 8, size // 2 + 1, 2)
    top = rng.integers(size - height + 1)
    left = rng.integers(size - width + 1)
    hole_mask[top : top + height, left : left + width] = True
    return hole_mask


def sample_flake_mask(size: int, rng: np.random.Generator) -> np.ndarray:
    """Ragged islands, from specks to half the image: the peaks of two octaves of smooth noise."""
    cells = math.exp(rng.uniform(math.log(2), math.log(32)))
    field = sum(
        weight * np.array(Image.fromarray(rng.standard_normal((n, n), np.float32)).resize((size, size)))
        for weight, n in ((1, round(cells) + 1), (0.25, round(4 * cells)))
    )
    return np.asarray(field) > np.quantile(field, 1 - rng.uniform(0.05, 0.55))


def sample_crack_mask(size: int, rng: np.random.Generator) -> np.ndarray:
    """Thin, wandering lines."""
    mask, scale = Image.new("L", (size, size)), size / _REFERENCE_SIZE
    draw, max_width = ImageDraw.Draw(mask), rng.uniform(2, 12)
    for _ in range(rng.integers(4, 24)):
        angles = rng.uniform(0, 2 * math.pi) + rng.normal(0, 0.4, rng.integers(4, 16)).cumsum()
        steps = _compute_offsets(angles, rng.uniform(4, 24, len(angles)) * scale)
        _draw_stroke(draw, rng.uniform(0, size, 2) + steps.cumsum(axis=0), rng.uniform(1, max_width) * scale)
    return np.array(mask) > 0


def sample_mixed_mask(size: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's masks half of the time, and otherwise losses such as old paint has."""
    return (sample_free_form_mask, sample_flake_mask, sample_crack_mask)[rng.choice(3, p=[0.5, 0.35, 0.15])](
        size, rng
    )


MASK_SAMPLERS: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "free_form": sample_free_form_mask,
    "mixed": sample_mixed_mask,
}
