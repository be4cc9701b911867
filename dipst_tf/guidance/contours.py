"""A guidance map from a sketch: colour diffusion that stops at its contours, and continued outlines."""

import cv2
import numpy as np
import scipy
from skimage.morphology import skeletonize

from dipst_tf.guidance.outlines import continue_outlines
from dipst_tf.guidance.sketches import Sketch
from dipst_tf.imaging.filters import apply_ramp, blur, compute_distance_to, dilate_square
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.masked_image import downsample_masked
from dipst_tf.imaging.regions import Box, compute_block_means

_CONTOUR_EXTENSION = 10  # pixels by which a contour that ends near intact paint is extended into it
_AMBIGUOUS_DISTANCE = 1  # pixels from a contour, within which paint may belong to either side
_BARRIER_CONDUCTANCE = 3e-4  # relative to 1 elsewhere
_MAX_UNKNOWN_COUNT = 150_000  # a larger system is solved at half the resolution
_RELAXATION_COUNT = 24
_STROKE_DISTANCE_RANGE = (12, 3)  # pixels, over which the confidence rises towards a stroke
_COLOUR_CHANGE_RANGE = (0.005, 0.025)  # on [0, 1], over which it rises with the sketch's effect
_MAX_FALLBACK_WEIGHT = 0.9
_HITTING_TIME_OFFSET = 50  # random-walk steps
_ENCLOSURE_RANGE = (1.5, 3.5)  # logarithm of the ratio of hitting times with and without the contours
_BOUNDARY_FADE_WIDTH = 5  # pixels
_EDGE_SIGMA = 0.7  # pixels


def diffuse_sketch(painting: np.ndarray, invalid_mask: np.ndarray, sketch: Sketch) -> GuidanceMap | None:
    """Predict the True pixels of `invalid_mask` (H, W) in float `painting` (H, W, 3), or return None if no stroke
    touches one.
    """
    colour_mask = sketch.colour_mask & invalid_mask
    if not (colour_mask | (sketch.contour_mask & invalid_mask)).any():
        return None
    contour_mask = _extend_contours(skeletonize(sketch.contour_mask), invalid_mask)
    contour_distance = compute_distance_to(contour_mask)
    outlines = continue_outlines(painting, invalid_mask, contour_mask)
    outline_mask = dilate_square(outlines.opacity[..., 0] > 0.5, 1)  # a line's colour belongs to neither side
    known_mask = ((~invalid_mask & ~outline_mask) | colour_mask) & (contour_distance > _AMBIGUOUS_DISTANCE)
    if not known_mask.any() or invalid_mask.all():
        return None
    rgb, hitting_time = _solve_laplace(
        np.where(colour_mask[..., None], sketch.colours, painting), known_mask, contour_mask
    )
    unguided_rgb, unguided_hitting_time = _solve_laplace(painting, ~invalid_mask, np.zeros_like(contour_mask))
    # The confidence is high near the strokes, and wherever the sketch changes the colours.
    change = abs(rgb - unguided_rgb).max(axis=-1, keepdims=True)
    # An area that touches the paint only through a narrow gap must not take all its colour from there.
    enclosure = np.log((hitting_time + _HITTING_TIME_OFFSET) / (unguided_hitting_time + _HITTING_TIME_OFFSET))
    fallback_weight = _MAX_FALLBACK_WEIGHT * apply_ramp(enclosure, *_ENCLOSURE_RANGE)
    rgb += fallback_weight * (unguided_rgb - rgb)
    stroke_distance = compute_distance_to(((contour_mask | outline_mask) & invalid_mask) | colour_mask)[..., None]
    stroke_proximity = apply_ramp(stroke_distance, *_STROKE_DISTANCE_RANGE)
    confidence = np.maximum(
        stroke_proximity,
        blur(apply_ramp(change, *_COLOUR_CHANGE_RANGE), 2)
        * apply_ramp(compute_distance_to(~invalid_mask)[..., None], 0, _BOUNDARY_FADE_WIDTH),
    )
    rgb = blur(rgb, _EDGE_SIGMA)
    rgb += outlines.opacity * (outlines.rgb - rgb)
    contour_clearance = apply_ramp(compute_distance_to(contour_mask | outline_mask), 0, 6)[..., None]
    return GuidanceMap(
        rgb,
        confidence,
        np.dstack([np.ones_like(contour_clearance), 0.2 + 0.8 * contour_clearance, contour_clearance]),
    )


