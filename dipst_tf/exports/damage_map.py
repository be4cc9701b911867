"""The damage map, as CSV, SVG and PNG."""

import csv
import dataclasses
import functools
import io
import itertools
import math
import os
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from dipst_tf.core.atomic import write_batch_atomically
from dipst_tf.exports.markup import encode_data_url, escape_csv_cell, render_template
from dipst_tf.exports.measurements import Area, Measurements, Total
from dipst_tf.imaging.files import check_map_output, get_file_ids
from dipst_tf.imaging.regions import resize_labels
from dipst_tf.imaging.resolution import MM_PER_INCH
from dipst_tf.masks.labels import EXCLUDED, LABELS_BY_NAME

# Okabe and Ito's, which the colour-blind can tell apart. Cracks and losses come first.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442", "#000000"
_EXCLUDED_COLOUR = "#606060"
_METRIC_FIELDS = "area_cm2", "length_mm", "resolution"
_MIN_SIZE = 1200  # pixels
_MAX_SIZE = 2400  # pixels
_MAX_LABEL_COUNT = 400
_TEXT_LINES_PER_SIDE = 52  # the numbers are then 6 points or more on A4


class _Label(NamedTuple):
    x: float
    y: float
    number: int


@dataclasses.dataclass(frozen=True)
class DamageMap:
    _measurements: Measurements
    _scan: Image.Image
    """Pale and grey, at the image's size."""
    _title: str
    _source_files: tuple[Path, ...] = ()

    @classmethod
    def from_scan(
        cls, scan: Image.Image, measurements: Measurements, title: str, files: tuple[Path, ...] = ()
    ) -> "DamageMap":
        scale = min(max(max(scan.size), _MIN_SIZE), _MAX_SIZE) / max(scan.size)
        size = max(1, round(scan.width * scale)), max(1, round(scan.height * scale))
        background = ImageOps.autocontrast(scan.resize(size, reducing_gap=2).convert("L")).point(
            lambda tone: 150 + tone * 0.41
        )
        return cls(measurements, background, title, files)

    @property
    def areas(self) -> list[Area]:
        return self._measurements.areas

    @property
    def totals(self) -> list[Total]:
        return self._measurements.totals

    @property
    def remarks(self) -> list[str]:
        """Where the resolution came from, and how many specks are not numbered."""
        return self._measurements.remarks

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As .csv, .svg or .png. `force` replaces an existing file, but never an input."""
        path = Path(path)
        check = functools.partial(check_map_output, path, get_file_ids(self._source_files), force)
        encoders = {".csv": self._encode_csv, ".svg": self._encode_svg, ".png": self._encode_png}
        with write_batch_atomically(path, check) as batch, batch.write(path) as file:
            file.write(encoders[path.suffix.lower()]())

    def picture(self) -> Image.Image:
        """Render the map, with a legend and a scale bar beneath it."""
        pixels = np.array(self._scan.convert("RGB"))
        values = self._measurements.label_map.values
        if self._measurements.excluded_pixel_count:
            pixels[self._resize_exclusions()] = ImageColor.getrgb(_EXCLUDED_COLOUR)
        reduced_labels = resize_labels(values * self._measurements.label_map.damage_mask, self._scan.size)
        for label_value, kind in self._measurements.label_map.kind_names.items():
            if kind in self._kind_colours:
                pixels[reduced_labels == label_value] = ImageColor.getrgb(self._kind_colours[kind])
        line_height, legend, (bar, length) = self._line_height, self._build_legend(), self._build_scale_bar()
        font, small_font = (
            ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), fraction * line_height)
            for fraction in (0.75, 0.6)
        )
        width = max(self._scan.width, *(round(font.getlength(text) + 3 * line_height) for _, text in legend))
        legend_height = round((len(legend) + 2.5) * 1.3 * line_height)
        page = Image.new("RGB", (width, self._scan.height + legend_height), "white")
        page.paste(Image.fromarray(pixels))
        draw = ImageDraw.Draw(page)
        for label in self._place_labels():
            draw.text(
                label[:2],
                str(label.number),
                "black",
                small_font,
                "mm",
                stroke_width=round(line_height / 10),
                stroke_fill="white",
            )
        top = self._scan.height + line_height
        draw.rectangle((line_height, top - line_height / 8, line_height + bar, top + line_height / 8), "black")
        draw.text((1.5 * line_height + bar, top), length, "black", font, "lm")
        for colour, text in legend:
            top += 1.3 * line_height
            if colour:
                draw.rectangle(
                    (line_height, top - 0.4 * line_height, 1.8 * line_height, top + 0.4 * line_height), colour
                )
            draw.text((2.2 * line_height if colour else line_height, top), text, "black", font, "lm")
        return page

    @property
    def _line_height(self) -> float:
        return max(self._scan.size) / _TEXT_LINES_PER_SIDE

    @property
    def _scale(self) -> float:
        return self._scan.width / self._measurements.label_map.values.shape[1]

    @functools.cached_property
    def _kind_colours(self) -> dict[str, str]:
        present_kinds = [total.kind for total in self.totals]
        has_named_kinds = bool(LABELS_BY_NAME.keys() & present_kinds)
        kinds = dict.fromkeys([*(LABELS_BY_NAME if has_named_kinds else ()), *present_kinds])
        return dict(zip(kinds, itertools.cycle(_COLOURS), strict=False))

    def _resize_exclusions(self) -> np.ndarray:
        """Return the boolean mask of the excluded pixels, at the image's size."""
        return resize_labels(self._measurements.label_map.values == EXCLUDED, self._scan.size)

    def _build_legend(self) -> list[tuple[str | None, str]]:
        lines: list[tuple[str | None, str]] = [
            (self._kind_colours[total.kind], f"{total.kind.capitalize()} ({total.number:,}): {total.amount}")
            for total in self.totals
        ]
        lines = lines or [(None, "No damage is marked.")]
        if excluded_count := self._measurements.excluded_pixel_count:
            fraction = excluded_count / self._measurements.label_map.values.size
            lines.append((_EXCLUDED_COLOUR, f"Excluded: {fraction:.2%} of the scan"))
        lines += [(None, remark) for remark in self.remarks]
        if len(self._place_labels()) < len(self._list_numbered_areas()):
            lines.append((None, "The largest are numbered where there is room. The table lists all."))
        return lines

    def _list_numbered_areas(self) -> list[Area]:
        return [area for area in self.areas if area.number]

    def _build_scale_bar(self) -> tuple[float, str]:
        """Return the bar's length in the image's pixels, and its caption."""
        resolution = self._measurements.resolution
        units = (MM_PER_INCH / resolution.x if resolution else 1) / self._scale
        max_length = self._scan.width / 4 * units
        length = max(step * 10.0 ** math.floor(math.log10(max_length / step)) for step in (1, 2, 5))
        if not resolution:
            return length / units, f"{length:g} px (the resolution is not known)"
        caption = f"{length / 10:g} cm" if length >= 10 else f"{length:g} mm"
        return length / units, caption

    def _place_labels(self) -> list[_Label]:
        """Place the labels of the largest areas first, and skip any that would overlap."""
        labels: list[_Label] = []
        occupied_mask = np.zeros(self._scan.size[::-1], bool)
        line_height = self._line_height
        for area in sorted(self._list_numbered_areas(), key=lambda area: -area.area_px)[: 10 * _MAX_LABEL_COUNT]:
            half_width = 0.22 * line_height * len(str(area.number))
            x, y = (area.x + 0.5) * self._scale, (area.y + 0.5) * self._scale
            if (
                max(area.width, area.height) * self._scale < 3 * line_height
            ):  # beside a small area, so that the label does not hide it
                x = (area.left + area.width) * self._scale + half_width
            x = max(min(x, self._scan.width - half_width), half_width)
            y = max(min(y, self._scan.height - line_height / 2), line_height / 2)
            footprint = occupied_mask[
                max(0, round(y - line_height / 2)) : round(y + line_height / 2),
                max(0, round(x - half_width - line_height / 6)) : round(x + half_width + line_height / 6),
            ]
            if not footprint.any() and len(labels) < _MAX_LABEL_COUNT:
                footprint[:] = True
                labels.append(_Label(x, y, area.number or 0))
        return labels

    def _encode_csv(self) -> bytes:
        fields = [field for field in Area._fields if self._measurements.resolution or field not in _METRIC_FIELDS]
        table = io.StringIO()
        writer = csv.DictWriter(table, fields, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(
            area._asdict() | {"kind": escape_csv_cell(area.kind), "area_cm2": f"{area.area_cm2 or 0:.6f}"}
            for area in self.areas
        )
        return table.getvalue().encode(errors="replace")

    def _encode_png(self) -> bytes:
        file = io.BytesIO()
        self.picture().save(file, "PNG", compress_level=4)
        return file.getvalue()

    def _encode_svg(self) -> bytes:
        label_map, groups = self._measurements.label_map, []
        for label, kind in label_map.kind_names.items():
            if areas := [area for area in self.areas if area.kind == kind]:
                groups.append((kind, self._kind_colours[kind], _trace_areas(label_map.values == label, areas)))
        excluded_mask = label_map.excluded_mask
        bar, length = self._build_scale_bar()
        return render_template(
            "map.svg",
            title=self._title,
            size=label_map.values.shape[::-1],
            excluded=excluded_mask is not None and (_EXCLUDED_COLOUR, _trace_outline(excluded_mask)),
            zoom=self._scale,
            line=self._line_height,
            scan=encode_data_url(self._scan, "JPEG"),
            groups=groups,
            labels=self._place_labels(),
            legend=self._build_legend(),
            bar=bar,
            length=length,
        )


def _trace_areas(damage_mask: np.ndarray, areas: list[Area]) -> list[tuple[int | None, str]]:
    """Return the number and the SVG path of each of `areas`, which together cover `damage_mask` (H, W).

    Each numbered area is erased from `damage_mask`, so that the specks remain.
    """
    shapes = []
    for area in areas:
        crop = damage_mask[area.top : area.top + area.height, area.left : area.left + area.width]
        area_mask = np.zeros_like(crop) if area.number else crop
        if area.number and crop[area.y - area.top, area.x - area.left]:  # not erased with an area that it touches
            flooded = crop.astype(np.uint8)
            cv2.floodFill(flooded, None, (area.x - area.left, area.y - area.top), 2, flags=8)
            area_mask = flooded == 2
            crop[area_mask] = False
        shapes.append((area.number, _trace_outline(area_mask, (area.left, area.top))))
    return shapes


def _trace_outline(mask: np.ndarray, offset: tuple[int, int] = (0, 0)) -> str:
    """Return an SVG path through the boundary pixels of `mask` (H, W), moved by an (x, y) `offset`."""
    rings, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=offset)
    return "".join("M" + " ".join(map(str, ring.ravel().tolist())) + "z" for ring in rings)
