"""Measures each loss and crack, and their totals."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from skimage.morphology import skeletonize

from dipst_tf.imaging.regions import Box
from dipst_tf.imaging.resolution import MM_PER_INCH, AreaLimit, Resolution
from dipst_tf.masks.labels import CRACKS, EXCLUDED, LOSSES, UNCLASSIFIED, LabelMap, count_labels

_MAX_CRACK_WIDTH = 7  # pixels
_MIN_CRACK_ASPECT_RATIO = 10  # length over width
_STAIRCASE_CORRECTION = 0.115  # pixels for each change between straight and diagonal steps


class Area(NamedTuple):
    """One loss, one network of cracks, or all specks of a kind. Coordinates are pixels from the top left."""

    number: int | None
    """None for the specks."""
    kind: str
    x: int
    y: int
    """A point in the area, near its centroid."""
    left: int
    top: int
    width: int
    height: int
    area_px: int
    area_cm2: float | None
    length_px: float | None
    length_mm: float | None
    """Of a crack, along all its branches."""
    item_count: int
    """1, or the number of specks."""
    resolution: str | None
    """The one that gave `area_cm2` and `length_mm`, and where it came from."""


class Total(NamedTuple):
    kind: str
    number: int
    """Of areas, specks included."""
    share: float
    area_px: int
    area_cm2: float | None
    length_px: float | None
    length_mm: float | None

    @property
    def amount(self) -> str:
        area = f"{self.area_px:,} px" if self.area_cm2 is None else f"{self.area_cm2:,.2f} cm²"
        length = f"{self.length_mm:,.0f} mm" if self.length_mm else f"{self.length_px or 0:,.0f} px"
        return f"{area}, {self.share:.2%} of the scan" + (f", {length} long" if self.length_px else "")


class Measurements(NamedTuple):
    label_map: LabelMap
    """Without unclassified damage."""
    areas: list[Area]
    """The numbered ones in row-major order, then the specks of each kind."""
    resolution: Resolution | None
    min_area: AreaLimit
    excluded_pixel_count: int

    @property
    def totals(self) -> list[Total]:
        groups = (
            [area for area in self.areas if area.kind == kind] for kind in self.label_map.kind_names.values()
        )
        return [
            Total(
                kind=areas[0].kind,
                number=sum(area.item_count for area in areas),
                share=sum(area.area_px for area in areas) / self.label_map.values.size,
                area_px=sum(area.area_px for area in areas),
                area_cm2=_sum_known([area.area_cm2 for area in areas]),
                length_px=_sum_known([area.length_px for area in areas]),
                length_mm=_sum_known([area.length_mm for area in areas]),
            )
            for areas in groups
            if areas
        ]

    def find_area_number(self, x: int, y: int) -> int | None:
        """Return the number of the area that holds the pixel at `x`, `y`, or None if no numbered one does."""
        values = self.label_map.values
        area_mask = (values == values[y, x]).view(np.uint8)
        cv2.floodFill(area_mask, None, (x, y), 2, flags=8)
        return next((area.number for area in self.areas if area_mask[area.y, area.x] == 2), None)

    @property
    def remarks(self) -> list[str]:
        """What a reader needs to know to interpret the totals."""
        remarks = [f"Sizes are at {self.resolution}."] if self.resolution else []
        if speck_count := sum(area.item_count for area in self.areas if area.number is None):
            remarks.append(f"Specks under {self.min_area} ({speck_count:,}) are in the totals, and not numbered.")
        return remarks


def _sum_known(values: list[float | None]) -> float | None:
    known_values = [value for value in values if value is not None]
    return sum(known_values) if known_values else None


class _Components(NamedTuple):
    """The connected components of one label. Each array has a row for each, after the background's."""

    ids: np.ndarray
    """int32 (H, W)."""
    stats: np.ndarray
    """(N, 5): left, top, width, height and area."""
    centroids: np.ndarray
    is_crack: np.ndarray
    lengths: np.ndarray
    """(N, 2): a crack's length in pixels and in millimetres."""


def measure_damage(label_map: LabelMap, resolution: Resolution | None, min_area: AreaLimit) -> Measurements:
    """Measure the connected components of each kind. Shape decides the kind only of unclassified damage."""
    min_pixel_count = min_area.to_pixels(resolution)
    pixel_counts = count_labels(label_map.values)
    kind_names, values = label_map.kind_names, label_map.values
    areas: list[Area] = []
    for label, kind in kind_names.items():
        if not pixel_counts[label]:
            continue
        damage_mask = label_map.values == label
        components = _find_components(damage_mask, label, resolution)
        kinds = [kind] * len(components.stats)
        if label == UNCLASSIFIED:
            labels = np.where(components.is_crack, np.uint8(CRACKS), np.uint8(LOSSES))
            kinds = [kind_names[label] for label in labels]
            values = values.copy()
            values[damage_mask] = labels[components.ids[damage_mask]]
        areas += _describe_components(components, kinds, resolution)

    large_areas = sorted(
        (area for area in areas if area.area_px >= min_pixel_count), key=lambda area: (area.top, area.left)
    )
    rows = [area._replace(number=number) for number, area in enumerate(large_areas, 1)]
    for kind in kind_names.values():
        if specks := [area for area in areas if area.kind == kind and area.area_px < min_pixel_count]:
            rows.append(_merge_specks(specks))
    classified = LabelMap(values, label_map.class_names)
    return Measurements(classified, rows, resolution, min_area, int(pixel_counts[EXCLUDED]))


