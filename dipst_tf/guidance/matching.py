"""Finds correspondences between a guide and the intact paint, even if their intensities are unrelated."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

_BLOCK_SIZE = 40  # pixels
_MAX_BLOCK_COUNT = 500
_MIN_CORRELATION = 0.12
_SEARCH_SIZE = 128  # pixels
_SEARCH_ANGLES = (0, -4, 4, -9, 9)  # degrees
_SEARCH_SCALES = np.geomspace(0.3, 1.7, 30)
_DETAIL_SIZE = 96  # pixels
_DETAIL_ANGLES = (0, -4, 4)  # degrees
_DETAIL_SCALES = np.geomspace(1.4, 6, 26)


def compute_orientation_field(grey: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the normalised gradient of float `grey` (H, W) at doubled angle, (H, W, 2), 0 outside `valid_mask`.

    Doubling the angle makes light on dark equal to dark on light.
    """
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.9)
    x_gradient, y_gradient = (cv2.Sobel(smooth, -1, dx, 1 - dx) for dx in (1, 0))
    interior_mask = cv2.erode(valid_mask.view(np.uint8), np.ones((7, 7), np.uint8))
    power = interior_mask * (x_gradient * x_gradient + y_gradient * y_gradient)
    gain = interior_mask / (power + cv2.blur(power, (15, 15)) + np.float32(0.25 * power.mean() + 1e-6))
    cosine_part = gain * (x_gradient * x_gradient - y_gradient * y_gradient)
    sine_part = gain * 2 * x_gradient * y_gradient
    return cv2.GaussianBlur(cv2.merge([cosine_part, sine_part]), (0, 0), 0.8)


