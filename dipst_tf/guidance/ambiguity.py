"""Tests whether a repeating pattern lets a guide match at other offsets, which would show other content."""

import cv2
import numpy as np

from dipst_tf.guidance.matching import compute_orientation_field

_MIN_RIVAL_RATIO = 0.75  # of the correlation at no offset; an offset of whole pixels loses some
_MIN_OVERLAP_RATIO = 0.4  # of the overlap at no offset
_PEAK_WINDOW_SIZE = 9  # pixels
_MAX_RIVAL_COUNT = 400
_DIFFERENCE_WINDOW_SIZE = 7  # pixels
_MIN_DIFFERENCE = 0.03  # on [0, 1]
_NOISE_FACTOR = 2


def has_rival_offset(
    painting: np.ndarray, valid_mask: np.ndarray, guide: np.ndarray, guide_valid_mask: np.ndarray
) -> bool:
    """Return whether the guide matches about as well at an offset that changes the holes' content.

    Args:
        painting: Float grey (H, W).
        valid_mask: Boolean (H, W), False in the holes. If there are none, all of the painting's content counts.
        guide: Float grey (3H, 3W), registered so that its centre lies on `painting`.
        guide_valid_mask: Boolean (3H, 3W), True where it shows the work.
    """
    height, width = painting.shape
    fixed, moving = (
        compute_orientation_field(painting, valid_mask),
        compute_orientation_field(guide, guide_valid_mask),
    )
    fixed_weight, moving_weight = (field.any(axis=2).astype(np.float32) for field in (fixed, moving))
    overlap = cv2.matchTemplate(moving_weight, fixed_weight, cv2.TM_CCORR)
    fixed_energy = cv2.matchTemplate(moving_weight, np.square(fixed).sum(axis=2), cv2.TM_CCORR)
    moving_energy = cv2.matchTemplate(np.square(moving).sum(axis=2), fixed_weight, cv2.TM_CCORR)
    scores = cv2.matchTemplate(moving, fixed, cv2.TM_CCORR) / np.sqrt(np.maximum(fixed_energy * moving_energy, 1))

    is_rival = scores == cv2.dilate(scores, np.ones((_PEAK_WINDOW_SIZE,) * 2, np.uint8))
    is_rival &= (scores > _MIN_RIVAL_RATIO * scores[height, width]) & (
        overlap > _MIN_OVERLAP_RATIO * overlap[height, width]
    )
    offsets = np.argwhere(is_rival)[np.argsort(-scores[is_rival], kind="stable")]
    offsets = offsets[abs(offsets - (height, width)).max(axis=1) > _PEAK_WINDOW_SIZE // 2]
    target_mask = valid_mask if valid_mask.all() else ~valid_mask
    smooth = cv2.GaussianBlur(guide, (0, 0), 1)
    interior_mask = (
        cv2.erode(guide_valid_mask.view(np.uint8), np.ones((_DIFFERENCE_WINDOW_SIZE,) * 2, np.uint8)) > 0
    )
    centre = np.s_[height : 2 * height, width : 2 * width]
    for top, left in offsets[:_MAX_RIVAL_COUNT]:
        window = np.s_[top : top + height, left : left + width]
        shared_mask = interior_mask[centre] & interior_mask[window]
        if _differs_in_target(smooth[centre] - smooth[window], shared_mask, valid_mask, target_mask):
            return True
    return False


def _differs_in_target(
    difference: np.ndarray, shared_mask: np.ndarray, valid_mask: np.ndarray, target_mask: np.ndarray
) -> bool:
    """Return whether `difference` (H, W) is clearly larger somewhere in `target_mask` than in the intact paint.

    Only the pixels in `shared_mask` count. Uneven lighting adds a constant, which is removed.
    """
    intact_mask, target_mask = shared_mask & valid_mask, shared_mask & target_mask
    if not intact_mask.any() or not target_mask.any():
        return False
    magnitude = cv2.blur(
        abs(difference - np.median(difference[intact_mask])) * shared_mask, (_DIFFERENCE_WINDOW_SIZE,) * 2
    )
    return bool(
        magnitude[target_mask].max() > _MIN_DIFFERENCE + _NOISE_FACTOR * np.quantile(magnitude[intact_mask], 0.75)
    )
