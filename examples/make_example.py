"""Paints and damages the two examples: python examples/make_example.py

The subjects are scikit-image's CC0 photographs of a coffee cup (Rachel Michetti) and a cat (Stefan van der Walt).
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import binary_dilation, gaussian_filter
from scipy.spatial import KDTree
from skimage import data
from skimage.feature import canny
from skimage.segmentation import find_boundaries

HERE = Path(__file__).parent
WIDTH = 512
HEIGHT = 384
OVERSAMPLING = 3
BRUSH_RADII = (9, 5, 2.5, 1.3)
GROUND = (226, 215, 192)


def compute_stroke_directions(photo: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Angles along the image's edges, wandering where it has none."""
    grey = gaussian_filter(photo.mean(axis=2), radius / 2)
    down, across = np.gradient(grey + 120 * gaussian_filter(rng.normal(size=grey.shape), 18))
    doubled = gaussian_filter((across + 1j * down) ** 2, 2 * radius)
    return np.angle(doubled) / 2 + np.pi / 2


def render_brushwork(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Broad strokes first, then finer ones wherever the canvas still differs from the photograph."""
    masked_image = Image.fromarray(photo).resize((WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING))
    draw = ImageDraw.Draw(masked_image)
    for radius in BRUSH_RADII:
        colours = gaussian_filter(photo.astype(float), radius / 3, axes=(0, 1))
        error = gaussian_filter(abs(np.array(masked_image.reduce(OVERSAMPLING)) - colours).mean(axis=2), radius)
        angles = compute_stroke_directions(photo, radius, rng)
        for y, x in rng.integers((HEIGHT, WIDTH), size=(int(WIDTH * HEIGHT / radius**2 / 2), 2)):
            if radius < 5 and error[y, x] < 7 + 6 / radius:
                continue
            along = np.exp(1j * (angles[y, x] + rng.normal(0, 0.12)))
            colour = colours[y, x] + rng.normal(0, 5) + rng.normal(0, 3, 3)
            for offset in np.arange(-radius, radius, 0.8):  # one bristle each
                reach = radius * rng.uniform(1.7, 2.4) * (1 - 0.4 * (offset / radius) ** 2)
                ends = OVERSAMPLING * (x + 1j * y + along * (1j * offset + np.array([-reach, reach])))
                shade = (colour * rng.normal(1, 0.035)).clip(0, 255).astype(int)
                draw.line([(end.real, end.imag) for end in ends], tuple(shade), OVERSAMPLING + 1)
    return np.array(masked_image.reduce(OVERSAMPLING))


def sample_noise(rng: np.random.Generator, width: float, scale: int = 1) -> np.ndarray:
    field = gaussian_filter(rng.normal(size=(HEIGHT * scale, WIDTH * scale)), width * scale)
    return field / field.std()


def expose_ground(painting: np.ndarray, hole_mask: np.ndarray, rng: np.random.Generator) -> Image.Image:
    painting = painting.astype(np.uint8)
    painting[hole_mask] = GROUND + rng.normal(0, 4, (hole_mask.sum(), 1))
    return Image.fromarray(painting)


def add_craquelure(painting: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    positions = np.mgrid[: HEIGHT * OVERSAMPLING, : WIDTH * OVERSAMPLING] / OVERSAMPLING
    bent = np.dstack(
        [
            axis + 2 * sample_noise(rng, 9, OVERSAMPLING) + sample_noise(rng, 1.5, OVERSAMPLING) / 2
            for axis in positions
        ]
    )
    islands = KDTree(rng.uniform(0, (HEIGHT, WIDTH), (260, 2))).query(bent)[1]
    cracks = gaussian_filter(find_boundaries(islands).astype(float), 1)[1::OVERSAMPLING, 1::OVERSAMPLING]
    return painting * (1 - 0.8 * np.minimum(1.6 * cracks, 1)[..., None])


def sample_damage_mask(rng: np.random.Generator) -> np.ndarray:
    mask = Image.fromarray(sample_noise(rng, 13) + 0.3 * sample_noise(rng, 2.5) > 1.85)
    for _ in range(3):
        headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.2, 45).cumsum()
        path = rng.uniform(100, 400) + 1j * rng.uniform(80, 300) + (6 * np.exp(1j * headings)).cumsum()
        ImageDraw.Draw(mask).line([(point.real, point.imag) for point in path], 1, 4, joint="curve")
    return np.array(mask)


def simulate_old_photograph(painting: np.ndarray) -> Image.Image:
    """Small, soft, grainy, toned, and askew on its mount."""
    grey = Image.fromarray(gaussian_filter(painting @ [0.2, 0.45, 0.35], 0.9).astype(np.float32) * 0.75 + 25)
    mounted = ImageOps.expand(grey, 44, 215).rotate(2, Image.Resampling.BICUBIC, fillcolor=215).resize((420, 330))
    tones = np.array(mounted) + np.random.default_rng(0).normal(0, 2.5, (330, 420))
    return Image.fromarray((tones[..., None] * [1, 0.94, 0.82]).astype(np.uint8))


def trace_contours(painting: np.ndarray, hole_mask: np.ndarray) -> Image.Image:
    """The boldest edges that cross the losses, in black on a clear layer."""
    edges = canny(painting[..., 1] / 255, 3, 0.08, 0.16) & binary_dilation(hole_mask, iterations=10)
    return Image.fromarray(binary_dilation(edges, np.ones((2, 2)))[..., None] * np.uint8([0, 0, 0, 255]))


def main() -> None:
    rng = np.random.default_rng(3)
    painting = render_brushwork(data.coffee()[8 : 8 + HEIGHT, 44 : 44 + WIDTH], rng)
    hole_mask = sample_damage_mask(rng)
    simulate_old_photograph(painting).save(HERE / "guide.png", optimize=True)
    trace_contours(painting, hole_mask).save(HERE / "sketch.png", optimize=True)
    expose_ground(painting, hole_mask, rng).save(HERE / "damaged.png", optimize=True)
    Image.fromarray(hole_mask).save(HERE / "mask.png", optimize=True)

    cat = render_brushwork(np.array(ImageOps.fit(Image.fromarray(data.chelsea()), (WIDTH, HEIGHT))), rng)
    flakes = sample_noise(rng, 10) + 0.25 * sample_noise(rng, 2) > 1.9
    expose_ground(add_craquelure(cat, rng), flakes, rng).save(HERE / "cracked.png", optimize=True)


if __name__ == "__main__":
    main()
