"""Estimates a smooth colour for a large hole from the colours that prevail around it."""

import cv2
import numpy as np
import scipy

from dipst_tf.imaging.coarse_field import CoarseField
from dipst_tf.imaging.filters import apply_ramp, blur, compute_distance_to
from dipst_tf.imaging.masked_image import MaskedImage, inpaint_nearest
from dipst_tf.imaging.regions import Box

_GRID_SIZE = 48  # cells along the hole's longer side
_RING_WIDTH = 8  # cells of paint around the hole that are sampled
_MAX_SAMPLE_COUNT = 600
_NEAR_RADIUS = 0.3  # of the hole's depth, over which colours are averaged along its boundary
_FAR_RADIUS = 1.0  # of the hole's depth, for its middle
_FAR_DEPTH = 0.7  # of the hole's depth, from where only the far field counts
_REWEIGHTING_COUNT = 3
_COLOUR_TOLERANCE = 0.2  # on [0, 1]; a sample this far from the field has a quarter of the weight
_AGREEMENT_RANGE = 0.4, 0.6  # mean weights of the samples, over which the far field replaces their mean
_MIN_NEAR_WEIGHT = 0.25


def estimate_background(masked_image: MaskedImage, box: Box, hole_mask: np.ndarray) -> CoarseField:
    """Return a field for the hole that is True in `hole_mask`, which covers `box` at any resolution.

    Its colours are Shepard's inverse-distance interpolation of the valid paint around the hole, reweighted to
    ignore outliers. So a sky or a wall continues, and a figure that touches the hole does not. They are smoother
    towards the middle, and if no smooth field fits most of that paint, they are close to its mean colour.

    Returns:
        Float RGB, and a fourth channel on [0, 1] that is high where the nearest paint has that colour.
    """
    factor = -(-max(box.height, box.width) // _GRID_SIZE)
    window = box.expand(_RING_WIDTH * factor, masked_image.frame)
    if masked_image.invalid_mask[window.slices].all():
        window = masked_image.frame
        factor = max(factor, max(window.height, window.width) // (2 * _GRID_SIZE))
    colours, valid_fraction = masked_image.downsample_region(window, factor)
    inner = Box(*(edge // factor for edge in box.relative_to(window)))
    hole_cells = np.zeros(valid_fraction.shape, bool)
    inner_cells = hole_cells[inner.top : inner.bottom + 1, inner.left : inner.right + 1]
    inner_cells[:] = cv2.resize(
        hole_mask.view(np.uint8) * 255, inner_cells.shape[::-1], interpolation=cv2.INTER_AREA
    )

    is_valid = valid_fraction >= valid_fraction.max() / 2
    distances = compute_distance_to(hole_cells)
    samples = np.argwhere(is_valid & (distances <= distances[is_valid].min() + _RING_WIDTH))
    samples = samples[np.random.default_rng(0).permutation(len(samples))[:_MAX_SAMPLE_COUNT]]
    sample_colours = colours[*samples.T]
    depths = compute_distance_to(is_valid)[..., None]
    max_depth = depths[..., 0].max(where=hole_cells, initial=2)
    squared_distances = scipy.spatial.distance.cdist(np.argwhere(np.ones_like(hole_cells)), samples, "sqeuclidean")
    sample_rows = np.ravel_multi_index(samples.T, hole_cells.shape)

    def interpolate_robustly(radius: float) -> tuple[np.ndarray, np.ndarray]:
        kernel = 1 / np.square(1 + squared_distances / radius**2)
        weights = np.ones(len(samples))
        for _ in range(_REWEIGHTING_COUNT + 1):
            field = kernel @ (weights[:, None] * sample_colours) / (kernel @ weights)[:, None]
            weights = _compute_agreement(field[sample_rows], sample_colours)
        return field.reshape(colours.shape), weights

    near_field, _ = interpolate_robustly(_NEAR_RADIUS * max_depth)
    far_field, far_weights = interpolate_robustly(_FAR_RADIUS * max_depth)
    mean_colour = sample_colours.mean(axis=0)
    smoothness = apply_ramp(far_weights.mean(), *_AGREEMENT_RANGE)
    far_field = mean_colour + smoothness * (far_field - mean_colour)
    near_weight = apply_ramp(depths, _FAR_DEPTH * max_depth, 0) * max(smoothness, _MIN_NEAR_WEIGHT)
    field = far_field + near_weight * (near_field - far_field)
    agreement = blur(
        inpaint_nearest(_compute_agreement(field, colours), ~is_valid)[..., None].astype(np.float32), 1.5
    )
    return CoarseField(np.dstack([field, agreement]).astype(np.float32), window, factor)


def _compute_agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Geman-McClure weight (...), on (0, 1], of the difference of two float RGB arrays (..., 3)."""
    return 1 / np.square(1 + np.square(first - second).sum(axis=-1) / _COLOUR_TOLERANCE**2)
