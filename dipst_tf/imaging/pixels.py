"""Converts between stored integers and floats on [0, 1]."""

from collections.abc import Iterator

import numpy as np

_STRIP_HEIGHT = 256  # pixels


def get_full_scale(pixels: np.ndarray) -> int:
    """Return the value of white for the dtype of `pixels`: its maximum if unsigned, and otherwise 1."""
    return np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1


def to_uint8(rgb: np.ndarray) -> np.ndarray:
    """Clip floats of any shape to [0, 1] and round them to uint8."""
    return quantize_values(rgb, np.uint8)


def compute_gradient_magnitude(rgb: np.ndarray) -> np.ndarray:
    """Return the gradient magnitude (H, W) of the channel mean of `rgb` (H, W, 3)."""
    return np.hypot(*np.gradient(rgb.mean(axis=2)))


def expand_bit_depth(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Rescale integers of up to 16 `bits` to the full range of uint8 or uint16, so that they display the same."""
    if bits in (8, 16):
        return pixels
    dtype = np.dtype(np.uint8 if bits < 8 else np.uint16)
    return np.linspace(0, 256**dtype.itemsize - 1, 2**bits).round().astype(dtype)[pixels.astype(dtype, copy=False)]


def quantize_values(rgb: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Clip floats of any shape to [0, 1] and round them to the full range of `dtype`."""
    return np.rint(rgb.clip(0, 1) * np.iinfo(dtype).max).astype(dtype)


def gather_pixels(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `pixels[mask]` (N, C) for `pixels` (H, W, C), without NumPy's 16 bytes of indices for each pixel."""
    values = np.empty((np.count_nonzero(mask), pixels.shape[2]), pixels.dtype)
    for rows, part in _split_rows(mask):
        values[part] = pixels[rows][mask[rows]]
    return values


def scatter_pixels(pixels: np.ndarray, mask: np.ndarray, values: np.ndarray) -> None:
    """Assign `values` (N, C) to `pixels[mask]`, with as little memory as `gather_pixels`."""
    for rows, part in _split_rows(mask):
        pixels[rows][mask[rows]] = values[part]


def _split_rows(mask: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Yield each strip of `mask` (H, W), and the range that its True pixels take among all of them."""
    offset = 0
    for top in range(0, len(mask), _STRIP_HEIGHT):
        rows = slice(top, top + _STRIP_HEIGHT)
        count = int(np.count_nonzero(mask[rows]))
        yield rows, slice(offset, offset + count)
        offset += count
