"""The hybrid's use of a trained generator: a flip ensemble (test-time augmentation)."""

from collections.abc import Iterable

import numpy as np

from dipst_tf.imaging.filters import apply_ramp, blur
from dipst_tf.methods.gan import InpaintFunction

_FLIP_AXES = (), (0, 1)  # two more would double the time, to gain very little
_ENSEMBLE_WEIGHT = 0.55  # the generator's and kriging's errors differ, so a blend has the lowest
_CORRECTION_SIGMA = 1  # pixels
_DETAIL_WEIGHT = 0.6
_DETAIL_SIGMA = 2  # pixels
_DETAIL_DISTANCE_RANGE = (3, 14)  # pixels from intact paint
_SAMPLE_DISTANCE_RANGE = 14, 6  # pixels from intact paint


class GeneratorEnsemble:
    """The generator's fills of float `rgb` (H, W, 3) and of its half turn, where `invalid_mask` (H, W) is True."""

    COARSE_STRENGTH, FINE_STRENGTH = 0.75, 0.88
    """These two scale the synthesised texture, which is added to the generator's own."""

    def __init__(self, generator: InpaintFunction, rgb: np.ndarray, invalid_mask: np.ndarray) -> None:
        self._fills = [
            np.flip(generator(np.flip(rgb, axes), np.flip(invalid_mask, axes)), axes) for axes in _FLIP_AXES
        ]
        self._mean = np.mean(self._fills, axis=0)

    def compute_correction(self, prediction: np.ndarray) -> np.ndarray:
        """Return the offset that moves float `prediction` (H, W, 3) towards the ensemble's mean."""
        return _ENSEMBLE_WEIGHT * blur(self._mean - prediction, _CORRECTION_SIGMA)

    def compute_detail(self, boundary_distance: np.ndarray) -> np.ndarray:
        """Return the mean's fine detail (H, W, 3), faded in with `boundary_distance` (H, W), as kriging loses its
        own.
        """
        return (
            _DETAIL_WEIGHT
            * apply_ramp(boundary_distance, *_DETAIL_DISTANCE_RANGE)[..., None]
            * (self._mean - blur(self._mean, _DETAIL_SIGMA))
        )

    def blend_samples(
        self, samples: Iterable[np.ndarray], boundary_distance: np.ndarray, weight: np.ndarray | float
    ) -> list[np.ndarray]:
        """Blend the generator's fills into `samples` (H, W, 3) near the boundary.

        `weight` falls from 1 where there is guidance.
        """
        blend = weight * apply_ramp(boundary_distance, *_SAMPLE_DISTANCE_RANGE)[..., None]
        return [sample + blend * (fill - sample) for fill, sample in zip(self._fills, samples, strict=False)]
