"""The detections at every sensitivity in one image, so that a slider needs only a lookup.

A pixel's value is its label plus four times the number of sensitivity steps at which it is detected.
"""

import numpy as np

from dipst_tf.core.progress import ProgressCallback, scale_progress
from dipst_tf.detection.damage import DEFAULT_SENSITIVITY, Scribbles, build_detector, detect_damage
from dipst_tf.detection.interactive import PixelClassifier
from dipst_tf.masks.labels import INTACT

STEP_COUNT = 10
_INFERENCE_FRACTION = 0.7  # of the progress bar


def build_label_table(sensitivity: float) -> np.ndarray:
    """Return the uint8 (256,) table from a sensitivity map's values to labels."""
    values = np.arange(256, dtype=np.uint8)
    return np.where(values // 4 > STEP_COUNT - round(sensitivity * STEP_COUNT), values % 4, np.uint8(INTACT))


def compute_sensitivity_map(
    classifier: PixelClassifier, scribbles: Scribbles | None, progress: ProgressCallback
) -> np.ndarray:
    """Detect the damage in the classifier's scan, and return its uint8 (H, W) sensitivity map."""
    label_damage = detect_damage(
        build_detector(classifier, scribbles), progress=scale_progress(progress, 0, _INFERENCE_FRACTION)
    )
    frame = classifier.detector.frame
    sensitivity_map = np.zeros((frame.height, frame.width), np.uint8)
    for step_count in range(1, STEP_COUNT + 2):
        sensitivity = (STEP_COUNT + 1 - step_count) / STEP_COUNT
        label_map = label_damage(sensitivity)
        if sensitivity < DEFAULT_SENSITIVITY:  # a pixel has one kind, which is the one that it has by default
            label_map = (label_map > INTACT) * (sensitivity_map % 4)
        np.copyto(sensitivity_map, label_map + np.uint8(4 * step_count), where=label_map > INTACT)
        progress(_INFERENCE_FRACTION + (1 - _INFERENCE_FRACTION) * step_count / (STEP_COUNT + 1))
    return sensitivity_map
