"""Reads the control points that register a guide: pairs of matching points in the painting and in the guide."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.image_data import ImageData

Points = str | os.PathLike[str] | Sequence[Sequence[float]] | np.ndarray

_AXIS_PATTERN = re.compile(r"(?i)(?:^|[^a-z]|guide|scan|painting)([xy])(?:$|[^a-z]|guide|scan|painting)")
_PAINTING_PATTERN = re.compile(r"(?i)scan|painting")


def read_points(source: Points, painting: ImageData, guide: ImageData) -> np.ndarray:
    """Return control points (N, 4): the painting's x and y, then the guide's."""
    name = f"guide points {os.fspath(source)}" if isinstance(source, str | os.PathLike) else "guide points"
    try:
        points = np.array(
            _parse_point_rows(Path(source)) if isinstance(source, str | os.PathLike) else source, float
        )
        points = points.reshape(len(points), 4)
    except OSError as error:
        raise InputError(f"Cannot read the {name}: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read the {name} ({error}). Give four numbers a line: the scan's x and y, then the guide's."
        ) from error
    if len(points) < 4:
        raise InputError(f"The {name} are {len(points)} pairs. Give four or more, spread over the painting.")
    for pair, image in ((points[:, :2], painting), (points[:, 2:], guide)):
        is_outside = ~((pair >= -1) & (pair <= image.pixels.shape[1::-1])).all(axis=1)
        if is_outside.any():
            x, y = pair[is_outside][0]
            raise InputError(f"In the {name}, {x:g}, {y:g} lies outside the {image.name}, which is {image.size}.")
        if np.linalg.svd(pair - pair.mean(axis=0), compute_uv=False)[1] < 0.01 * max(image.pixels.shape):
            raise InputError(f"The {name} lie along one line. Spread them over the painting.")
    return points


def _parse_point_rows(path: Path) -> list[list[float]]:
    """Parse rows of four numbers. A heading gives their order, and columns of labels are ignored."""
    rows: list[list[float]] = []
    columns = None
    for line_number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        cells = _split_cells(line)
        numbers = [cell for cell in cells if re.match(r"[-+.]?\d", cell)]
        if len(numbers) < 3 and (not numbers or numbers[0] != cells[0]):
            columns = _find_columns(cells, line_number) or columns
            continue
        if columns and max(columns) < len(cells):
            numbers = [cells[column] for column in columns]
        if len(numbers) == 3 and len(cells) == 4:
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
    if not re.search(r"(?i)[a-z\"]", line) and ",," not in line and not re.search(r"^,|,$", line):
        return line.replace(",", " ").split()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter="," if "," in line else " ", skipinitialspace=True))
    ]


def _find_columns(names: list[str], line_number: int) -> list[int] | None:
    """Return the indices of the painting's x and y and the guide's in a heading, or None if it names no axes."""
    axes = {index: match[1].lower() for index, name in enumerate(names) if (match := _AXIS_PATTERN.search(name))}
    if len(axes) < 2:
        return None
    if sorted(axes.values()) != list("xxyy"):
        raise ValueError(f"line {line_number} does not name two x and two y columns")
    # The sort is stable, so without these words the painting's columns are the first.
    indices = sorted(
        axes, key=lambda index: ("guide" in names[index].lower(), not _PAINTING_PATTERN.search(names[index]))
    )
    x_columns, y_columns = ([index for index in indices if axes[index] == axis] for axis in "xy")
    return [x_columns[0], y_columns[0], x_columns[1], y_columns[1]]
