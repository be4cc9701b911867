"""Continues a painted line across a hole, along a drawn contour that meets it.

The paint's profile across the contour is measured wherever it is intact. If that has a dark or light ridge, the
ridge's offset, width and colour are interpolated along the contour, and its brushwork is repeated.
"""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from dipst_tf.imaging.filters import apply_ramp, blur, compute_distance_to
from dipst_tf.imaging.masked_image import inpaint_nearest

_SMOOTHING_RADIUS = 7  # pixels of a contour to which a tangent is fitted
_PROFILE_RADIUS = 18  # pixels on each side of a contour
_PROFILE_OFFSETS = np.arange(-_PROFILE_RADIUS, _PROFILE_RADIUS + 1, dtype=np.float32)
_AVERAGING_OFFSETS = np.arange(-4, 5, 2, dtype=np.float32)  # pixels along a contour
_RIDGE_SCALES = 5, 9, 15, 23  # pixels; a ridge is narrower than these
_OFFSET_TOLERANCE = 2  # pixels by which a contour may miss a line's middle
_RELATIVE_OFFSET_TOLERANCE = 0.2  # of the line's width, in addition
_THIN_WIDTH = 6  # pixels; a line this thin may run close beside another
_CLEARANCE_FACTOR = 2  # line widths to the next contour
_WIDTH_EXPONENT = -0.3  # a wider ridge must be plainly higher, or a shaded fold would be taken for a line
_MAX_SAMPLE_DISTANCE = 40  # pixels from a hole
_SAMPLE_COUNT = 48  # for each point of a contour
_SAMPLE_DISTANCE_SCALE = 20  # pixels
_OTHER_STROKE_PENALTY = 60  # pixels that are added to the distance of a sample on another stroke
_BRUSHWORK_PERIOD = 12  # the nearest samples, whose brushwork is mirrored back and forth
_CONTRAST_RANGE = 0.015, 0.05  # on [0, 1], above the paint's own variation, over which a line fades in
_TEXTURE_FACTOR = 0.6
_EDGE_WIDTH = 1.4  # pixels
_MAX_HALF_WIDTH = max(_RIDGE_SCALES) * 0.7  # pixels


class Outlines(NamedTuple):
    rgb: np.ndarray
    """Float32 (H, W, 3)."""
    opacity: np.ndarray
    """Float32 (H, W, 1) on [0, 1]. It also covers the lines where they are intact."""


class _Ridges(NamedTuple):
    """For N profiles."""

    centres: np.ndarray
    """(N,), in pixels along the normal."""
    widths: np.ndarray
    contrasts: np.ndarray
    """(N,), against the more similar side. Positive for a light line, and negative for a dark one."""


