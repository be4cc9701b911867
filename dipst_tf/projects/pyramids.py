"""Images and layers at every halving of their size, so that any view of a huge scan is cut out at once."""

import functools
import threading
from pathlib import Path

import cv2
import numpy as np

from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.regions import Box

TILE_SIZE = 512  # pixels
_READ_LOCK = threading.Lock()  # a view asks for many tiles at once, and only the first should read the file


def count_levels(shape: tuple[int, ...]) -> int:
    """Return the number of pyramid levels for an image of `shape`, down to one tile."""
    return 1 + ((max(shape[:2]) - 1) // TILE_SIZE).bit_length()


def get_tile(levels: list[np.ndarray], level: int, row: int, column: int) -> np.ndarray:
    """Return one tile of `levels`, which are (H, W, ...) arrays from the largest to the smallest."""
    return levels[min(level, len(levels) - 1)][row * TILE_SIZE :, column * TILE_SIZE :][:TILE_SIZE, :TILE_SIZE]


def load_image_pyramid(path: Path) -> list[np.ndarray]:
    """Return an image's levels as uint8 sRGB (H, W, 3). They are cached, since a project's files never change."""
    with _READ_LOCK:
        return _build_image_pyramid(path, get_file_version(path))


def get_file_version(path: Path) -> tuple[int, int]:
    """Return a cache key that tells the file from a deleted one that had its path."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def compute_checksum(values: np.ndarray, top: int = 0, left: int = 0) -> int:
    """Return a linear checksum, modulo 2 ** 64, of uint8 `values` (H, W) whose corner is at `top`, `left`."""
    row_weights, column_weights = (
        np.random.PCG64(axis).advance(int(start)).random_raw(length)
        for axis, (start, length) in enumerate(zip((top, left), values.shape, strict=True))
    )
    return int(np.einsum("yx,x->y", values, column_weights) @ row_weights)


@functools.lru_cache(4)
def _build_image_pyramid(path: Path, _version: tuple[int, int]) -> list[np.ndarray]:
    image = render_for_display(read_image(path, "picture"))
    levels = [np.asarray(image)]
    while len(levels) < count_levels(levels[0].shape):
        image = image.reduce(2)
        levels.append(np.asarray(image))
    return levels


class Layer:
    """A uint8 value for each pixel of the scan. Smaller levels take the maximum, so that no thin line is lost."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.levels = [
            np.zeros([-(-size // 2**level) for size in shape], np.uint8) for level in range(count_levels(shape))
        ]
        self.values, self.frame = self.levels[0], Box(0, 0, *shape)
        self.counts = np.bincount([0], minlength=256) * self.frame.area
        """The number of pixels with each value."""
        self.checksum = 0
        """Equal values have equal checksums, whatever edits led to them."""

    @property
    def is_empty(self) -> bool:
        return not self.counts[1:].any()

    def apply_xor(self, box: Box, xor_values: np.ndarray) -> None:
        """Combine `box` with uint8 `xor_values` (H, W), and update the counts and the smaller levels."""
        part, changed = self.values[box.slices], xor_values > 0
        self.counts -= np.bincount(part[changed], minlength=256)
        previous_checksum = compute_checksum(part, box.top, box.left)
        part ^= xor_values
        self.checksum = (self.checksum + compute_checksum(part, box.top, box.left) - previous_checksum) % 2**64
        self.counts += np.bincount(part[changed], minlength=256)
        for larger, smaller in zip(self.levels, self.levels[1:], strict=False):
            box = Box(box.top // 2, box.left // 2, -(-box.bottom // 2), -(-box.right // 2))
            doubled = larger[Box(*(2 * edge for edge in box)).slices]
            smaller[box.slices] = cv2.dilate(doubled, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2]
