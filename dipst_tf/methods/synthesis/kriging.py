"""Kriging: Gaussian prediction of a hole from the intact paint around it.

In each small window the image is modelled as a Gaussian field with the power spectrum of the initial estimates
there. The prediction is the most likely image under all windows at once. A window with an edge has its power
across that edge, so continuing the edge costs little and bending it costs much.
"""

import functools
from collections.abc import Mapping

import cv2
import numpy as np
from scipy import fft, sparse

# Lightness and two hues, which vary nearly independently. The matrix is orthogonal.
RGB_TO_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)
SIZE_MULTIPLE = 32  # pixels
_EPSILON = 1e-12  # constant paint would give 0 / 0
_SPECTRAL_SMOOTHING = 0.1  # the weight of each neighbouring frequency
_LIGHTNESS_WEIGHT = 0.5  # of the lightness spectrum in that of a colour channel
_BATCH_PIXEL_COUNT = 2**17  # pixels of windows, which then stay in the processor's cache

Spectra = list[np.ndarray]
"""The power spectra of each batch of windows."""


class Kriging:
    """Predicts one float32 channel (H, W). H and W are multiples of 32, and at least the largest window's size."""

    def __init__(self, unknown_mask: np.ndarray, windows: Mapping[int, np.ndarray], floor: float = 1e-5) -> None:
        """`windows` maps each window size to a mask of the pixels that such windows cover.

        `floor` is the minimum power.
        """
        self._unknown_mask = unknown_mask.astype(np.float32)
        self._floor = np.float32(floor)
        self._batches = [
            batch for size, target_mask in windows.items() for batch in _build_window_batches(target_mask, size)
        ]

    def estimate_spectra(self, *estimates: np.ndarray) -> Spectra:
        """Return the smoothed mean power spectra of the `estimates` (H, W)."""
        return [
            batch.smooth_power(
                np.mean([np.square(abs(batch.transform(estimate))) for estimate in estimates], axis=0)
            )
            + self._floor
            for batch in self._batches
        ]

    def predict(self, plane: np.ndarray, spectra: Spectra, step_count: int) -> np.ndarray:
        """Return `plane` (H, W) with its unknown pixels predicted.

        Their given values only initialise the solver.
        """
        terms = [(batch, 1 / power) for batch, power in zip(self._batches, spectra, strict=True)]
        diagonal = np.full_like(plane, 1e-9)
        for batch, precision in terms:
            batch.add_diagonal(precision, diagonal)
        scale = self._unknown_mask / np.sqrt(diagonal)

        def apply_precision(values: np.ndarray) -> np.ndarray:
            total = np.zeros_like(values)
            for batch, precision in terms:
                batch.add_adjoint(batch.transform(values) * precision, total)
            return total * self._unknown_mask

        # Preconditioned conjugate gradients, for a fixed number of steps and without convergence checks.
        plane = plane.copy()
        residual = -apply_precision(plane)
        direction = np.zeros_like(plane)
        residual_product = 1.0
        for _ in range(step_count):
            preconditioned = scale * _apply_preconditioner(scale * residual)
            previous = residual_product
            residual_product = float(np.vdot(residual, preconditioned))
            direction = preconditioned + residual_product / (previous + _EPSILON) * direction
            change = apply_precision(direction)
            step_size = residual_product / (float(np.vdot(direction, change)) + _EPSILON)
            plane += step_size * direction
            residual -= step_size * change
        return plane


def interpolate_spectra(old: Spectra, new: Spectra, fraction: float) -> Spectra:
    return [first + fraction * (second - first) for first, second in zip(old, new, strict=True)]


def mix_lightness_spectra(hue: Spectra, lightness: Spectra) -> Spectra:
    """Return a weighted geometric mean, since colour changes where lightness does."""
    return [own * (reference / own) ** _LIGHTNESS_WEIGHT for own, reference in zip(hue, lightness, strict=True)]


def split_opponent_planes(image: np.ndarray) -> list[np.ndarray]:
    """Convert float32 RGB (H, W, 3) to three opponent channels (H, W)."""
    return list(cv2.split(cv2.transform(image, RGB_TO_OPPONENT)))


def merge_opponent_planes(planes: list[np.ndarray]) -> np.ndarray:
    """Invert `split_opponent_planes`."""
    return cv2.transform(cv2.merge(planes), RGB_TO_OPPONENT.T.copy())


def _apply_preconditioner(plane: np.ndarray, levels: int = 3) -> np.ndarray:
    """Filter `plane` (H, W) with a gain that falls with frequency, as the power of paintings does."""
    if not levels:
        return plane
    return plane + 3.2 * cv2.pyrUp(_apply_preconditioner(cv2.pyrDown(plane), levels - 1))


