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
from dipst_tf.imaging.regions import resize_labels
from dipst_tf.imaging.resolution import AreaLimit, resolve_dpi
from dipst_tf.masks.labels import EXCLUDED, LabelMap, count_labels
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.registry import find_method
from dipst_tf.provenance.passes import list_passes
from dipst_tf.provenance.record import Record

_PREVIEW_SIZE = 1600  # pixels
_OUTLINE_COLOUR = (255, 0, 255, 255)
# RGB for: not filled, no guidance, sketch, guide.
_SOURCE_TINTS = np.array([(0, 0, 0), (255, 150, 0), (220, 90, 200), (0, 150, 255)], np.uint8)


def measure_result(result: ResultData) -> Measurements:
    """Measure all that a treatment filled, at its resolution."""
    resolution = resolve_dpi(result.image, result.record.dpi)
    return measure_damage(result.label_map, resolution, AreaLimit.parse(result.record.min_area))


def render_report(result: ResultData, file_name: str) -> bytes:
    """Return the page as UTF-8."""
    result_image = result.image
    record = result.record
    filled_mask, damage_mask = result.filled_mask, result.label_map.damage_mask
    restored = render_for_display(result_image, result.encoding)
    scale = min(1, _PREVIEW_SIZE / max(restored.size))
    size = max(1, round(restored.width * scale)), max(1, round(restored.height * scale))
    pixels, boxes = (
        np.array(restored),
        select_close_ups(damage_mask if damage_mask.any() else filled_mask, record.treatment.get(CLOSE_UPS, "")),
    )
    restored = restored.resize(size, reducing_gap=3)
    details = [Image.fromarray(pixels[box.slices]).copy() for box in boxes]
    fill = pixels[filled_mask]
    if len(fill):
        pixels[filled_mask] = render_values_for_display(result.scan_values, result_image, result.encoding)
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
        text=record.treatment,
        record=record,
        format_date=_format_local_date,
        size=filled_mask.shape[::-1],
        filled=sum(total.area_px for total in measurements.totals),
        changeable=len(fill),
        resolution=measurements.resolution,
        passes=_describe_passes(result, restored, measurements),
        previews=[encode_data_url(damaged), encode_data_url(restored)],
        outline=encode_data_url(_render_outline(damage_mask, size)),
        damage_map=encode_data_url(DamageMap.from_scan(damaged, measurements, "").picture()),
        totals=measurements.totals,
        remarks=measurements.remarks,
        layer=encode_data_url(_render_fill_layer(fill, filled_mask)),
        close_ups=list(zip(string.ascii_uppercase, boxes, pairs, strict=False)),
        curves=_build_polylines([optimization.losses[TOTAL] for optimization in result.variants[0].history]),
    )


def _format_local_date(utc_time: str) -> str:
    """Return the date of an ISO 8601 time in this computer's zone, and name that zone."""
    local_time = datetime.datetime.fromisoformat(utc_time).astimezone()
    return f"{local_time:%Y-%m-%d} (UTC{local_time:%:z})"


class _PassAccount(NamedTuple):
    record: Record
    description: str
    """Of the method."""
    remaining_count: int
    """The pixels that no later pass changed."""
    excluded_count: int
    covered_retouching: str | None
    """The last retouching before this pass."""
    guide_url: str | None
    sources_url: str | None
    lacunae: list[Area]
    """The losses that had this pass's treatment of lacunae. Those on the damage map have their number."""


def _describe_passes(result: ResultData, preview: Image.Image, measurements: Measurements) -> list[_PassAccount]:
    passes = list_passes(result.record)
    remaining_counts = count_labels(result.pass_index_map)[1:]
    accounts, covered_retouching = [], None
    for record, remaining_count in zip(passes, remaining_counts.tolist(), strict=False):
        method = find_method(record.settings["method"], record.settings.get("scope"))
        guide = record.evidence and record.evidence.decode_guide()
        sources = record.evidence and record.evidence.decode_sources()
        excluded_count = 0
        if record.labels_png:
            excluded_count = int(count_labels(record.decode_labels(result.hole_mask.shape).values)[EXCLUDED])
        accounts.append(
            _PassAccount(
                record=record,
                description=(not record.precision and method.description_without_network) or method.description,
                remaining_count=remaining_count,
                excluded_count=excluded_count,
                covered_retouching=covered_retouching,
                guide_url=encode_data_url(guide, "JPEG") if guide else None,
                sources_url=encode_data_url(_render_guidance_sources(preview, sources), "JPEG")
                if sources
                else None,
                lacunae=_list_lacunae(record, measurements),
            )
        )
        covered_retouching = " and ".join(record.retouching_names) or covered_retouching
    return accounts


def _list_lacunae(record: Record, measurements: Measurements) -> list[Area]:
    """Measure each lacuna of a pass, and give it the number of the treatment's area that holds it."""
    if (lacuna_mask := record.decode_lacuna_mask(measurements.label_map.values.shape)) is None:
        return []
    lacunae = measure_damage(LabelMap.from_mask(lacuna_mask), measurements.resolution, AreaLimit(0)).areas
    return [lacuna._replace(number=measurements.find_area_number(lacuna.x, lacuna.y)) for lacuna in lacunae]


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