def _extend_contours(contour_mask: np.ndarray, invalid_mask: np.ndarray) -> np.ndarray:
    """Extend the ends of the skeleton `contour_mask` (H, W) into intact paint, so that colour cannot diffuse
    around them.
    """
    raster = contour_mask.astype(np.uint8)
    ends = (
        contour_mask
        & (cv2.boxFilter(raster, -1, (3, 3), normalize=False) == 2)
        & (compute_distance_to(~invalid_mask) < _CONTOUR_EXTENSION / 2)
    )
    frame = Box(0, 0, *contour_mask.shape)
    for y, x in np.argwhere(ends & (compute_distance_to(invalid_mask) < _CONTOUR_EXTENSION / 2)).tolist():
        window = Box(y, x, y + 1, x + 1).expand(6, frame)
        heading = (y - window.top, x - window.left) - np.argwhere(contour_mask[window.slices]).mean(axis=0)
        if (length := np.hypot(*heading)) > 2:
            y_offset, x_offset = np.rint(heading / length * _CONTOUR_EXTENSION).astype(int).tolist()
            cv2.line(raster, (x, y), (x + x_offset, y + y_offset), 1)
    return raster > 0


def _solve_laplace(values: np.ndarray, known_mask: np.ndarray, barrier_mask: np.ndarray) -> list[np.ndarray]:
    """Harmonic inpainting of `values` (H, W, 3) outside `known_mask`, in which `barrier_mask` conducts almost
    nothing.

    Returns:
        The filled values, and the expected length (H, W, 1) of a random walk from each pixel to a known one.
    """
    return np.split(
        _solve_poisson(np.dstack([values, np.zeros_like(values[..., 0])]), known_mask, barrier_mask, 1),
        [3],
        axis=-1,
    )


def _solve_poisson(
    values: np.ndarray, known_mask: np.ndarray, barrier_mask: np.ndarray, pixel_area: int
) -> np.ndarray:
    """Solve directly for `values` (H, W, 4), or if there are too many unknowns, at half the resolution
    and relax.
    """
    conductance = np.where(barrier_mask, np.float32(_BARRIER_CONDUCTANCE), np.float32(1))
    source_term = np.array([0, 0, 0, pixel_area], np.float32)
    if np.count_nonzero(~known_mask) > _MAX_UNKNOWN_COUNT:
        halves, fractions = downsample_masked(values[..., :3] * known_mask[..., None], ~known_mask, 2)
        field = _solve_poisson(
            np.dstack([halves, np.zeros_like(fractions)]),
            fractions > 0,
            compute_block_means(barrier_mask, 2) > 0,
            4 * pixel_area,
        )
        field = field.repeat(2, 0).repeat(2, 1)[: len(known_mask), : known_mask.shape[1]]
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)).astype(np.float32)
        total = cv2.filter2D(conductance, -1, cross)[..., None]
        for _ in range(_RELAXATION_COUNT):
            neighbour_mean = cv2.filter2D(field * conductance[..., None], -1, cross) / total
            field = np.where(known_mask[..., None], values, neighbour_mean)
        return field
    indices = np.arange(known_mask.size).reshape(known_mask.shape)
    first, second = (
        np.concatenate([indices[part].ravel(), indices.T[part].ravel()]) for part in (np.s_[:-1], np.s_[1:])
    )
    free = ~known_mask.ravel()
    first, second = (ends[free[first] | free[second]] for ends in (first, second))
    links = scipy.sparse.coo_array(
        (np.minimum(conductance.ravel()[first], conductance.ravel()[second]), (first, second)),
        (known_mask.size,) * 2,
    )
    laplacian = scipy.sparse.csgraph.laplacian((links + links.T).astype(float)).tocsr()[free]
    field = values.reshape(-1, 4).copy()
    solver = scipy.sparse.linalg.splu(laplacian[:, free].tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True})
    field[free] = solver.solve(conductance.reshape(-1, 1)[free] * source_term - laplacian[:, ~free] @ field[~free])
    return field.reshape(values.shape)
