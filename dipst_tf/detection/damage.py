"""Detects the damage in a scan: automatically, from scribbles, or from seed marks."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.detection.automatic import compute_logit_bias, threshold_probabilities
from dipst_tf.detection.inference import TiledDetector, quantize_probability
from dipst_tf.detection.interactive import PixelClassifier
from dipst_tf.detection.rims import MAX_RIM_WIDTH, find_damaged_rim
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.morphology import dilate_disk, select_seeded_components
from dipst_tf.masks.labels import CRACKS, INTACT, LOSSES

DEFAULT_SENSITIVITY = 0.5
_LOW_DAMAGE_FRACTION = 0.005  # under this fraction of the scan, the notice asks for a check
_MAX_CRACK_WIDTH = 9  # pixels
_MAX_INTACT_PROBABILITY = 6  # of 255; such pixels never join a rim
_CORRECTION_RADIUS = 48  # pixels around a scribble on intact paint in which no detection is an example of damage
_MAX_CORRECTED_PROBABILITY = 150  # of 255
_STRONG_LOGIT = 1.5  # seeds grow without limit through pixels above it
_WEAK_GROWTH_RADIUS = 4  # pixels by which they grow through weaker ones

_Threshold = Callable[[float], np.ndarray]
"""Maps a sensitivity to a label map without rims."""

log = logging.getLogger(__name__)


class Scribbles(NamedTuple):
    """Boolean (H, W) masks, True under the user's examples."""

    damage_mask: np.ndarray
    intact_mask: np.ndarray


DamageLabeler = Callable[[float], np.ndarray]
"""Maps a sensitivity from 0 to 1 to a uint8 (H, W) label map."""


class Detector(Protocol):
    """One way to find damage. `build_detector` chooses it."""

    classifier: PixelClassifier
    """Holds the scan."""
    scribbles: Scribbles | None
    min_rim_label: int
    """The least label that gets a rim."""

    def predict(self, progress: ProgressCallback) -> tuple[_Threshold, np.ndarray | None]:
        """Do the slow work. Return the threshold, and any probabilities (2, H, W) that can rule out a rim."""


@dataclasses.dataclass
class _AutomaticDetector:
    classifier: PixelClassifier
    scribbles: Scribbles | None = None
    min_rim_label: int = LOSSES  # a rim around a detected crack would double the replaced area

    def predict(self, progress: ProgressCallback) -> tuple[_Threshold, np.ndarray | None]:
        probabilities = self.classifier.detector.predict_probabilities(progress)
        return functools.partial(threshold_probabilities, probabilities), probabilities


@dataclasses.dataclass
class _TaughtDetector:
    classifier: PixelClassifier
    learn: Callable[[ProgressCallback], _Threshold]
    scribbles: Scribbles | None
    min_rim_label: int = LOSSES

    def predict(self, progress: ProgressCallback) -> tuple[_Threshold, np.ndarray | None]:
        return self.learn(progress), None


def build_detector(
    classifier: PixelClassifier, scribbles: Scribbles | None = None, seed_mask: np.ndarray | None = None
) -> Detector:
    """Return the detector for what the user has given.

    Args:
        classifier: Holds the scan. It is fitted only if there are scribbles or seeds.
        scribbles: Examples of damage and of intact paint.
        seed_mask: Boolean (H, W), True at rough marks. Only damage that is connected to them is labelled.
    """
    if seed_mask is not None:
        learn = functools.partial(_extend_seeds, classifier, seed_mask, scribbles)
        return _TaughtDetector(classifier, learn, scribbles, min_rim_label=CRACKS)
    if not scribbles:
        return _AutomaticDetector(classifier)
    if scribbles.damage_mask.any():
        return _TaughtDetector(classifier, functools.partial(_learn_damage, classifier, scribbles), scribbles)
    learn = functools.partial(_learn_false_positives, classifier, scribbles.intact_mask)
    return _TaughtDetector(classifier, learn, scribbles)


def detect_damage(
    detector: Detector, *, excluded_mask: np.ndarray | None = None, progress: ProgressCallback = ignore_progress
) -> DamageLabeler:
    """Run `detector`, and return a function that thresholds its output and adds the rims.

    The boolean (H, W) `excluded_mask` is True at pixels that are never labelled.
    """
    apply_threshold, probabilities = detector.predict(progress)
    scribbles, min_rim_label = detector.scribbles, detector.min_rim_label

    def label_cores(sensitivity: float) -> np.ndarray:
        label_map = apply_threshold(sensitivity)
        if excluded_mask is not None:
            label_map[excluded_mask] = INTACT
        return label_map

    # Rims are slow to find, so every sensitivity takes those of the default that lie beside its own marks.
    default_labels = label_cores(DEFAULT_SENSITIVITY)
    rim_mask = _find_rims(
        default_labels, default_labels >= min_rim_label, detector.classifier.detector, excluded_mask, probabilities
    )

    def label_damage(sensitivity: float) -> np.ndarray:
        label_map = default_labels.copy() if sensitivity == DEFAULT_SENSITIVITY else label_cores(sensitivity)
        if rim_mask.any():
            nearest_labels = cv2.dilate(label_map, np.ones((2 * MAX_RIM_WIDTH + 1,) * 2, np.uint8))
            np.copyto(
                label_map,
                nearest_labels,
                where=rim_mask & (nearest_labels >= min_rim_label) & (label_map == INTACT),
            )
        if scribbles:
            label_map[scribbles.intact_mask] = INTACT
        return label_map

    return label_damage


