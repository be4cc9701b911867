"""Blurs, distance transforms and harmonic inpainting, for float images of shape (H, W, C)."""

import cv2
import numpy as np

_MIN_DOWNSAMPLED_SIGMA = 8  # pixels; a wider blur is computed at a reduced size
_RELAXATION_COUNT = 6  # at each scale


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian blur of float `image` (H, W, C).

    The cost does not grow with `sigma`, which is in pixels.
    """
    if not sigma:
        return image
    if image.ndim == 3 and image.shape[-1] > 4:  # OpenCV resizes at most four channels
        return np.dstack(
            [blur(image[..., channel : channel + 4], sigma) for channel in range(0, image.shape[-1], 4)]
        )
    if sigma < _MIN_DOWNSAMPLED_SIGMA:
        return cv2.GaussianBlur(image, (2 * round(3 * sigma) + 1,) * 2, sigma).reshape(image.shape)
    reduced_size = [max(1, round(size * 3 / sigma)) for size in image.shape[1::-1]]
    downsampled = cv2.GaussianBlur(cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA), (0, 0), 3)
    return cv2.resize(downsampled, image.shape[1::-1]).reshape(image.shape)


def blur_masked(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Blur float `image` (H, W, C) using only the True pixels of `mask` (H, W), by normalised convolution."""
    weight = mask[..., None].astype(np.float32)
    return blur(image * weight, sigma) / (blur(weight, sigma) + np.float32(1e-6))


def average_channels(image: np.ndarray) -> np.ndarray:
    """Return the mean (H, W, 1) of `image` (H, W, C). A matrix product is many times as fast as `np.mean` here."""
    return image @ np.full((image.shape[-1], 1), 1 / image.shape[-1], np.float32)


def compute_local_contrast(image: np.ndarray, detail_sigma: float, window_sigma: float) -> np.ndarray:
    """Return the local RMS (H, W, 1) of what a blur of `detail_sigma` removes from float `image` (H, W, C)."""
    return np.sqrt(blur(average_channels(np.square(image - blur(image, detail_sigma))), window_sigma) + 1e-6)


def compute_distance_to(mask: np.ndarray) -> np.ndarray:
    """Return the float32 (H, W) Euclidean distance in pixels to the nearest True pixel of `mask`, at most 1e6."""
    distances = np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), 1e6)
    # Its last bit depends on the array's address, which would make a fill unrepeatable. The squares are integers.
    return np.sqrt(np.rint(np.square(distances, out=distances), out=distances), out=distances)


def dilate_square(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate boolean `mask` (H, W) by a square of side `2 * radius + 1`."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def apply_ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Map `values` linearly from [start, end] to [0, 1], and clip. `start` may exceed `end`."""
    return np.clip((values - start) / (end - start), 0, 1)


def inpaint_harmonic(image: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Approximate harmonic (Laplace) inpainting by coarse-to-fine relaxation.

    Args:
        image: Float array of shape (H, W, C).
        hole_mask: Boolean array of shape (H, W), True at the pixels to fill.

    Returns:
        An array of shape (H, W, C) that equals `image` outside the holes, or `image` itself if `hole_mask` is all
        True or all False.
    """
    if hole_mask.all() or not hole_mask.any():
        return image
    if image.shape[-1] > 4:
        return np.dstack([inpaint_harmonic(part, hole_mask) for part in (image[..., :4], image[..., 4:])])
    known_mask = (~hole_mask).view(np.uint8)
    image = np.ascontiguousarray(image)
    sums, fractions = (
        _halve_resolution(item) for item in (cv2.copyTo(image, known_mask), known_mask.astype(image.dtype))
    )
    filled = inpaint_harmonic(sums / np.maximum(fractions, 0.25), fractions[..., 0] == 0)
    filled = cv2.resize(filled, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    filled = cv2.copyTo(image, known_mask, filled[: len(known_mask), : known_mask.shape[1]].copy())
    for _ in range(_RELAXATION_COUNT):
        filled = cv2.copyTo(image, known_mask, cv2.GaussianBlur(filled, (3, 3), 2, borderType=cv2.BORDER_REFLECT))
    return filled.reshape(image.shape)


def _halve_resolution(image: np.ndarray) -> np.ndarray:
    """Average each 2 x 2 block of `image` (H, W) or (H, W, C), after padding with 0 to even sizes."""
    padded = cv2.copyMakeBorder(image, 0, len(image) % 2, 0, image.shape[1] % 2, cv2.BORDER_CONSTANT)
    return np.atleast_3d(cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
