"""Finds lacunae whole and to their edges.

The detector recognises a lacuna near its ragged edge, and takes its plain middle for paint. So the scan is
segmented by colour at a reduced size (Felzenszwalb and Huttenlocher 2004), and each large segment is judged by
its best part.
"""

import cv2
import numpy as np
import scipy

from dipst_tf.imaging.filters import compute_distance_to
from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.tiling import split_frame

_REDUCED_SIZE = 384  # pixels on the longer side
_LAB_WEIGHTS = np.array([0.01, 0.015, 0.015], np.float32)
_SEGMENTATION_SCALE = 40
_MIN_SEGMENT_AREA = 20  # reduced pixels
_MIN_LACUNA_AREA = 400  # reduced pixels
_BEST_FRACTION = 0.1  # of a segment, whose mean logit is its score
_CORE_SIZE = 5  # reduced pixels; a smaller spot of high logits is a flake, and says nothing of the paint around it
_MIN_SCORE = 2.0  # logits
_MAX_ROUGHNESS = 2.1  # Lab units; plaster is plainer than paint
_MAX_NEIGHBOUR_STEP = 3.5  # Lab units across the border of two segments of one lacuna
_MAX_NEIGHBOUR_DISTANCE = 6.0  # Lab units between their mean colours
_MIN_NEIGHBOUR_SCORE = -6.0  # logits
_MIN_SUPPORT_LOGIT = -1.5
_SUPPORT_RADIUS_RATIO = 2
_MIN_SUPPORT_RADIUS = 6  # reduced pixels
_MAX_RAGGED_DEPTH = 12  # reduced pixels by which an edge reaches past the inscribed discs
_MAX_HOLE_AREA = 60  # reduced pixels; larger islands may be surviving paint
_INNER_MARGIN = 1.5  # reduced pixels
_OUTER_MARGIN = 4  # reduced pixels
_TILE_SIZE = 2048  # pixels


def find_lacunae(rgb: np.ndarray, loss_logits: np.ndarray) -> np.ndarray | None:
    """Return a boolean (H, W) mask of the lacunae in uint8 sRGB `rgb` (H, W, 3), or None if there are none.

    `loss_logits` (h, w) covers the same scan at any size.
    """
    from skimage.segmentation import felzenszwalb

    scale = min(1, _REDUCED_SIZE / max(rgb.shape))
    size = [max(1, round(length * scale)) for length in rgb.shape[1::-1]]
    logits = cv2.resize(loss_logits, size, interpolation=cv2.INTER_AREA)
    logits = cv2.erode(logits, np.ones((_CORE_SIZE, _CORE_SIZE), np.uint8))
    if np.count_nonzero(logits > _MIN_SCORE) < _BEST_FRACTION * _MIN_LACUNA_AREA / 4:
        return None
    lab = cv2.cvtColor(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) / np.float32(255), cv2.COLOR_RGB2Lab)
    segments = felzenszwalb(lab * _LAB_WEIGHTS, _SEGMENTATION_SCALE, 0.6, _MIN_SEGMENT_AREA)
    areas = np.bincount(segments.ravel())
    scores = scipy.ndimage.labeled_comprehension(logits, segments, range(len(areas)), _score_segment, float, 0)
    roughness = np.linalg.norm(lab - cv2.GaussianBlur(lab, (0, 0), 2), axis=-1)
    is_plain = np.array(scipy.ndimage.median(roughness, segments, range(len(areas)))) < _MAX_ROUGHNESS
    is_lacuna = is_plain & (areas >= _MIN_LACUNA_AREA) & (scores > _MIN_SCORE)
    if not is_lacuna.any():
        return None
    is_lacuna = _join_neighbours(is_lacuna, is_plain & (scores > _MIN_NEIGHBOUR_SCORE), segments, lab)
    reduced_mask = _fill_small_holes(is_lacuna[segments])
    return _snap_to_edges(_remove_unsupported_parts(reduced_mask, logits > _MIN_SUPPORT_LOGIT), rgb)


def _score_segment(logits: np.ndarray) -> float:
    return float(np.sort(logits)[-max(1, round(_BEST_FRACTION * len(logits))) :].mean())


