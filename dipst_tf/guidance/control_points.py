"""Reads the control points that register a guide: pairs of matching points in the painting and in the guide."""

import csv
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Message
from dipst_tf.imaging.image_data import ImageData

Points = str | os.PathLike[str] | Sequence[Sequence[float]] | np.ndarray

_PAINTING_WORDS = {"scan", "painting", "damaged", "current", "today", "now", "after"}
_GUIDE_WORDS = {"guide", "photo", "photograph", "infrared", "ir", "copy", "drawing", "print"}
_GUIDE_WORDS |= {"reference", "ref", "archive", "old", "before"}
_UNIT_WORDS = {"px", "pixel", "pixels", "in", "coordinate", "coord", "position", "pos"}
_KNOWN_WORD = "|".join(sorted(_PAINTING_WORDS | _GUIDE_WORDS, key=lambda word: (-len(word), word)))
_JOINED_NAME_PATTERN = re.compile(rf"({_KNOWN_WORD})([xy])|([xy])({_KNOWN_WORD})")
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

log = logging.getLogger(__name__)


def read_points(source: Points, painting: ImageData, guide: ImageData) -> np.ndarray:
    """Return control points (N, 4): the painting's x and y, then the guide's."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = f"guide points {path}" if path else "guide points"

    def make_error(text: str, code: str) -> InputError:
        return InputError(text, code=code, parameter="guide_points", value=path or source)

    try:
        points = np.array(_parse_point_rows(path) if path else source, float)
        points = points.reshape(len(points), 4)
    except OSError as error:
        raise make_error(f"Cannot read the {name}: {error.strerror}.", "file_unreadable") from error
    except (ValueError, TypeError, csv.Error) as error:
        raise make_error(
            f"Cannot read the {name} ({error}). Give four numbers a line: the scan's x and y, then the guide's.",
            "control_points_malformed",
        ) from error
    if len(points) < 4:
        raise make_error(
            f"The {name} are {len(points)} pairs. Give four or more, spread over the painting.",
            "control_points_too_few",
        )
    for pair, image in ((points[:, :2], painting), (points[:, 2:], guide)):
        is_outside = ~((pair >= -1) & (pair <= image.pixels.shape[1::-1])).all(axis=1)
        if is_outside.any():
            x, y = pair[is_outside][0]
            raise make_error(
                f"In the {name}, {x:g}, {y:g} lies outside the {image.name}, which is {image.size}.",
                "control_points_outside",
            )
        if np.linalg.svd(pair - pair.mean(axis=0), compute_uv=False)[1] < 0.01 * max(image.pixels.shape):
            raise make_error(
                f"The {name} lie along one line. Spread them over the painting.", "control_points_collinear"
            )
    return points


def _parse_point_rows(path: Path) -> list[list[float]]:
    """Parse rows of four numbers. A heading gives their order, and columns of labels are ignored."""
    text = path.read_text("utf-8-sig", errors="replace")  # labels are ignored, so their encoding does not matter
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    rows: list[list[float]] = []
    heading: list[str] = []
    columns: list[int] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        cells = _split_cells(line)
        numeric_cells = [cell for cell in cells if re.match(r"[-+.]?\d", cell)]
        if len(numeric_cells) < 3 and (not numeric_cells or numeric_cells[0] != cells[0]):
            if found_columns := _find_columns(cells, line_number):
                heading, columns = cells, found_columns
            elif re.search(r"(, *[-+.\d]+){4}", line):  # it would be skipped as a title
                raise ValueError(f"line {line_number} has both commas and a semicolon or tab")
            continue
        numbers = [cell for cell in cells if _NUMBER_PATTERN.fullmatch(cell)]
        # Between spaces, a label of several words shifts the columns after it.
        is_shifted = columns and min(columns) > 0 and len(cells) != len(heading) and not re.search(r"[,;\t]", line)
        if columns and max(columns) < len(cells) and not is_shifted:
            numbers = [cells[column] for column in columns]
        elif columns and len(numbers) == 4:
            numbers = [numbers[sorted(columns).index(column)] for column in columns]
        if len(numbers) < 4 and len(cells) == 4:
            numbers = cells  # so that the error names the cell that is no number
        if len(numbers) != 4:
            raise ValueError(f"line {line_number} has {len(numbers)} values")
        rows.append([float(number) for number in numbers])
    return rows


def _split_cells(line: str) -> list[str]:
    """Split a line at commas or spaces, or at its semicolons or tabs, beside which a comma is a decimal point."""
    line = re.sub(r"[()\[\]]", " ", line).strip(" ")
    if delimiter := re.search(r"[;\t]", line):
        return [cell.strip().replace(",", ".") for cell in next(csv.reader([line], delimiter=delimiter[0]))]
    if not re.search(r"[^-+.,\d\s]|,,|^,|,$", line):
        return line.replace(",", " ").split()
    if "," not in line:  # a heading such as "photo x photo y x y" has names of two words
        for first, second in ("xy", "yx"):
            line = re.sub(rf"(?i)\b(\w\w+) +{first} +\1 +{second}\b", rf"\1_{first} \1_{second}", line)
            line = re.sub(rf"(?i)\b{first} +(\w\w+) +{second} +\1\b", rf"\1_{first} \1_{second}", line)
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter="," if "," in line else " ", skipinitialspace=True))
    ]


def _split_words(name: str) -> list[str]:
    """Return the lower-case words and numbers in a column's `name`, such as photoX, photox or x_1."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[XY])(?=[A-Z][a-z])", " ", name).lower())
    parts: list[str] = []
    for word in words:
        parts += match.groups() if (match := _JOINED_NAME_PATTERN.fullmatch(word)) else [word]
    return [part for part in parts if part and part not in _UNIT_WORDS]


