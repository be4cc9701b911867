"""Combines the U-Net, which locates damage to the pixel, with the head, which knows paint from damage."""

import cv2
import numpy as np

from dipst_tf.imaging.filters import blur, blur_masked

_CRACK_CANDIDATE_LOGIT = -1
_CRACK_CONTEXT_SIGMA = 30  # pixels
_CRACK_VETO_LOGIT = -2.5  # where the head's mean along the nearby lines is lower, the crack logits fall
_CRACK_VETO_GAIN = 4
_UNET_WEIGHT = 0.6
_UNET_LOGIT_RANGE = -6, 2
_COLOUR_SIGMA = 10  # pixels
_NEUTRAL_CONTRAST = 8  # Lab units
_CONTRAST_WEIGHT = 2
_LOG_CONTRAST_RANGE = -2, 0.5


def fuse_logits(head_logits: np.ndarray, unet_logits: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """Return crack and loss logits (H, W, 2) from the two networks' (H, W, 2) and the Lab colours (H, W, 3)."""
    crack_logits = unet_logits[..., 0]
    candidate_mask = crack_logits > _CRACK_CANDIDATE_LOGIT
    context = blur_masked(head_logits[..., :1], candidate_mask, _CRACK_CONTEXT_SIGMA)[..., 0]
    crack_logits = crack_logits + _CRACK_VETO_GAIN * np.minimum(context - _CRACK_VETO_LOGIT, 0)

    # The head's outlines are loose, so a pixel must also differ from the intact paint as the losses near it do.
    log_contrast = np.log(np.maximum(_measure_contrast(head_logits[..., 1], lab), 1) / _NEUTRAL_CONTRAST)
    loss_logits = head_logits[..., 1] + _UNET_WEIGHT * unet_logits[..., 1].clip(*_UNET_LOGIT_RANGE)
    return np.dstack([crack_logits, loss_logits + _CONTRAST_WEIGHT * log_contrast.clip(*_LOG_CONTRAST_RANGE)])


def _measure_contrast(loss_logits: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """Return (H, W): how far `lab` (H, W, 3) lies from the local intact colour, towards the local loss colour."""
    probability = 0.5 + 0.5 * np.tanh(loss_logits / 2)

    def compute_local_colour(weights: np.ndarray, sigma: float) -> np.ndarray:
        weighted = cv2.resize(
            cv2.merge([lab * weights[..., None], weights]), None, None, 0.25, 0.25, cv2.INTER_AREA
        )
        sums = blur(weighted, sigma / 4)
        return sums[..., :3] / (sums[..., 3:] + np.float32(1e-12))

    intact_colour = compute_local_colour(np.square(1 - probability), 1.5 * _COLOUR_SIGMA)
    direction = compute_local_colour(np.square(probability), _COLOUR_SIGMA) - intact_colour
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True) + np.float32(1e-3)
    intact_colour, direction = (cv2.resize(values, lab.shape[1::-1]) for values in (intact_colour, direction))
    return np.einsum("yxc,yxc->yx", lab - intact_colour, direction)
