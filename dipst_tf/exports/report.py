"""The treatment report: one self-contained HTML page."""

import datetime
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from dipst_tf.exports.close_ups import CLOSE_UPS, select_close_ups
from dipst_tf.exports.damage_map import DamageMap
from dipst_tf.exports.markup import encode_data_url, render_template
from dipst_tf.exports.measurements import Area, Measurements, measure_damage
from dipst_tf.exports.result_data import ResultData
from dipst_tf.imaging.colour import render_for_display, render_values_for_display
from dipst_tf.imaging.pixels import gather_pixels
from dipst_tf.imaging.regions import Box, resize_labels
from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.masks.labels import LabelMap
from dipst_tf.methods.history import TOTAL
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.fill import Fill
from dipst_tf.treatment.parts import Mask

_PREVIEW_SIZE = 1600  # pixels
_OUTLINE_COLOUR = (255, 0, 255, 255)
# RGB for: not filled, no guidance, sketch, guide.
_SOURCE_TINTS = np.array([(0, 0, 0), (255, 150, 0), (220, 90, 200), (0, 150, 255)], np.uint8)


def measure_result(result: ResultData) -> Measurements:
    """Measure the treatment's survey, at its resolution."""
    canvas = Canvas(result.treatment, result.image)
    return measure_damage(
        canvas.read_labels(), canvas.resolution, AreaLimit.parse(result.treatment.report.min_area)
    )


def render_report(result: ResultData, file_name: str) -> bytes:
    """Return the page as UTF-8."""
    result_image, treatment, computed = result.image, result.treatment, result.variants[0].computed
    filled_mask, changed_mask = result.filled_mask, result.find_layer_pixels()
    restored = render_for_display(result_image, result.encoding)
    scale = min(1, _PREVIEW_SIZE / max(restored.size))
    size = max(1, round(restored.width * scale)), max(1, round(restored.height * scale))
    pixels, boxes = (
        np.array(restored),
        select_close_ups(
            filled_mask if filled_mask.any() else changed_mask, treatment.report.text.get(CLOSE_UPS, "")
        ),
    )
    restored = restored.resize(size, reducing_gap=3)
    details = [Image.fromarray(pixels[box.slices]).copy() for box in boxes]
    fill = pixels[changed_mask]
    if len(fill):
        scan_values = gather_pixels(result.scan_picture, changed_mask)  # type: ignore[arg-type]
        pixels[changed_mask] = render_values_for_display(scan_values, result_image, result.encoding)
    pairs = [
        (encode_data_url(Image.fromarray(pixels[box.slices])), encode_data_url(detail))
        for box, detail in zip(boxes, details, strict=True)
    ]
    damaged = Image.fromarray(pixels).resize(size, reducing_gap=3)
    del pixels

    measurements = measure_result(result)
    return render_template(
        "report.html",
        file_name=file_name,
        text=treatment.report.text,
        record=result.record,
        treatment=treatment,
        format_date=_format_local_date,
        size=filled_mask.shape[::-1],
        filled=int(np.count_nonzero(filled_mask)),
        changeable=len(fill),
        resolution=measurements.resolution,
        fills=_describe_fills(result, restored),
        list_areas=lambda region: _list_areas(region, measurements),
        previews=[encode_data_url(damaged), encode_data_url(restored)],
        outline=encode_data_url(_render_outline(filled_mask, size)),
        damage_map=encode_data_url(DamageMap.from_scan(damaged, measurements, "").picture()),
        totals=measurements.totals,
        remarks=measurements.remarks,
        layer=encode_data_url(_render_fill_layer(fill, changed_mask)),
        close_ups=list(zip(string.ascii_uppercase, boxes, pairs, strict=False)),
        curves=_build_polylines(
            [optimization.losses[TOTAL] for optimization in (computed.optimizations if computed else [])]
        ),
    )


def _format_local_date(utc_time: str) -> str:
    """Return the date of an ISO 8601 time in this computer's zone, and name that zone."""
    local_time = datetime.datetime.fromisoformat(utc_time).astimezone()
    return f"{local_time:%Y-%m-%d} (UTC{local_time:%:z})"