def _find_columns(names: list[str], line_number: int) -> list[int] | None:
    """Return the indices of the painting's x and y and the guide's in a heading, or None if it names no axes."""
    axes, qualifiers = {}, {}
    for index, words in enumerate(map(_split_words, names)):
        if axis := next((word for word in words if word in ("x", "y")), None):
            axes[index], qualifiers[index] = axis, tuple(word for word in words if word != axis)
    if len(axes) < 2:
        return None
    if sorted(axes.values()) != list("xxyy"):
        raise ValueError(f"line {line_number} does not name two x and two y columns")
    # The sort is stable, so columns of equal rank keep their order, the painting's first.
    indices = sorted(axes, key=lambda index: _rank_qualifier(qualifiers[index]))
    x_columns, y_columns = ([index for index in indices if axes[index] == axis] for axis in "xy")
    if (
        qualifiers[x_columns[0]] != qualifiers[y_columns[0]]
        and qualifiers[x_columns[0]] == qualifiers[y_columns[1]]
    ):
        y_columns.reverse()
    words = [word for index in x_columns for word in qualifiers[index] if word.isalpha()]
    if words and not (_PAINTING_WORDS | _GUIDE_WORDS).intersection(words):
        scan_names = f"{names[x_columns[0]]!r} and {names[y_columns[0]]!r}"
        log.info(Message(f"Taking the guide points' columns {scan_names} as the scan's.", code="columns_assumed"))
    return [x_columns[0], y_columns[0], x_columns[1], y_columns[1]]


def _rank_qualifier(words: tuple[str, ...]) -> int:
    """Rank the `words` beside a column's axis, from those that surely name the painting to those for the guide."""
    if "guide" in words:
        return 4
    if _GUIDE_WORDS.intersection(words):
        return 2 if _PAINTING_WORDS.intersection(words) else 3
    if _PAINTING_WORDS.intersection(words):
        return -1
    return int(any(word.isalpha() for word in words))  # a plain x is the painting's