def continue_outlines(painting: np.ndarray, invalid_mask: np.ndarray, contour_mask: np.ndarray) -> Outlines:
    """Return the lines of float `painting` (H, W, 3) that the skeleton `contour_mask` (H, W) meets."""
    outlines = Outlines(np.zeros_like(painting), np.zeros_like(painting[..., :1]))
    hole_distance = compute_distance_to(invalid_mask)
    pixels = np.argwhere(contour_mask & (hole_distance < _MAX_SAMPLE_DISTANCE))
    is_sample = hole_distance[*pixels.T] > 2
    if not is_sample.any():
        return outlines
    stroke_ids = cv2.connectedComponents(contour_mask.view(np.uint8))[1][*pixels.T]
    points, normals = _fit_tangents(pixels, stroke_ids)
    samples, sample_normals = points[is_sample], normals[is_sample]
    filled = inpaint_nearest(painting, invalid_mask)
    tangents = sample_normals[:, ::-1] * (1, -1)
    profiles = np.mean(
        [
            _read_across(filled, samples + step * tangents, sample_normals, _PROFILE_OFFSETS)
            for step in _AVERAGING_OFFSETS
        ],
        axis=0,
    )
    contour_distance = compute_distance_to(contour_mask)
    is_contour = _read_across(contour_distance[..., None], samples, sample_normals, _PROFILE_OFFSETS)[..., 0] < 1
    clearances = np.where(is_contour & (abs(_PROFILE_OFFSETS) > 2), abs(_PROFILE_OFFSETS), np.inf).min(axis=1)
    ridges = _measure_ridges(profiles.mean(axis=-1), clearances / _CLEARANCE_FACTOR)
    centres = samples + ridges.centres[:, None] * sample_normals
    core_offsets = ridges.widths[:, None] * np.linspace(-0.25, 0.25, 3)
    colours = _read_across(filled, centres, sample_normals, core_offsets).mean(axis=1)
    residual = (filled - blur(filled, 4)).mean(axis=-1, keepdims=True)
    textures = np.median(abs(_read_across(residual, samples, sample_normals, _PROFILE_OFFSETS)), axis=(1, 2))

    distances, nearest = scipy.spatial.KDTree(samples).query(
        points, range(1, min(_SAMPLE_COUNT, len(samples)) + 1)
    )
    distances += _OTHER_STROKE_PENALTY * (stroke_ids[is_sample][nearest] != stroke_ids[:, None])
    weights = (distances + _SAMPLE_DISTANCE_SCALE) ** -3

    def interpolate(values: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
        return np.einsum(
            "nk,nk...->n...", sample_weights / sample_weights.sum(axis=1, keepdims=True), values[nearest]
        )

    # Signs cancel, so a line must be consistently dark or light, which random brushwork is not.
    contrasts = interpolate(ridges.contrasts, weights)
    opacities = apply_ramp(abs(contrasts) - _TEXTURE_FACTOR * interpolate(textures, weights), *_CONTRAST_RANGE)
    weights *= np.maximum(ridges.contrasts[nearest] * np.sign(contrasts)[:, None], 1e-4)
    line_points = points + interpolate(centres - samples, weights)
    half_widths = 0.5 / interpolate(
        1 / ridges.widths, weights
    )  # a harmonic mean, so that one wide form counts little

    coordinates = np.argwhere(contour_distance < _MAX_HALF_WIDTH)
    point_distances, owners = scipy.spatial.KDTree(line_points).query(coordinates)
    offsets = np.einsum("nd,nd->n", coordinates - line_points[owners], normals[owners])
    line_distances = np.maximum(abs(offsets), point_distances - 1)  # the second rounds the line's ends
    coverage = apply_ramp(line_distances - half_widths[owners], _EDGE_WIDTH / 2, -_EDGE_WIDTH / 2)
    outlines.opacity[*coordinates.T, 0] = opacities[owners] * coverage

    period = min(_BRUSHWORK_PERIOD, nearest.shape[1])
    ranks = np.minimum(abs((distances[:, 0] + period) % (2 * period) - period), period - 1).astype(int)
    donors = nearest[np.arange(len(points)), ranks][owners]
    direction = np.sign(np.einsum("nd,nd->n", normals[owners], sample_normals[donors]))
    donor_offsets = direction * (offsets / half_widths[owners]).clip(-0.7, 0.7) * ridges.widths[donors] / 2
    brushwork = _read_across(filled, centres[donors], sample_normals[donors], donor_offsets[:, None])[:, 0]
    outlines.rgb[*coordinates.T] = interpolate(colours, weights)[owners] + brushwork - colours[donors]
    return outlines


def _fit_tangents(pixels: np.ndarray, stroke_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each skeleton pixel (N, 2) onto the line through its neighbours, and return it with its unit normal."""
    separated = np.column_stack([pixels, stroke_ids * 2 * _SMOOTHING_RADIUS])
    distances, neighbours = scipy.spatial.KDTree(separated).query(separated, range(1, 2 * _SMOOTHING_RADIUS + 2))
    weights = np.maximum(1 - np.square(distances / _SMOOTHING_RADIUS), 0)
    weights /= weights.sum(axis=1, keepdims=True)
    neighbour_pixels = pixels.take(neighbours, axis=0, mode="clip")
    means = np.einsum("nk,nkd->nd", weights, neighbour_pixels)
    deviations = neighbour_pixels - means[:, None]
    normals = np.linalg.eigh(np.einsum("nk,nki,nkj->nij", weights, deviations, deviations))[1][..., 0]
    return pixels + np.einsum("nd,nd->n", means - pixels, normals)[:, None] * normals, normals


def _read_across(image: np.ndarray, points: np.ndarray, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Interpolate `image` (H, W, C) at `offsets`, (K,) or (N, K), from `points` (N, 2). Return (N, K, C)."""
    coordinates = points.T[..., None] + normals.T[..., None] * offsets
    planes = np.moveaxis(image, -1, 0)
    return np.dstack(
        [scipy.ndimage.map_coordinates(plane, coordinates, order=1, mode="nearest") for plane in planes]
    )


def _measure_ridges(profiles: np.ndarray, clearances: np.ndarray) -> _Ridges:
    """Find the line that runs along the middle of each lightness profile (N, K).

    A contour beside a ridge bounds a form, and so does one within `clearances` (N,) pixels of another contour.
    """
    candidates = np.array([_measure_ridge(profiles, sign, scale) for sign in (1, -1) for scale in _RIDGE_SCALES])
    centres, widths, contrasts = candidates.transpose(1, 0, 2)
    tolerances = _OFFSET_TOLERANCE + _RELATIVE_OFFSET_TOLERANCE * widths
    contrasts *= apply_ramp(abs(centres) / tolerances, 1.3, 0.9) * (widths < np.maximum(clearances, _THIN_WIDTH))
    best = (abs(contrasts) * widths**_WIDTH_EXPONENT).argmax(axis=0)
    return _Ridges(*(values[best, np.arange(len(best))] for values in (centres, widths, contrasts)))


def _measure_ridge(profiles: np.ndarray, sign: int, scale: int) -> _Ridges:
    """Measure at half its height the light (`sign` 1) or dark central ridge that is narrower than `scale`."""
    rows = np.arange(len(profiles))
    heights = scipy.ndimage.white_tophat(sign * profiles, (1, scale), mode="nearest")  # 0 at a step edge
    peaks = (heights * (abs(_PROFILE_OFFSETS) <= _OFFSET_TOLERANCE + scale / 8)).argmax(axis=1)
    peak_heights = heights[rows, peaks]
    fractions = (2 * heights / (peak_heights[:, None] + 1e-9) - 0.5).clip(0, 1)
    run_ids = np.cumsum(fractions == 0, axis=1)
    fractions *= run_ids == run_ids[rows, peaks][:, None]
    widths = np.maximum(fractions.sum(axis=1), 1)
    return _Ridges(fractions @ _PROFILE_OFFSETS / widths, widths, sign * peak_heights)