def propose_homographies(
    painting: np.ndarray, valid_mask: np.ndarray, guide: np.ndarray, guide_valid_mask: np.ndarray
) -> Iterator[np.ndarray | None]:
    """Yield candidate (3, 3) maps from the grey `painting` (H, W) to the grey `guide`, the cheapest first.

    It yields None for a search that fails, so the count is always the same.
    """
    sift = cv2.SIFT.create(2500, contrastThreshold=0.02)
    equalizer = cv2.createCLAHE(2.0, (6, 6))

    def detect_keypoints(grey: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        levels = equalizer.apply(cv2.normalize(grey, grey.copy(), 0, 255, cv2.NORM_MINMAX).astype(np.uint8))
        keypoints, descriptors = sift.detectAndCompute(
            levels, cv2.erode(mask.view(np.uint8), np.ones((5, 5), np.uint8))
        )
        return np.array([point.pt for point in keypoints]), descriptors

    fixed_points, fixed_descriptors = detect_keypoints(painting, valid_mask)
    for intensity in (guide, -guide):  # the second for a negative
        moving_points, moving_descriptors = detect_keypoints(intensity, guide_valid_mask)
        if (
            fixed_descriptors is not None
            and moving_descriptors is not None
            and min(len(fixed_points), len(moving_points)) > 8
        ):
            matches = cv2.BFMatcher().knnMatch(fixed_descriptors, moving_descriptors, 2)
            pairs = np.array(
                [
                    (best.queryIdx, best.trainIdx)
                    for best, second in matches
                    if best.distance < 0.8 * second.distance
                ]
            )
            yield fit_homography(fixed_points[pairs[:, 0]], moving_points[pairs[:, 1]], 3) if len(pairs) else None
        else:
            yield None
    yield build_resize_matrix(painting.shape, guide.shape)
    yield _search_similarity_transform(painting, valid_mask, guide, guide_valid_mask)
    yield _search_detail(painting, valid_mask, guide, guide_valid_mask)


def fit_homography(fixed_points: np.ndarray, moving_points: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Fit a homography to (x, y) point pairs (N, 2) by MAGSAC, or return None."""
    return (
        cv2.findHomography(fixed_points, moving_points, cv2.USAC_MAGSAC, tolerance)[0]
        if len(fixed_points) >= 8
        else None
    )


def build_resize_matrix(shape: tuple[int, ...], target_shape: tuple[int, ...]) -> np.ndarray:
    """Return the (3, 3) map from pixel coordinates at `shape` to those at `target_shape`."""
    y_scale, x_scale = np.divide(target_shape[:2], shape[:2])
    return np.array([[x_scale, 0, x_scale / 2 - 0.5], [0, y_scale, y_scale / 2 - 0.5], [0, 0, 1]])


def resize_with_mask(
    grey: np.ndarray, valid_mask: np.ndarray, longest_side: float
) -> tuple[np.ndarray, np.ndarray]:
    """Resize float `grey` (H, W) and its boolean `valid_mask` to `longest_side` pixels."""
    scale = longest_side / max(grey.shape)
    size = [max(1, round(side_length * scale)) for side_length in grey.shape[::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(grey, size, interpolation=interpolation), cv2.resize(
        valid_mask.astype(np.float32), size, interpolation=cv2.INTER_AREA
    ) > 0.5


def _search_similarity_transform(
    painting: np.ndarray, valid_mask: np.ndarray, guide: np.ndarray, guide_valid_mask: np.ndarray
) -> np.ndarray:
    """Return the (3, 3) map that correlates best, by exhaustive search over scale, angle and offset on
    thumbnails.
    """
    fixed = compute_orientation_field(*resize_with_mask(painting, valid_mask, _SEARCH_SIZE))
    best, margin = (-np.inf, np.eye(3)), _SEARCH_SIZE // 2
    padded = np.pad(fixed, [(margin, margin)] * 2 + [(0, 0)])
    for scale in _SEARCH_SCALES:
        small, mask = resize_with_mask(guide, guide_valid_mask, scale * _SEARCH_SIZE)
        for angle in _SEARCH_ANGLES if min(np.subtract(padded.shape[:2], small.shape)) >= 0 else ():
            rotation, moving = _rotate_field(small, mask, angle)
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(padded, moving, cv2.TM_CCORR))
            if (score := score / (float(np.linalg.norm(moving)) + 1e-6)) > best[0]:
                transform = np.vstack([rotation + np.array([[0, 0, x - margin], [0, 0, y - margin]]), [0, 0, 1]])
                best = (
                    score,
                    build_resize_matrix(small.shape, guide.shape)
                    @ np.linalg.inv(transform)
                    @ build_resize_matrix(painting.shape, fixed.shape),
                )
    return best[1]


def _search_detail(
    painting: np.ndarray, valid_mask: np.ndarray, guide: np.ndarray, guide_valid_mask: np.ndarray
) -> np.ndarray:
    """Like `_search_similarity_transform`, for a painting that is a small part of what the guide shows."""
    small, small_mask = resize_with_mask(painting, valid_mask, _DETAIL_SIZE)
    templates = [_rotate_field(small, small_mask, angle) for angle in _DETAIL_ANGLES]
    best = -np.inf, np.eye(3)
    for scale in _DETAIL_SCALES:
        moving = compute_orientation_field(*resize_with_mask(guide, guide_valid_mask, scale * _DETAIL_SIZE))
        for rotation, template in templates if min(np.subtract(moving.shape[:2], small.shape)) >= 0 else ():
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(moving, template, cv2.TM_CCORR_NORMED))
            if score > best[0]:
                transform = np.vstack([rotation + np.array([[0, 0, x], [0, 0, y]]), [0, 0, 1]])
                to_guide = build_resize_matrix(moving.shape, guide.shape)
                best = score, to_guide @ transform @ build_resize_matrix(painting.shape, small.shape)
    return best[1]


def _rotate_field(grey: np.ndarray, valid_mask: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, 3) rotation by `angle` degrees, and the orientation field of `grey` (H, W) after it."""
    rotation = cv2.getRotationMatrix2D(np.divide(grey.shape[::-1], 2).tolist(), angle, 1)
    rotated, rotated_mask = (
        cv2.warpAffine(layer, rotation, grey.shape[::-1]) for layer in (grey, valid_mask.astype(np.float32))
    )
    return rotation, compute_orientation_field(rotated, rotated_mask > 0.99)


class BlockMatches(NamedTuple):
    """Block centres and the shifts to their matches, each (N, 2) as (x, y)."""

    coordinates: np.ndarray
    shifts: np.ndarray
    block_count: int
    """The number of blocks that had enough valid pixels to compare."""


def match_blocks(fixed: np.ndarray, moving: np.ndarray, radius: int) -> BlockMatches:
    """Match blocks of two nearly aligned orientation fields (H, W, 2), within `radius` pixels."""
    stride = max(_BLOCK_SIZE // 2, round((fixed[..., 0].size / _MAX_BLOCK_COUNT) ** 0.5))
    size = min(max(_BLOCK_SIZE, stride), *fixed.shape[:2])
    padded = np.pad(moving, [(radius, radius)] * 2 + [(0, 0)])
    rows = []
    block_count = 0
    for top in range(0, len(fixed) - size + 1, stride):
        for left in range(0, fixed.shape[1] - size + 1, stride):
            block, search_window = (
                item[top : top + size + margin, left : left + size + margin]
                for item, margin in ((fixed, 0), (padded, 2 * radius))
            )
            if min(np.count_nonzero(item) / item.size for item in (block, search_window)) < 0.4:
                continue
            block_count += 1
            scores = cv2.matchTemplate(search_window, block, cv2.TM_CCOEFF_NORMED)
            _, best, _, (x, y) = cv2.minMaxLoc(scores)
            if best > _MIN_CORRELATION and 0 < x < 2 * radius and 0 < y < 2 * radius:
                peak = (
                    x + _fit_subpixel_peak(*scores[y, x - 1 : x + 2]),
                    y + _fit_subpixel_peak(*scores[y - 1 : y + 2, x]),
                )
                rows.append([left + size / 2 - 0.5, top + size / 2 - 0.5, peak[0] - radius, peak[1] - radius])
    table = np.reshape(rows, (-1, 4))
    return BlockMatches(table[:, :2], table[:, 2:], block_count)


def _fit_subpixel_peak(before: float, peak: float, after: float) -> float:
    """Return the offset of the vertex of the parabola through three neighbouring samples."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)