def _learn_damage(classifier: PixelClassifier, scribbles: Scribbles, progress: ProgressCallback) -> _Threshold:
    damage_probability, crack_probability = classifier.fit_predict(*scribbles, progress)

    def apply_threshold(sensitivity: float) -> np.ndarray:
        damage_mask = damage_probability >= quantize_probability(np.array(-compute_logit_bias(sensitivity)))
        return _classify_damage(dilate_disk(damage_mask, 1) | scribbles.damage_mask, crack_probability)

    return apply_threshold


def _learn_false_positives(
    classifier: PixelClassifier, intact_mask: np.ndarray, progress: ProgressCallback
) -> _Threshold:
    """Scribbles on intact paint alone, True in the (H, W) `intact_mask`, subtract from the automatic detection."""
    probabilities = classifier.detector.predict_probabilities(scale_progress(progress, 0, 0.5))
    found_mask = threshold_probabilities(probabilities, DEFAULT_SENSITIVITY) > INTACT
    damage_mask = found_mask & ~dilate_disk(intact_mask, _CORRECTION_RADIUS)
    kept_mask = np.zeros_like(intact_mask)
    if damage_mask.any():
        damage_probability, _ = classifier.fit_predict(
            damage_mask, intact_mask, scale_progress(progress, 0.5, 0.5), unlabelled_weight=0
        )
        kept_mask = damage_probability > _MAX_CORRECTED_PROBABILITY
        # A removed area takes its outline with it, which resembles neither kind of example.
        solid_mask = ~dilate_disk(kept_mask | ~found_mask, 1)
        kept_mask &= ~dilate_disk(solid_mask, MAX_RIM_WIDTH + 1)
    return lambda sensitivity: threshold_probabilities(probabilities, sensitivity) * kept_mask


def _extend_seeds(
    classifier: PixelClassifier, seed_mask: np.ndarray, scribbles: Scribbles | None, progress: ProgressCallback
) -> _Threshold:
    """Hysteresis thresholding that starts from the True pixels of the (H, W) `seed_mask`."""
    if not seed_mask.any():
        return lambda _: np.zeros(seed_mask.shape, np.uint8)
    damage_mask, intact_mask = scribbles or (False, np.zeros_like(seed_mask))
    damage_probability, crack_probability = classifier.fit_predict(seed_mask | damage_mask, intact_mask, progress)

    def apply_threshold(sensitivity: float) -> np.ndarray:
        weak_mask, strong_mask = (
            damage_probability >= quantize_probability(np.array(logit - compute_logit_bias(sensitivity)))
            for logit in (0, _STRONG_LOGIT)
        )
        core_mask = select_seeded_components(seed_mask | strong_mask, seed_mask)
        candidate_mask = core_mask | (weak_mask & dilate_disk(core_mask, _WEAK_GROWTH_RADIUS))
        return _classify_damage(select_seeded_components(candidate_mask, seed_mask), crack_probability)

    return apply_threshold


def _classify_damage(damage_mask: np.ndarray, crack_probability: np.ndarray) -> np.ndarray:
    """Return the uint8 label map of `damage_mask` (H, W).

    A crack is thin, and has a `crack_probability` over 127.
    """
    wide_mask = cv2.morphologyEx(
        damage_mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((_MAX_CRACK_WIDTH,) * 2, np.uint8)
    )
    label_map = damage_mask * np.uint8(LOSSES)
    label_map[damage_mask & (wide_mask == 0) & (crack_probability > 127)] = CRACKS
    return label_map


def _find_rims(
    label_map: np.ndarray,
    hole_mask: np.ndarray,
    detector: TiledDetector,
    excluded_mask: np.ndarray | None,
    probabilities: np.ndarray | None = None,
) -> np.ndarray:
    """Return the (H, W) mask of the damaged rims of `hole_mask`, except where `probabilities` rule damage out."""
    invalid_mask = label_map > INTACT if excluded_mask is None else (label_map > INTACT) | excluded_mask
    rim_mask = find_damaged_rim(MaskedImage(detector.image.pixels, hole_mask, invalid_mask, detector.encoding))
    if probabilities is not None:
        rim_mask &= probabilities[1] > _MAX_INTACT_PROBABILITY
    return rim_mask


def log_detection(label_map: np.ndarray, name: str) -> None:
    """Log how much of the image `name` is damaged according to `label_map` (H, W)."""
    crack_fraction, loss_fraction = (
        np.count_nonzero(label_map == label) / label_map.size for label in (CRACKS, LOSSES)
    )
    if not crack_fraction + loss_fraction:
        log.info("Found no damage in the %s.", name)
    elif crack_fraction + loss_fraction < _LOW_DAMAGE_FRACTION:
        log.info(
            "Found little damage in the %s: %d pixels. Check that they are not paint.",
            name,
            np.count_nonzero(label_map),
        )
    else:
        log.info(
            "Found cracks on %.1f%% and losses on %.1f%% of the %s.",
            100 * crack_fraction,
            100 * loss_fraction,
            name,
        )