def _get_pixel_size(resolution: Resolution | None) -> tuple[float, float]:
    """Return a pixel's width and height in millimetres, or 1 if they are not known."""
    return (MM_PER_INCH / resolution.x, MM_PER_INCH / resolution.y) if resolution else (1.0, 1.0)


def _find_components(damage_mask: np.ndarray, label: int, resolution: Resolution | None) -> _Components:
    """Find the components of `damage_mask` (H, W). Unless `label` decides, a long, thin one is a crack."""
    count, ids, stats, centroids = cv2.connectedComponentsWithStats(damage_mask.view(np.uint8))
    ids = np.asarray(ids, np.int32)
    is_crack = np.full(count, label == CRACKS)
    if label not in (CRACKS, LOSSES):
        wide_mask = cv2.erode(damage_mask.view(np.uint8), np.ones((_MAX_CRACK_WIDTH + 1,) * 2, np.uint8)) > 0
        is_crack = np.bincount(ids[wide_mask], minlength=count) == 0
        is_crack &= stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) >= _MIN_CRACK_ASPECT_RATIO
    is_crack[0] = False
    lengths = _measure_skeleton_lengths(ids, is_crack, _get_pixel_size(resolution))
    if label != CRACKS:
        is_crack &= lengths[:, 0] ** 2 >= _MIN_CRACK_ASPECT_RATIO * stats[:, cv2.CC_STAT_AREA]
    return _Components(ids, stats, centroids, is_crack, lengths)


def _describe_components(
    components: _Components, kinds: list[str], resolution: Resolution | None
) -> Iterator[Area]:
    pixel_width, pixel_height = _get_pixel_size(resolution)
    resolution_text = str(resolution) if resolution else None
    for index in range(1, len(kinds)):
        left, top, width, height, pixel_count = components.stats[index].tolist()
        box = Box(top, left, top + height, left + width)
        x, y = _find_interior_point(components.ids, index, components.centroids[index], box)
        length_px = length_mm = None
        if components.is_crack[index]:
            length_px, length_mm = components.lengths[index].round(1).tolist()
        yield Area(
            number=None,
            kind=kinds[index],
            x=x,
            y=y,
            left=left,
            top=top,
            width=width,
            height=height,
            area_px=pixel_count,
            area_cm2=pixel_count * pixel_width * pixel_height / 100 if resolution else None,
            length_px=length_px,
            length_mm=length_mm if resolution else None,
            item_count=1,
            resolution=resolution_text,
        )


def _merge_specks(specks: list[Area]) -> Area:
    """Return one row with the sums of `specks`, the box around them all, and the point of the largest."""
    left, top = min(speck.left for speck in specks), min(speck.top for speck in specks)
    return max(specks, key=lambda speck: speck.area_px)._replace(
        left=left,
        top=top,
        width=max(speck.left + speck.width for speck in specks) - left,
        height=max(speck.top + speck.height for speck in specks) - top,
        area_px=sum(speck.area_px for speck in specks),
        area_cm2=_sum_known([speck.area_cm2 for speck in specks]),
        length_px=_sum_known([speck.length_px for speck in specks]),
        length_mm=_sum_known([speck.length_mm for speck in specks]),
        item_count=len(specks),
    )


def _measure_skeleton_lengths(
    labels: np.ndarray, is_selected: np.ndarray, pixel_size: tuple[float, float]
) -> np.ndarray:
    """Return (N, 2): the skeleton length of each selected label of `labels` (H, W), in pixels and in units of
    `pixel_size`.
    """
    lengths = np.zeros((len(is_selected), 2))
    if not is_selected.any():
        return lengths
    selected_mask = np.concatenate(
        [is_selected[rows] for rows in np.array_split(labels, 1 + labels.size // 2**22)]
    )
    skeleton = np.pad(skeletonize(selected_mask), 1)
    rows, columns = np.nonzero(skeleton)
    point_labels = labels[rows - 1, columns - 1]
    for y_step, x_step in ((0, 1), (1, 0), (1, 1), (1, -1)):
        is_linked = skeleton[rows + y_step, columns + x_step]
        if y_step and x_step:  # a diagonal link is skipped where two straight links join the same pixels
            is_linked &= ~skeleton[rows + y_step, columns] & ~skeleton[rows, columns + x_step]
        steps = np.bincount(point_labels[is_linked], minlength=len(is_selected))
        lengths += np.outer(
            steps, [np.hypot(y_step, x_step), np.hypot(y_step * pixel_size[1], x_step * pixel_size[0])]
        )
    # A digital line overestimates its length at each change between straight and diagonal steps.
    straight, diagonal = (
        np.any([skeleton[rows + y_step, columns + x_step] for y_step, x_step in directions], axis=0)
        for directions in (((0, 1), (1, 0), (0, -1), (-1, 0)), ((1, 1), (1, -1), (-1, 1), (-1, -1)))
    )
    changes = np.bincount(point_labels[straight & diagonal], minlength=len(is_selected))
    return lengths + np.outer(1 - _STAIRCASE_CORRECTION * changes, [1, np.mean(pixel_size)])


def _find_interior_point(labels: np.ndarray, label: int, centre: np.ndarray, box: Box) -> tuple[int, int]:
    """Return the (x, y) `centre` if `labels` (H, W) has `label` there, and otherwise the nearest such point in its
    row.
    """
    x, y = round(centre[0]), round(centre[1])
    if labels[y, x] != label:
        columns = box.left + np.flatnonzero(labels[y, box.left : box.right] == label)
        x = int(columns[abs(columns - x).argmin()])
    return x, y