def _build_window_batches(target_mask: np.ndarray, size: int) -> list["_WindowBatch"]:
    """Return the half-overlapping windows that touch a True pixel of `target_mask` (H, W)."""
    stride = size // 2
    blocks = (
        cv2.resize(
            target_mask.astype(np.float32), None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA
        )
        > 0
    )
    corners = np.argwhere(blocks[:-1, :-1] | blocks[1:, :-1] | blocks[:-1, 1:] | blocks[1:, 1:])
    count = _BATCH_PIXEL_COUNT // size**2
    return [
        _WindowBatch(corners[start : start + count], size, blocks.shape[1])
        for start in range(0, len(corners), count)
    ]


@functools.cache
def _build_transforms(size: int) -> tuple[np.ndarray, ...]:
    """The tapered Fourier transform as two matrices, which at these sides is quicker than an FFT.

    They are followed by their transposes, the weights of a mean, and what smooths a spectrum down and across.
    """
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    half = size // 2 + 1
    column_transform = (fft.fft(np.eye(size), norm="ortho") * taper).astype(np.complex64)
    row_transform = np.ascontiguousarray(column_transform[:half].T).view(np.float32)
    multiplicity = np.r_[1, [2] * (half - 2), 1].repeat(
        2
    )  # in a real transform these frequencies also represent their negatives
    neighbours = sum(np.roll(np.eye(size), shift, 0) for shift in (1, -1))
    smoothing = (1 - 2 * _SPECTRAL_SMOOTHING) * np.eye(size) + _SPECTRAL_SMOOTHING * neighbours
    folded = np.zeros((half, size))
    np.add.at(folded, np.minimum(np.arange(size), size - np.arange(size)), smoothing)
    real_matrices = (
        (row_transform * multiplicity).T,
        taper**2 / np.square(taper).sum(),
        smoothing,
        folded[:, :half],
    )
    return (
        column_transform,
        row_transform,
        column_transform.conj().T.copy(),
        *(np.ascontiguousarray(item, np.float32) for item in real_matrices),
    )


class _WindowBatch:
    """Windows stored as (rows, windows, columns), so that each transform is one matrix product."""

    def __init__(self, corners: np.ndarray, size: int, blocks_across: int) -> None:
        self._size, self._stride = size, size // 2
        (
            self._column_transform,
            self._row_transform,
            self._column_adjoint,
            self._row_adjoint,
            self._mean_weights,
            *self._smoothing,
        ) = _build_transforms(size)
        rows = corners[:, 0] * self._stride + np.arange(size)[:, None]
        self._segment_indices = ((rows * blocks_across + corners[:, 1])[..., None] + np.arange(2)).ravel()
        self._unique_segments, segment_ids = np.unique(self._segment_indices, return_inverse=True)
        self._scatter_matrix = sparse.csr_array(
            (np.ones(len(segment_ids), np.float32), (segment_ids, np.arange(len(segment_ids))))
        )

    def transform(self, plane: np.ndarray) -> np.ndarray:
        """Return the zero-mean spectra of the windows of `plane` (H, W), with shape (frequencies, windows,
        frequencies).
        """
        size = self._size
        windows = plane.reshape(-1, self._stride).take(self._segment_indices, 0).reshape(size, -1)
        windows -= ((self._mean_weights @ windows).reshape(-1, size) @ self._mean_weights).repeat(size)
        lines = (windows.reshape(-1, size) @ self._row_transform).view(np.complex64)
        return (self._column_transform @ lines.reshape(size, -1)).reshape(size, -1, lines.shape[1])

    def add_adjoint(self, spectra: np.ndarray, total: np.ndarray) -> None:
        """Add the adjoint of `transform`, applied to `spectra`, to `total` (H, W)."""
        size = self._size
        lines = (
            (self._column_adjoint @ spectra.reshape(size, -1)).view(np.float32).reshape(-1, len(self._row_adjoint))
        )
        windows = (lines @ self._row_adjoint).reshape(size, -1)
        windows -= np.outer(
            self._mean_weights, np.outer(windows.sum(axis=0).reshape(-1, size).sum(axis=1), self._mean_weights)
        )
        self._scatter_add(windows, total)

    def add_diagonal(self, precision: np.ndarray, total: np.ndarray) -> None:
        """Add the approximate diagonal of the operator with spectra `precision` to `total` (H, W)."""
        self._scatter_add(
            np.outer(self._mean_weights, np.outer(precision.mean(axis=0).mean(axis=1), self._mean_weights)), total
        )

    def smooth_power(self, power: np.ndarray) -> np.ndarray:
        """Blur `power`, shaped like the result of `transform`, along both frequency axes."""
        column_matrix, row_matrix = self._smoothing
        lines = (column_matrix @ power.reshape(self._size, -1)).reshape(-1, power.shape[-1])
        return (lines @ row_matrix).reshape(power.shape)

    def _scatter_add(self, windows: np.ndarray, total: np.ndarray) -> None:
        """Add the values of `windows` to their pixels in `total` (H, W)."""
        total.reshape(-1, self._stride)[self._unique_segments] += self._scatter_matrix @ windows.reshape(
            -1, self._stride
        )
