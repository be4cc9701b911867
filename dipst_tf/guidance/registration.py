"""Registers a guide to the painting, using only the intact paint."""

import dataclasses
from collections.abc import Iterator

import cv2
import numpy as np
import scipy

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.guidance.ambiguity import has_rival_offset
from dipst_tf.guidance.matching import (
    build_resize_matrix,
    compute_orientation_field,
    fit_homography,
    match_blocks,
    propose_homographies,
    resize_with_mask,
)
from dipst_tf.imaging.filters import average_channels, inpaint_harmonic
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.regions import Box

_INITIAL_ESTIMATE_SIZE = 768  # pixels
_COARSEST_SIZE = 256  # pixels
_AMBIGUITY_SIZE = 320  # pixels
_FINEST_SIZE = 2048  # pixels
_SEARCH_RADIUS = 7  # pixels at each scale
_INLIER_DISTANCE = 1.3  # pixels at each scale
_MIN_INLIER_RATIO = 0.25
_MIN_INLIER_COUNT = 10
_SUFFICIENT_INLIER_RATIO = 0.6
_UNAMBIGUOUS_INLIER_RATIO = 0.85
_CONVERGED_SHIFT = 0.3  # pixels at each scale
_MAP_STEP = 8  # pixels between the points at which a warp is evaluated
_MAX_COORDINATE = 1e6  # pixels; a wrong homography may send points to infinity
_NEIGHBOUR_COUNT = 9
_WARP_GRID_SIZE = 64  # nodes along each side
_SPLINE_SMOOTHING = 6.0