def _join_neighbours(
    is_lacuna: np.ndarray, is_candidate: np.ndarray, segments: np.ndarray, lab: np.ndarray
) -> np.ndarray:
    """Extend `is_lacuna` (N,) over the adjacent candidate `segments` (h, w) of like `lab` (h, w, 3)."""
    count = len(is_lacuna)
    pair_ids, differences = [], []
    for ids, colours in ((segments, lab), (segments.T, lab.swapaxes(0, 1))):
        # The samples lie three pixels apart, on either side of a border's blurred pixels.
        border_mask = ids[1:-2] != ids[2:-1]
        first, second = ids[1:-2][border_mask], ids[2:-1][border_mask]
        pair_ids.append(np.minimum(first, second) * count + np.maximum(first, second))
        differences.append(np.linalg.norm((colours[3:] - colours[:-3])[border_mask], axis=-1))
    pairs, inverse, lengths = np.unique(np.concatenate(pair_ids), return_inverse=True, return_counts=True)
    steps = np.bincount(inverse, np.concatenate(differences)) / lengths
    first, second = np.divmod(pairs, count)
    mean_colours = np.column_stack(
        [scipy.ndimage.mean(lab[..., channel], segments, range(count)) for channel in range(3)]
    )
    is_alike = np.linalg.norm(mean_colours[first] - mean_colours[second], axis=1) < _MAX_NEIGHBOUR_DISTANCE
    is_joined = is_alike & (steps < _MAX_NEIGHBOUR_STEP) & is_candidate[first] & is_candidate[second]
    graph = scipy.sparse.coo_array(
        (np.ones(is_joined.sum()), (first[is_joined], second[is_joined])), (count, count)
    )
    _, group_ids = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return np.isin(group_ids, group_ids[is_lacuna])


def _fill_small_holes(mask: np.ndarray) -> np.ndarray:
    """Return boolean `mask` (h, w) without its small holes."""
    _, ids, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    return mask | (stats[:, cv2.CC_STAT_AREA] <= _MAX_HOLE_AREA)[np.asarray(ids, int)]


def _remove_unsupported_parts(mask: np.ndarray, support_mask: np.ndarray) -> np.ndarray:
    """Keep the discs inscribed in `mask` (h, w) that lie near `support_mask` (h, w), relative to their radius.

    That removes the narrow parts where a segment has leaked into paint of the plaster's colour.
    """
    depth = np.minimum(compute_distance_to(~mask), max(mask.shape))
    is_supported = mask & (
        compute_distance_to(support_mask & mask) <= _SUPPORT_RADIUS_RATIO * depth + _MIN_SUPPORT_RADIUS
    )
    covered = np.zeros(mask.shape, np.uint8)
    for y, x in (2 * np.argwhere(is_supported[::2, ::2])).tolist():
        cv2.circle(covered, (x, y), round(float(depth[y, x])) + _MAX_RAGGED_DEPTH, 1, -1)
    return mask & (covered > 0)


def _snap_to_edges(reduced_mask: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Enlarge `reduced_mask` (h, w) to the size of `rgb` (H, W, 3), with its outline found by a watershed."""
    # A segment stops short of its edge, whose blended pixels form segments of their own.
    inside = compute_distance_to(~reduced_mask) > _INNER_MARGIN
    outside = compute_distance_to(reduced_mask) > _OUTER_MARGIN
    markers = cv2.resize(np.uint8(2) * inside + outside, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    lacuna_mask = markers == 2
    margin = 2 * _OUTER_MARGIN * -(-len(rgb) // len(reduced_mask))
    for tile in split_frame(Box(0, 0, *markers.shape), _TILE_SIZE, margin):
        if not markers[tile.box.slices].all():
            # OpenCV overwrites the outermost pixels, and gives each watershed line -1.
            window_markers = np.pad(markers[tile.window.slices], 1, "edge").astype(np.int32)
            cv2.watershed(np.pad(rgb[tile.window.slices], [(1, 1), (1, 1), (0, 0)], "edge"), window_markers)
            lacuna_mask[tile.box.slices] = window_markers[1:-1, 1:-1][tile.inner_slices] != 1
    return lacuna_mask
