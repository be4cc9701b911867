"""Estimates the contrast that a hole should have, so that it gets no rougher texture and no copied form."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_dilation

from dipst_tf.imaging.filters import average_channels, blur, compute_local_contrast, dilate_square
from dipst_tf.methods.synthesis.kriging import RGB_TO_OPPONENT

_GRID_STEP = 4  # pixels
_WINDOW_RADIUS = 12  # grid steps
_CONTRAST_FLOOR = 0.002  # half a grey level
# For lightness and the two opponent channels; a scaled distance of 1 has a weight of 1/4.
_COLOUR_SCALES = np.array([25, 50, 50], np.float32)
_LOG_CONTRAST_TOLERANCE = 0.2
_ATTENUATION_EXPONENT = 2.5
_MIN_GAIN = 0.15
_PRIOR_WEIGHT = 1e-3
_PRIOR_QUANTILE = 0.25
_FORM_SIGMAS = 0.7, 2.5, 1.5  # pixels at half resolution: a form's finest and coarsest scale, and its window
_FORM_CONTRAST_FLOOR = 0.01  # on [0, 1]; fainter forms are not recognised
_FORM_TOLERANCE = 0.5
_BATCH_SIZE = 1024  # windows


class ContrastModel:
    """Holds the log contrasts (H, W, 2) of float `painting` (H, W, 3): of its grain, and of its forms.

    In a mean of logarithms, edges count little.
    """

    def __init__(self, painting: np.ndarray, invalid_mask: np.ndarray) -> None:
        self._invalid_mask = invalid_mask
        grain = np.log(compute_local_contrast(average_channels(painting), 1, 1) + _CONTRAST_FLOOR)
        forms = compute_form_contrast(painting)
        self._log_contrast = np.dstack([grain, forms])
        self.measured = np.dstack([blur(grain, 2.5), forms])

    def predict_log_contrast(self, base_image: np.ndarray, target_mask: np.ndarray) -> np.ndarray:
        """Return the log contrasts (H, W, 2) of nearby intact paint with the colour of `base_image` (H, W, 3).

        They are computed where `target_mask` (H, W) is True.
        """
        grid = np.s_[::_GRID_STEP, ::_GRID_STEP]
        colours = blur(base_image[::2, ::2], 0.75)[::2, ::2] @ RGB_TO_OPPONENT.T * _COLOUR_SCALES
        valid_mask = ~dilate_square(self._invalid_mask, 2)[grid]
        layers = np.pad(
            np.dstack([colours, self._log_contrast[grid], valid_mask]),
            [(_WINDOW_RADIUS, _WINDOW_RADIUS)] * 2 + [(0, 0)],
        )
        windows = sliding_window_view(np.moveaxis(layers, -1, 0).copy(), (2 * _WINDOW_RADIUS + 1,) * 2, (1, 2))
        squares = np.square(np.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1, dtype=np.float32))
        spatial_weights = (1 + (squares[:, None] + squares) / 4) ** -1.5

        expected = self.measured[grid].copy()
        # Where no paint of a like colour is near, a hole is to be as plain as the plainer paint.
        prior = np.quantile(self._log_contrast[grid][valid_mask | ~valid_mask.any()], _PRIOR_QUANTILE, axis=0)
        coordinates = np.argwhere(binary_dilation(target_mask[grid]))
        for batch in np.array_split(coordinates, 1 + len(coordinates) // _BATCH_SIZE):
            *near_colours, grain, forms, visible = windows[:, *batch.T]
            own_colours = colours[*batch.T].T[..., None, None]
            colour_distance = sum(
                np.square(neighbour - centre) for neighbour, centre in zip(near_colours, own_colours, strict=True)
            )
            weights = visible * spatial_weights / np.square(1 + colour_distance)
            total_weights = weights.sum(axis=(1, 2)) + _PRIOR_WEIGHT
            for channel, log_contrast in enumerate((grain, forms)):
                sums = np.einsum("nyx,nyx->n", weights, log_contrast) + _PRIOR_WEIGHT * prior[channel]
                expected[*batch.T, channel] = sums / total_weights
        expected = expected.repeat(_GRID_STEP, 0).repeat(_GRID_STEP, 1)[: len(target_mask), : target_mask.shape[1]]
        return blur(expected, _GRID_STEP / 2)


def compute_form_contrast(image: np.ndarray) -> np.ndarray:
    """Return the log contrast (H, W, 1) of float `image` (H, W, 3) at the scale of an eye or a letter."""
    fine_sigma, coarse_sigma, window_sigma = _FORM_SIGMAS
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    contrast = compute_local_contrast(blur(half, fine_sigma), coarse_sigma, window_sigma)
    return cv2.resize(np.log(contrast + _FORM_CONTRAST_FLOOR), image.shape[1::-1])[..., None]


def compute_attenuation(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the gain (..., 1), at most 1, that brings the log contrasts `actual` (..., 2) down to `expected`."""
    grain_excess = actual[..., :1] - expected[..., :1] - _LOG_CONTRAST_TOLERANCE
    form_excess = actual[..., 1:] - expected[..., 1:] - _FORM_TOLERANCE
    grain_gain = np.clip(np.exp(-_ATTENUATION_EXPONENT * grain_excess), _MIN_GAIN, 1)
    return np.minimum(grain_gain, np.exp(-_ATTENUATION_EXPONENT * form_excess))