@dataclasses.dataclass(frozen=True)
class Registration:
    """Maps the painting's pixels to the guide's: by a slight warp, and then a homography."""

    homography: np.ndarray
    frame: Box
    warp: np.ndarray | None = None
    """Shifts (x, y) in the painting's pixels, on an even grid over the frame."""
    inlier_ratio: float = 0
    """The fraction of the intact paint's blocks that match the guide under this mapping."""
    total_inlier_count: int = 0
    """The matching blocks at all scales. A false match fades at the finer ones."""

    def map_grid(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the guide's (x, y) for the painting's `columns` (W,) and `rows` (H,), with shape (H, W, 2)."""
        points = np.dstack(np.meshgrid(columns, rows)).astype(np.float32)
        if self.warp is not None:
            on_grid = points * np.float32((_WARP_GRID_SIZE - 1) / np.array([self.frame.width, self.frame.height]))
            points += cv2.remap(
                self.warp, on_grid[..., 0], on_grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        return cv2.perspectiveTransform(points, self.homography)

    @property
    def scale(self) -> float:
        """The number of guide pixels for one pixel of the painting."""
        corners = self.map_grid(self.frame.width / 2 + np.arange(2) * 8, self.frame.height / 2 + np.arange(2) * 8)
        return abs(float(np.linalg.det([corners[0, 1] - corners[0, 0], corners[1, 0] - corners[0, 0]]))) ** 0.5 / 8


def warp_guide(
    image: np.ndarray,
    guide_valid_mask: np.ndarray,
    registration: Registration,
    box: Box,
    size: tuple[int, ...] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Resample a guide `image` (H, W) or (H, W, C) onto the painting's `box`, at an optional `size` (height,
    width).

    Returns:
        The float values, and a boolean mask that is True where they come from a valid pixel of the guide.
    """
    height, width = size or (box.height, box.width)
    # The mapping is smooth, so it is evaluated on a grid that overhangs the box by one step, and interpolated.
    columns, rows = (
        start + (np.arange(-1, count // _MAP_STEP + 2) + 0.5) * _MAP_STEP * length / count - 0.5
        for start, length, count in ((box.left, box.width, width), (box.top, box.height, height))
    )
    coordinates = np.nan_to_num(registration.map_grid(columns, rows)).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    (left, top), (right, bottom) = (
        coordinates.min(axis=(0, 1)).astype(int),
        coordinates.max(axis=(0, 1)).astype(int),
    )
    source_box = Box(top, left, bottom, right).expand(8, Box(0, 0, *guide_valid_mask.shape))
    if min(source_box.height, source_box.width) < 1:
        return np.zeros((height, width, *image.shape[2:]), np.float32), np.zeros((height, width), bool)
    values = image[source_box.slices]
    source_mask = guide_valid_mask[source_box.slices]
    coordinates = coordinates - np.array([source_box.left, source_box.top], np.float32)
    if (step := registration.scale * box.width / width) > 1.3:  # downsample first, or a finer guide would alias
        reduced_size = [max(1, round(side_length / step)) for side_length in source_mask.shape[::-1]]
        coordinates = (coordinates + 0.5) * np.float32(np.divide(reduced_size, source_mask.shape[::-1])) - 0.5
        values, source_mask = (
            cv2.resize(layer, reduced_size, interpolation=cv2.INTER_AREA)
            for layer in (values, source_mask.astype(np.float32))
        )
    x, y = (
        cv2.resize(plane, None, fx=_MAP_STEP, fy=_MAP_STEP)[_MAP_STEP:, _MAP_STEP:][:height, :width]
        for plane in cv2.split(coordinates)
    )
    values = cv2.remap(values, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(height, width, *image.shape[2:]), cv2.remap(
        source_mask.astype(np.float32), x, y, cv2.INTER_LINEAR
    ) > 0.6


def register_guide(
    masked_image: MaskedImage, guide_grey: np.ndarray, guide_valid_mask: np.ndarray, points: np.ndarray | None
) -> Registration | None:
    """Register float `guide_grey` (H, W) to the painting, or return None if it does not show it.

    `guide_valid_mask` is True where the guide shows the work. `points` (N, 4) are as `read_points` returns them.
    Without them, a guide that fits in several positions with different content in the holes is an InputError.
    """
    painting_grey, valid_mask = _downsample_painting(masked_image)
    if points is not None:  # a painted copy matches only at coarse scales
        initial = _fit_to_control_points(points, masked_image.frame)
        return initial and _refine_registration(
            initial, painting_grey, valid_mask, guide_grey, guide_valid_mask, _COARSEST_SIZE * 2 // 3
        )
    fixed, moving = (
        resize_with_mask(*pair, min(_INITIAL_ESTIMATE_SIZE, max(pair[0].shape)))
        for pair in ((painting_grey, valid_mask), (guide_grey, guide_valid_mask))
    )
    to_reduced = build_resize_matrix(masked_image.hole_mask.shape, fixed[0].shape)
    from_reduced = build_resize_matrix(moving[0].shape, guide_grey.shape)
    candidates: list[Registration] = []
    for homography, is_mirrored in _interleave_proposals(fixed, moving):
        if homography is not None:
            initial = Registration(from_reduced @ homography @ to_reduced, masked_image.frame)
            refined = _refine_registration(
                initial, painting_grey, valid_mask, guide_grey, guide_valid_mask, _COARSEST_SIZE
            )
            candidates += [refined] if refined else []
        sufficient_ratio = _SUFFICIENT_INLIER_RATIO if is_mirrored else _UNAMBIGUOUS_INLIER_RATIO
        if any(candidate.inlier_ratio > sufficient_ratio for candidate in candidates):
            break
    best = max(candidates, key=lambda candidate: candidate.total_inlier_count, default=None)
    if best:
        _check_ambiguity(best, painting_grey, valid_mask, guide_grey, guide_valid_mask)
    return best


def _check_ambiguity(
    registration: Registration,
    painting_grey: np.ndarray,
    valid_mask: np.ndarray,
    guide_grey: np.ndarray,
    guide_valid_mask: np.ndarray,
) -> None:
    """Refuse a registration of two grey (H, W) images that may be off by a period of a repeating pattern."""
    small, small_mask = resize_with_mask(painting_grey, valid_mask, min(_AMBIGUITY_SIZE, max(painting_grey.shape)))
    height, width = registration.frame.height, registration.frame.width
    surroundings = Box(-height, -width, 2 * height, 2 * width)
    warped = warp_guide(
        guide_grey, guide_valid_mask, registration, surroundings, (3 * len(small), 3 * small.shape[1])
    )
    if has_rival_offset(small, small_mask, *warped):
        raise InputError(
            "The guide's alignment is ambiguous: its pattern repeats, so it matches the intact paint "
            "in several positions, which show different things in the loss.",
            hint=("Give four or more pairs of matching points with ", Option("guide_points"), "."),
            code="registration_ambiguous",
            parameter="guide",
        )


def _interleave_proposals(
    fixed: tuple[np.ndarray, np.ndarray], moving: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple[np.ndarray | None, bool]]:
    """Yield each proposed homography and then that for the mirrored guide, and whether it is the latter.

    A print may be reversed, and a nearly symmetric painting then matches it in part as it stands.
    """
    mirror = np.array([[-1, 0, moving[0].shape[1] - 1], [0, 1, 0], [0, 0, 1]])
    mirrored_proposals = propose_homographies(*fixed, *(np.fliplr(layer).copy() for layer in moving))
    for homography in propose_homographies(*fixed, *moving):
        yield homography, False
        mirrored = next(mirrored_proposals)
        yield None if mirrored is None else mirror @ mirrored, True


def _downsample_painting(masked_image: MaskedImage) -> tuple[np.ndarray, np.ndarray]:
    """Return the painting in grey at a bounded size, and its valid mask.

    Holes are smoothed, so that their outlines match nothing.
    """
    small, fraction = masked_image.downsample_region(
        masked_image.frame, -(-max(masked_image.hole_mask.shape) // _FINEST_SIZE)
    )
    valid_mask = fraction >= fraction.max() / 2
    return inpaint_harmonic(average_channels(small), ~valid_mask)[..., 0].astype(np.float32), valid_mask


def _refine_registration(
    registration: Registration,
    painting_grey: np.ndarray,
    valid_mask: np.ndarray,
    guide_grey: np.ndarray,
    guide_valid_mask: np.ndarray,
    first_size: int,
) -> Registration | None:
    """Refine by block matching of two grey (H, W) images from coarse to fine, while enough blocks agree."""
    frame, best = registration.frame, None
    if not 1e-3 < registration.scale < 1e3 or np.linalg.matrix_rank(registration.homography) < 3:
        return None
    last_size = min(
        max(painting_grey.shape),
        max(2 * _COARSEST_SIZE, 1.5 * registration.scale * max(frame.height, frame.width)),
    )
    for size in np.geomspace(
        min(first_size, last_size), last_size, 1 + max(0, round(np.log2(last_size / first_size)))
    ):
        fixed = compute_orientation_field(*resize_with_mask(painting_grey, valid_mask, size))
        to_frame = build_resize_matrix(fixed.shape, (frame.height, frame.width))
        pixel_size = frame.width / fixed.shape[1]
        for _ in range(3 if size <= first_size else 2):
            matches = match_blocks(
                fixed,
                compute_orientation_field(
                    *warp_guide(guide_grey, guide_valid_mask, registration, frame, fixed.shape[:2])
                ),
                _SEARCH_RADIUS,
            )
            inlier_count = np.count_nonzero(np.hypot(*matches.shifts.T) < _INLIER_DISTANCE)
            if len(matches.coordinates) < _NEIGHBOUR_COUNT:
                break
            fixed_points = _transform_points(matches.coordinates, to_frame)
            moving_points = np.array(
                [registration.map_grid(x, y)[0, 0] for x, y in fixed_points + matches.shifts * pixel_size]
            )
            registration = _fit_registration(fixed_points, moving_points, registration, pixel_size)
            if np.quantile(np.hypot(*matches.shifts.T), 0.75) < _CONVERGED_SHIFT:
                break
        if inlier_count >= max(_MIN_INLIER_COUNT, _MIN_INLIER_RATIO * matches.block_count):
            best = dataclasses.replace(
                registration,
                inlier_ratio=max(inlier_count / matches.block_count, best.inlier_ratio if best else 0),
                total_inlier_count=int(inlier_count) + (best.total_inlier_count if best else 0),
            )
        elif best or size > _COARSEST_SIZE * 1.5:
            break
    return best


def _fit_registration(
    fixed_points: np.ndarray, moving_points: np.ndarray, previous: Registration, pixel_size: float
) -> Registration:
    """Fit a homography to (x, y) point pairs (N, 2), and a smooth warp if its residuals exceed their own noise."""
    back_projected = _transform_points(
        moving_points, np.linalg.inv(previous.homography)
    )  # the robust fit cannot represent a reflection
    if (correction := fit_homography(fixed_points, back_projected, 1.5 * pixel_size)) is None:
        return previous
    homography = previous.homography @ correction
    residuals = _transform_points(moving_points, np.linalg.inv(homography)) - fixed_points
    distances, neighbours = scipy.spatial.KDTree(fixed_points).query(fixed_points, _NEIGHBOUR_COUNT)
    local_median = np.median(residuals[neighbours[:, 1:]], axis=1)
    is_inlier = np.hypot(*(residuals - local_median).T) < _INLIER_DISTANCE * pixel_size
    if (
        is_inlier.sum() < _MIN_INLIER_COUNT
        or np.abs(residuals - local_median)[is_inlier].mean() > 0.9 * np.abs(residuals[is_inlier]).mean()
    ):
        return Registration(homography, previous.frame)
    return Registration(
        homography,
        previous.frame,
        _fit_thin_plate_spline(
            fixed_points[is_inlier], residuals[is_inlier], previous.frame, np.median(distances[:, 1])
        ),
    )


def _fit_to_control_points(points: np.ndarray, frame: Box) -> Registration | None:
    """Fit a registration to `points` (N, 4), or return None if they are degenerate."""
    fixed_points, moving_points = points[:, :2], points[:, 2:]
    if (homography := cv2.findHomography(fixed_points, moving_points)[0]) is None or np.linalg.matrix_rank(
        homography
    ) < 3:
        return None
    residuals = _transform_points(moving_points, np.linalg.inv(homography)) - fixed_points
    return Registration(
        homography,
        frame,
        _fit_thin_plate_spline(fixed_points, residuals, frame, max(frame.height, frame.width) / 40),
    )


def _transform_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Apply `homography` (3, 3) to (x, y) `points` (N, 2)."""
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def _fit_thin_plate_spline(coordinates: np.ndarray, shifts: np.ndarray, frame: Box, spacing: float) -> np.ndarray:
    """Interpolate `shifts` (N, 2) at `coordinates` (N, 2) onto the warp grid.

    It bends little within `spacing` pixels.
    """
    grid = np.dstack(np.meshgrid(*(np.linspace(0, size, _WARP_GRID_SIZE) for size in (frame.width, frame.height))))
    spline = scipy.interpolate.RBFInterpolator(coordinates / spacing, shifts, smoothing=_SPLINE_SMOOTHING)
    limit = np.abs(shifts).max(axis=0)  # the spline grows without bound outside its points
    return spline(grid.reshape(-1, 2) / spacing).reshape(grid.shape).clip(-limit, limit).astype(np.float32)
