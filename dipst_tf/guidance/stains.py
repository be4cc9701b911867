"""Stain removal, with the scan as its own guide: the structure is kept, and only the colour is corrected."""

import cv2
import numpy as np
import scipy

from dipst_tf.imaging.filters import blur, blur_masked, compute_distance_to, inpaint_harmonic
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.morphology import select_seeded_components
from dipst_tf.imaging.regions import Box

_TRIM_FRACTION = 0.25  # of the steps at each end, which are the painting's own edges
_LOG_OFFSET = 0.03  # a stain is multiplicative, so the work is on log(colour + this)
_MARGIN = 16  # pixels
_EDGE_UNCERTAINTY = 2  # pixels
_MAX_EDGE_WIDTH = 24  # pixels
_MIN_Z_SCORE = 4.0


def remove_stains(scan: np.ndarray, stain_mask: np.ndarray, invalid_mask: np.ndarray) -> GuidanceMap:
    """Return float `scan` (H, W, 3) as a guidance map, with the colour cast in `stain_mask` (H, W) removed."""
    log_colours = np.log(np.nan_to_num(scan).clip(0) + np.float32(_LOG_OFFSET))
    frame = Box(0, 0, *stain_mask.shape)
    cleaned = log_colours.copy()
    stain_ids = scipy.ndimage.label(stain_mask)[0]
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(stain_ids), 1):
        box = Box(rows.start, columns.start, rows.stop, columns.stop).expand(_MARGIN, frame).slices
        marked_mask, intact_mask = stain_ids[box] == label, ~invalid_mask[box]
        if intact_mask.any():
            cleaned[box][marked_mask] -= _estimate_discolouration(log_colours[box], marked_mask, intact_mask)[
                marked_mask
            ]
    confidence = np.ones_like(scan[..., :1])
    return GuidanceMap(np.exp(cleaned) - np.float32(_LOG_OFFSET), confidence, np.zeros_like(scan))


def _estimate_discolouration(
    log_colours: np.ndarray, marked_mask: np.ndarray, intact_mask: np.ndarray
) -> np.ndarray:
    """Return the stain's offset (H, W, 3) to `log_colours`, by summing consistent steps between rings of
    `marked_mask`.
    """
    stain_mask = _segment_stain(log_colours, marked_mask, intact_mask)
    rings = np.rint(np.where(stain_mask, compute_distance_to(~stain_mask), 1 - compute_distance_to(stain_mask)))
    rings[~marked_mask] = np.where(intact_mask[~marked_mask], rings[marked_mask].min() - 1, -np.inf)
    # Between rings, the painting's steps have random signs, and the stain's have one sign.
    change = np.zeros_like(log_colours)
    first_ring = max(int(rings[marked_mask].min()), -_MARGIN // 2)
    for ring in range(first_ring, min(int(rings.max()), _MAX_EDGE_WIDTH) + 1):
        # An estimated edge is spread over several rings, so it is crossed in one step.
        at_edge = stain_mask is not marked_mask and ring == _EDGE_UNCERTAINTY + 1
        outer_mask = (rings < (-_EDGE_UNCERTAINTY if at_edge else ring)) & np.isfinite(rings)
        max_distance = 2 + 3 * _EDGE_UNCERTAINTY * at_edge
        ring_mask = (rings == ring) & marked_mask & (compute_distance_to(outer_mask) < max_distance)
        if ring_mask.any():
            outer_colours = blur_masked(
                log_colours - change, outer_mask, 1.5 * _EDGE_UNCERTAINTY if at_edge else 0.7
            )
            steps = (log_colours - change - outer_colours)[ring_mask]
            mean_step = scipy.stats.trim_mean(steps, _TRIM_FRACTION)
            if at_edge or (abs(mean_step) * len(steps) ** 0.5 > _MIN_Z_SCORE * steps.std(axis=0)).any():
                change[(rings >= ring) & marked_mask] += mean_step
    if stain_mask is not marked_mask and (seam := marked_mask & (abs(rings) <= _EDGE_UNCERTAINTY)).any():
        # The edge is an estimate, so each pixel on it gets the correction that best matches its neighbours.
        full_change = change[rings == rings.max()][0]
        residual = (log_colours - change - inpaint_harmonic(log_colours - change, seam))[seam]
        change[seam] += np.outer(residual @ full_change / (full_change @ full_change + 1e-6), full_change)
    # The residual along the stain's edge is interpolated inwards.
    edge = marked_mask & (compute_distance_to(intact_mask) < 1.5)
    edge_residual = blur_masked(
        (log_colours - change - blur_masked(log_colours, intact_mask, 0.7)).clip(-0.1, 0.1), edge, 10
    )
    return change + inpaint_harmonic(edge_residual * edge[..., None], ~edge) if edge.any() else change


def _segment_stain(log_colours: np.ndarray, marked_mask: np.ndarray, intact_mask: np.ndarray) -> np.ndarray:
    """Return `marked_mask` (H, W) itself if the stain reaches its edge, and otherwise its part with the stain's
    colour.
    """
    depth = compute_distance_to(~marked_mask)
    outside_distance = compute_distance_to(marked_mask)
    core_mask = depth > depth.max() / 2
    edge_mask = marked_mask & (depth <= 2)
    outer_mask = intact_mask & (outside_distance <= 2)
    if depth.max() < 6 or not outer_mask.any():
        return marked_mask
    residual = blur(log_colours - inpaint_harmonic(blur_masked(log_colours, intact_mask, 1.5), ~intact_mask), 1)
    covariance = np.cov(residual[core_mask].T) + 1e-4 * np.eye(3)
    stain_score = residual @ np.linalg.solve(covariance, residual[core_mask].mean(axis=0))
    core_score = np.median(stain_score[core_mask])
    if core_score <= 0 or np.median(stain_score[edge_mask]) - np.median(stain_score[outer_mask]) > core_score / 4:
        return marked_mask
    stain_mask = cv2.medianBlur(((stain_score > core_score / 2) & marked_mask).view(np.uint8), 5) > 0
    stain_mask = scipy.ndimage.binary_fill_holes(select_seeded_components(stain_mask, core_mask)) & marked_mask
    return stain_mask if stain_mask.any() else marked_mask
