"""The pixels that a gesture or a mask file covers."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from dipst_tf.core.errors import InputError
from dipst_tf.exports.measurements import measure_damage
from dipst_tf.imaging.files import read_raw_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.masks.labels import UNCLASSIFIED, LabelMap
from dipst_tf.masks.parsing import parse_mask

Points = Sequence[tuple[float, float]]
"""Each is x and y from the painting's top left corner."""


def rasterize_stroke(points: Points, width: float, frame: Box) -> tuple[Box, np.ndarray]:
    """Return the box and the boolean mask of a round brush of `width` pixels, moved along `points`."""
    (left, top), (right, bottom) = np.clip([np.min(points, 0), np.max(points, 0)], 0, frame[:1:-1])
    box = Box(int(top), int(left), int(bottom) + 1, int(right) + 1).expand(int(width), frame)
    layer = Image.new("1", (box.width, box.height))
    draw = ImageDraw.Draw(layer)
    path = [(int(x // 1) - box.left, int(y // 1) - box.top) for x, y in points]
    draw.line(path + path[-1:], 1, round(width))
    for point in path:
        draw.circle(point, (width - 1) / 2, 1)
    return box, np.array(layer)


def flood_select(
    painting: np.ndarray, barrier_mask: np.ndarray, point: tuple[float, float], tolerance: int
) -> np.ndarray:
    """Return the (H, W) mask of the pixels of uint8 `painting` that connect to `point` within `tolerance`, outside
    `barrier_mask`.
    """
    x = int(point[0] // 1)
    y = int(point[1] // 1)
    flood_mask = np.pad(barrier_mask.view(np.uint8), 1)
    if 0 <= y < barrier_mask.shape[0] and 0 <= x < barrier_mask.shape[1]:
        flags = 8 | 2 << 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
        cv2.floodFill(painting.copy(), flood_mask, (x, y), (0,), (tolerance,) * 3, (tolerance,) * 3, flags)
    return flood_mask[1:-1, 1:-1] == 2


def select_component(label_map: np.ndarray, point: tuple[float, float]) -> np.ndarray:
    """Return the (H, W) mask of the component of uint8 `label_map` at `point`. Label 0 has none."""
    return flood_select(label_map, label_map == 0, point, 0)


def read_label_map(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Return the uint8 label map of a mask file, with any exclusions.

    If the polarity is ambiguous, white marks. Shape tells cracks from losses of no given kind, as on a map.
    """
    mask = read_raw_image(path, "mask")
    scan = ImageData(np.broadcast_to(np.uint8(0), (*shape, 1)), "scan")
    try:
        parsed_mask = parse_mask(mask, scan)
    except InputError as error:
        if error.code not in ("ambiguous_polarity", "ambiguous_ignore_label"):  # the user sees these, and decides
            raise
        parsed_mask = parse_mask(mask, scan, "white")
    label_map = LabelMap(np.minimum(parsed_mask.label_map.values, np.uint8(UNCLASSIFIED)))
    return measure_damage(label_map, None, AreaLimit(0)).label_map.values
