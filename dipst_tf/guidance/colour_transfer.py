"""Transfers the structure of a registered guide into the painting's own colours."""

import cv2
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from dipst_tf.guidance.sketches import Sketch
from dipst_tf.imaging.filters import (
    apply_ramp,
    average_channels,
    blur,
    blur_masked,
    compute_distance_to,
    dilate_square,
    inpaint_harmonic,
)
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.regions import find_regions

_BAND_SIGMAS = 0, 0.8, 1.6, 3.2, 6.4  # pixels; the frequency bands lie between these blurs
_NEAR_SIGMA = 14  # pixels
_WIDE_SIGMA = 50  # pixels
_WIDE_WEIGHT = 0.15
_LOW_FREQUENCY_SIGMA = 30  # pixels
_NOISE_SIGMA = 2.5  # pixels
_NOISE_GAIN = 3.0
_MIN_SHARED_PIXEL_COUNT = 100
_RIDGE_FACTOR = 0.003
_BORDER_FADE_WIDTH = 8  # pixels
_SHARPENING_KERNEL_SIZE = 7  # pixels
_CONFIDENCE_RANGE = 0.05, 0.2  # fractions of explained variance, over which the confidence rises from 0 to 1
_NEIGHBOUR_COUNT = 24
_SPATIAL_SCALE = 120.0  # pixels that count as one unit of descriptor distance
_MAX_SOURCE_COUNT = 20_000
_MIN_THREADED_COUNT = 2000  # sources; for fewer, starting the threads takes longer than the search
_PREDICTION_RADIUS = 12  # pixels around the unknown ones; the prediction further away has no effect on them
_MATTING_MARGIN = 8  # pixels
_MATTING_WINDOW_SIZE = 5  # pixels
_MATTING_EPSILON = 0.005
_MATTING_DAMPING = 3e-4
_SOLVER_STEP_COUNT = 40


