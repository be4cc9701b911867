"""Synthesises a texture from patches of intact paint."""

import numpy as np

from dipst_tf.imaging.regions import Box

DUPLICATE_RADIUS = 3  # grid steps within which two sources count as the same patch


class OverlapAddBuffer:
    """Blends overlapping square patches into images of `shape`, which is (..., H, W, 3)."""

    def __init__(self, shape: tuple[int, ...], size: int, overlap: int) -> None:
        ramp = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5, overlap)
        self._weight = np.outer(ramp, ramp).astype(np.float32)[..., None]
        self._sums = np.zeros(shape, np.float32)
        self._power = np.full((*shape[-3:-1], 1), 1e-9, np.float32)

    def add_patch(self, slices: tuple[slice, slice], patch: np.ndarray, gain: np.ndarray | float = 1) -> None:
        """Add `patch` (..., size, size, 3), times `gain`, at the row and column `slices`."""
        self._sums[..., *slices, :] += self._weight * gain * patch
        self._power[slices] += self._weight**2

    def normalize(self) -> np.ndarray:
        """Return the blend, scaled to preserve variance. Call it once."""
        self._sums /= np.sqrt(
            self._power
        )  # uncorrelated patches add in power, so a mean would reduce the contrast
        return self._sums


class ReusePenalty:
    """Multiplies a source's cost by `factor` at each use, so that no motif repeats."""

    def __init__(self, shape: tuple[int, ...], factor: float) -> None:
        self._factor, self._frame = factor, Box(0, 0, *shape)
        self.penalties = np.ones(shape, np.float32)

    def record_use(self, row: int, column: int) -> None:
        self.penalties[Box(row, column, row + 1, column + 1).expand(DUPLICATE_RADIUS, self._frame).slices] *= (
            self._factor
        )
