"""The input of the U-Nets that find damage and fade craquelure. Nothing here loads TensorFlow."""

import cv2
import numpy as np

SIZE_MULTIPLE = 16  # pixels
_DETAIL_SIGMA = 2.5  # pixels; this blur removes a crack
_CONTRAST_WINDOW_SIZE = 17  # pixels
_CONTRAST_FLOOR = 0.006  # on [0, 1]; under 1.5 grey levels, detail is rounding noise


def compute_detail(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fine detail (H, W, 3) of float32 `rgb` (H, W, 3) on [0, 1], and its local RMS (H, W, 1)."""
    detail = rgb - cv2.GaussianBlur(rgb, (13, 13), _DETAIL_SIGMA)
    power = cv2.transform(detail * detail, np.full((1, 3), 1 / 3, np.float32))
    for _ in range(2):
        power = cv2.blur(power, (_CONTRAST_WINDOW_SIZE, _CONTRAST_WINDOW_SIZE))
    return detail, np.sqrt(power + _CONTRAST_FLOOR**2)[..., None]


def build_detector_input(rgb: np.ndarray) -> np.ndarray:
    """Map float32 `rgb` (H, W, 3) on [0, 1] to (H, W, 6): scaled colours, and contrast-normalised detail."""
    detail, contrast = compute_detail(rgb)
    return cv2.merge([4 * rgb - 1.7, detail / contrast])


def pad_to_multiple(image: np.ndarray) -> np.ndarray:
    """Mirror the bottom and right of `image` (H, W, C), up to sizes that the U-Nets take."""
    return np.pad(image, [*((0, -size % SIZE_MULTIPLE) for size in image.shape[:2]), (0, 0)], "symmetric")