class _FillAccount(NamedTuple):
    fill: Fill
    shown_count: int
    """Its pixels that the presentation does not hide."""
    covered_count: int
    """Those of them that a later fill replaced."""
    guide_url: str | None
    sources_url: str | None


def _describe_fills(result: ResultData, preview: Image.Image) -> list[_FillAccount]:
    fill_numbers = Canvas(result.treatment, result.image).last_fill_numbers
    accounts = []
    for number, (fill, layer) in enumerate(
        zip(result.treatment.fills, result.variants[0].layers, strict=False), 1
    ):
        used_roles = fill.list_used_inputs()
        guide = fill.evidence and "guide" in used_roles and fill.evidence.decode_guide()
        sources = fill.evidence and {"guide", "sketch"} & {*used_roles} and fill.evidence.decode_sources()
        accounts.append(
            _FillAccount(
                fill=fill,
                shown_count=sum(len(patch.values) for patch in layer.patches),
                covered_count=sum(
                    int((fill_numbers[box.slices][mask] > number).sum()) for box, mask, _ in layer.patches
                ),
                guide_url=encode_data_url(guide, "JPEG") if guide else None,
                sources_url=encode_data_url(_render_guidance_sources(preview, sources), "JPEG")
                if sources
                else None,
            )
        )
    return accounts


def _list_areas(region: Mask, measurements: Measurements) -> list[Area]:
    """Measure each component of `region`, and give it the number of the damage map's area that holds it."""
    label_map = LabelMap.from_mask(region.read(Box(0, 0, *measurements.label_map.values.shape)))
    areas = measure_damage(label_map, measurements.resolution, AreaLimit(0)).areas
    damage_mask = label_map.damage_mask & measurements.label_map.damage_mask

    def find_number(area: Area) -> int | None:
        """Use the nearest damaged pixel, since the area's own point may lie in a margin."""
        box = Box(0, 0, area.height, area.width).translate(area.top, area.left)
        if not len(points := np.argwhere(damage_mask[box.slices]) + box[:2]):
            return None
        y, x = points[abs(points - (area.y, area.x)).sum(axis=1).argmin()].tolist()
        return measurements.find_area_number(x, y)

    return [area._replace(number=find_number(area)) for area in areas]


def _render_fill_layer(fill: np.ndarray, filled_mask: np.ndarray) -> Image.Image:
    """Return an RGBA image with the uint8 colours `fill` (N, 3) at the True pixels of `filled_mask` (H, W)."""
    layer = np.zeros((*filled_mask.shape, 4), np.uint8)
    layer[filled_mask] = np.insert(fill, 3, 255, axis=1)
    return Image.fromarray(layer)


def _render_outline(hole_mask: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Return an RGBA image of `size` with the outline of `hole_mask` (H, W)."""
    small = resize_labels(hole_mask, size)
    edge = ndimage.binary_dilation(small, iterations=1 + max(size) // 1000) & ~small
    return Image.fromarray(edge[..., None] * np.array(_OUTLINE_COLOUR, np.uint8))


def _render_guidance_sources(preview: Image.Image, sources: Image.Image) -> Image.Image:
    """Return `preview` in grey, with each filled pixel tinted by its value in `sources`."""
    source_ids = np.array(sources.convert("L").resize(preview.size, Image.Resampling.NEAREST))
    tints = _SOURCE_TINTS.take(source_ids, axis=0, mode="clip")
    grey = np.array(preview.convert("L").convert("RGB"))
    return Image.fromarray(np.where(source_ids[..., None], grey // 3 + tints // 3 * 2, grey))


def _build_polylines(curves: Sequence[Sequence[float]]) -> dict | None:
    """Return each optimisation's objective as SVG points, on one logarithmic scale in a 100 x 100 box."""
    if not curves:
        return None
    logs = [np.log(np.maximum(curve, 1e-9)) for curve in curves]
    low = min(map(min, logs))
    high = max(map(max, logs))
    steps = max(map(len, logs)) - 1
    lines = [
        " ".join(
            f"{100 * step / steps:.2f},{100 * (high - value) / (high - low or 1):.2f}"
            for step, value in enumerate(log)
        )
        for log in logs
    ]
    return {"lines": lines, "low": np.exp(low), "high": np.exp(high), "steps": steps}