def _compute_local_sum(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a weighted sum of `values` (H, W, C) over `mask` (H, W).

    Distant pixels count only where near ones are 0.
    """
    values = values * mask[..., None]
    wide_sum = blur(values, _WIDE_SIGMA) + _WIDE_WEIGHT * values.mean(axis=0).mean(axis=0)
    return blur(values, _NEAR_SIGMA) + _WIDE_WEIGHT * wide_sum


def transfer_guide_colours(
    painting: np.ndarray,
    invalid_mask: np.ndarray,
    guide: np.ndarray,
    guide_valid_mask: np.ndarray,
    sketch: Sketch | None = None,
) -> GuidanceMap | None:
    """Predict the holes by regressing the painting on the guide, one frequency band at a time.

    Args:
        painting: Float RGB (H, W, 3) on [0, 1].
        invalid_mask: Boolean (H, W), True where the painting may not be read.
        guide: The registered guide, float (H, W, 1 or 3).
        guide_valid_mask: Boolean (H, W), True where the guide shows the work.
        sketch: Its colour strokes override the predicted colours.

    Returns:
        None if the guide shows no hole, or too little intact paint.
    """
    shared_mask = ~invalid_mask & guide_valid_mask
    if np.count_nonzero(shared_mask) < _MIN_SHARED_PIXEL_COUNT or not (invalid_mask & guide_valid_mask).any():
        return None
    guide = inpaint_harmonic(guide, ~guide_valid_mask) / (guide[shared_mask].std() + np.float32(1e-3))
    guide_levels = [blur(guide, sigma) for sigma in _BAND_SIGMAS]
    shared_guide_levels, painting_levels = (
        [blur_masked(image, mask, sigma) for sigma in _BAND_SIGMAS]
        for image, mask in ((guide, shared_mask), (painting, shared_mask))
    )

    # The residual of each band's regression determines the confidence.
    structure, total, explained = np.zeros_like(painting), [], []
    for band in range(len(_BAND_SIGMAS) - 1):
        signal_fraction = _estimate_signal_fraction(guide_levels[band] - guide_levels[band + 1], guide_valid_mask)
        guide_band = signal_fraction * (shared_guide_levels[band] - shared_guide_levels[band + 1])
        painting_band = painting_levels[band] - painting_levels[band + 1]
        slopes = _fit_local_slopes(guide_band, painting_band, shared_mask)
        structure += _apply_slopes(signal_fraction * (guide_levels[band] - guide_levels[band + 1]), slopes)
        residual = painting_band - _apply_slopes(guide_band, slopes)
        powers = np.dstack([3 * average_channels(np.square(item)) for item in (painting_band, residual)])
        sums = _compute_local_sum(powers, shared_mask) + np.float32(1e-9)
        total.append(sums[..., :1])
        explained.append(np.maximum(sums[..., :1] - sums[..., 1:], 0))

    def compute_explained_fraction(*bands: int) -> np.ndarray:
        return np.sum([explained[band] for band in bands], axis=0) / np.sum(
            [total[band] for band in bands], axis=0
        )

    structure += _compute_sharpening(structure, painting_levels[0] - painting_levels[-1], shared_mask)
    broad_guide, broad_paint = (
        (item[-1] - blur_masked(item[-1], shared_mask, _LOW_FREQUENCY_SIGMA))[shared_mask]
        for item in (shared_guide_levels, painting_levels)
    )
    structure += guide_levels[-1] @ _solve_ridge_regression(broad_guide.T @ np.hstack([broad_guide, broad_paint]))
    base = structure + _predict_by_nearest_neighbours(painting - structure, shared_mask, guide_levels)
    known_mask, correction = ~invalid_mask, painting - base
    if sketch and (sketch_mask := sketch.colour_mask & invalid_mask).any():
        correction[sketch_mask], known_mask = (
            (sketch.colours - blur_masked(base, sketch_mask, _BAND_SIGMAS[-1]))[sketch_mask],
            known_mask | sketch_mask,
        )
    confidence = apply_ramp(
        np.maximum(compute_explained_fraction(1, 2, 3), compute_explained_fraction(3)), *_CONFIDENCE_RANGE
    ) * apply_ramp(compute_distance_to(~guide_valid_mask)[..., None], 0, _BORDER_FADE_WIDTH)
    detail_deficit = np.dstack(
        [
            np.sqrt(1 - compute_explained_fraction(0, 1)),
            1 - compute_explained_fraction(1, 2),
            np.square(1 - compute_explained_fraction(3)),
        ]
    )
    # Where the guide shows nothing, `base` is arbitrary, so no correction may come from there.
    anchor_mask = known_mask & guide_valid_mask
    for box in find_regions(~anchor_mask, _MATTING_MARGIN):
        correction[box.slices] = _solve_matting_laplacian(
            correction[box.slices], anchor_mask[box.slices], guide_levels[1][box.slices]
        )
    return GuidanceMap(base + correction, confidence, detail_deficit)


def _estimate_signal_fraction(band: np.ndarray, guide_valid_mask: np.ndarray) -> np.ndarray:
    """Return the Wiener gain (H, W, 1) of `band` (H, W, C), taking its lowest-power parts as pure noise."""
    power = blur(average_channels(np.square(band)), _NOISE_SIGMA)
    return power / (power + _NOISE_GAIN * np.quantile(power[guide_valid_mask][::7], 0.1) + np.float32(1e-9))


def _fit_local_slopes(guide_band: np.ndarray, painting_band: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Regress `painting_band` (H, W, 3) locally on `guide_band` (H, W, C) over `mask`.

    Return slopes (H, W, C, 3).
    """
    height, width, channels = guide_band.shape
    sums = _compute_local_sum(
        (guide_band[..., None] * np.dstack([guide_band, painting_band])[..., None, :]).reshape(height, width, -1),
        mask,
    )[::4, ::4]
    slopes = _solve_ridge_regression(sums.reshape(*sums.shape[:2], channels, -1))
    return cv2.resize(slopes.reshape(*slopes.shape[:2], -1), (width, height)).reshape(height, width, channels, 3)


def _apply_slopes(detail: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Multiply each pixel of `detail` (H, W, C) by its matrix in `slopes` (H, W, C, 3)."""
    return np.add.reduce(
        [detail[..., channel, None] * slopes[:, :, channel] for channel in range(detail.shape[-1])]
    )


def _compute_sharpening(structure: np.ndarray, detail: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
    """Return the correction (H, W, 1) by the linear filter that best maps `structure` to `detail` in `known_mask`.

    Both are (H, W, 3). This undoes some of a guide's blur.
    """
    lightness = average_channels(structure)[..., 0]
    radius = _SHARPENING_KERNEL_SIZE // 2
    coordinates = np.argwhere(compute_distance_to(~known_mask) > radius)
    coordinates = coordinates[:: len(coordinates) // _MAX_SOURCE_COUNT + 1]
    if len(coordinates) < _MIN_SHARED_PIXEL_COUNT * _SHARPENING_KERNEL_SIZE:
        return np.zeros_like(structure)
    patches = sliding_window_view(
        np.pad(lightness, radius, "reflect"), (_SHARPENING_KERNEL_SIZE, _SHARPENING_KERNEL_SIZE)
    )[*coordinates.T].reshape(len(coordinates), -1)
    residual = (detail - structure)[*coordinates.T].mean(axis=-1)
    normal_matrix = patches.T @ patches + 1e-6 * len(coordinates) * np.eye(_SHARPENING_KERNEL_SIZE**2)
    kernel = np.linalg.solve(normal_matrix, patches.T @ residual)
    return cv2.filter2D(lightness, -1, kernel.reshape(_SHARPENING_KERNEL_SIZE, _SHARPENING_KERNEL_SIZE))[..., None]


def _solve_ridge_regression(sums: np.ndarray) -> np.ndarray:
    """Solve for the weights (..., I, O) from `sums` (..., I, I + O), the inputs' products with the inputs and
    outputs.
    """
    input_count = sums.shape[-2]
    ridge_weight = _RIDGE_FACTOR * np.trace(sums, axis1=-2, axis2=-1)[..., None, None] + 1e-7
    ridge = ridge_weight * np.eye(input_count, dtype=np.float32)
    normal_matrix = sums[..., :input_count] + ridge
    products = sums[..., input_count:]
    return products / normal_matrix if input_count == 1 else np.linalg.solve(normal_matrix, products)


def _predict_by_nearest_neighbours(
    colours: np.ndarray, known_mask: np.ndarray, levels: list[np.ndarray]
) -> np.ndarray:
    """Give each pixel the mean of `colours` (H, W, 3) at the nearby known pixels whose guide `levels` are most
    similar.
    """
    step = max(2, round((known_mask.size / _MAX_SOURCE_COUNT / 4) ** 0.5))
    grid = np.s_[::step, ::step]
    coordinates = np.moveaxis(np.indices(known_mask.shape, np.float32), 0, -1)
    gradient_energy = blur(abs(levels[1] - levels[3]).mean(axis=-1, keepdims=True), 4)
    descriptors = np.dstack([1.5 * levels[2], levels[4], 3 * gradient_energy, coordinates / _SPATIAL_SCALE])[grid]
    sources = known_mask[grid] & (np.indices(descriptors.shape[:2]).sum(axis=0) % 2 == 0)
    if not (count := int(np.count_nonzero(sources))):
        return np.broadcast_to(colours[known_mask].mean(axis=0), colours.shape)
    is_queried = dilate_square(~known_mask, _PREDICTION_RADIUS)[grid]
    nearest = scipy.spatial.KDTree(descriptors[sources]).query(
        descriptors[is_queried],
        range(1, min(_NEIGHBOUR_COUNT, count) + 1),
        eps=1,
        workers=-1 if count > _MIN_THREADED_COUNT else 1,
    )[1]
    predicted = colours[grid].copy()
    predicted[is_queried] = colours[grid][sources][nearest].mean(axis=1)
    return cv2.warpAffine(predicted, step * np.eye(2, 3), known_mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _solve_matting_laplacian(values: np.ndarray, known_mask: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Propagate `values` (H, W, 3) from `known_mask`, with edges where `guide` has them (Levin et al. 2008)."""

    def compute_window_mean(layer: np.ndarray) -> np.ndarray:
        return cv2.blur(layer, (_MATTING_WINDOW_SIZE, _MATTING_WINDOW_SIZE))

    intensity, free = (
        layer.astype(np.float32).repeat(3, axis=-1)
        for layer in (guide.mean(axis=-1, keepdims=True), ~known_mask[..., None])
    )
    intensity_mean = compute_window_mean(intensity)
    variance = np.maximum(compute_window_mean(intensity * intensity) - intensity_mean**2, 0)
    scale = 1 / (variance + np.float32(_MATTING_EPSILON))

    def apply_laplacian(field: np.ndarray) -> np.ndarray:
        level = compute_window_mean(field)
        slope = (compute_window_mean(intensity * field) - intensity_mean * level) * scale
        intercept = level - slope * intensity_mean
        return free * (
            (1 + _MATTING_DAMPING) * field
            - compute_window_mean(slope) * intensity
            - compute_window_mean(intercept)
        )

    initial_guess = 0.5 * inpaint_harmonic(values * known_mask[..., None], ~known_mask)
    field = np.where(known_mask[..., None], values, initial_guess).astype(np.float32)
    laplacian = scipy.sparse.linalg.LinearOperator(
        (field.size, field.size), lambda flat: apply_laplacian(flat.reshape(field.shape)).ravel(), dtype=np.float32
    )
    correction, _ = scipy.sparse.linalg.cg(laplacian, -apply_laplacian(field).ravel(), maxiter=_SOLVER_STEP_COUNT)
    return field + correction.reshape(field.shape)
