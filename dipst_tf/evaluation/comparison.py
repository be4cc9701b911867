"""Runs several methods over a directory of undamaged paintings and their masks."""

import csv
import io
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.core.settings import Settings
from dipst_tf.evaluation import figures, read_painting, score
from dipst_tf.exports.markup import escape_csv_cell
from dipst_tf.imaging.files import check_output, get_file_ids, write_image
from dipst_tf.imaging.pairing import FilenameIndex, find_images
from dipst_tf.masks.parsing import read_mask
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.pipeline.api import restore

TABLE_FILE = "scores.csv"
FIGURE_FILE = "comparison.png"
COLUMNS = ("case", "method", "psnr", "ssim", "lpips", "detail", "l1", "l2", "seconds")
_DEFAULT_METHODS = ("synthesis", "patch", "tv")


class Row(NamedTuple):
    case: str
    method: str
    scores: Sequence[float]

    def format_cells(self) -> list[str]:
        return [self.case, self.method, *(f"{value:.4f}" for value in self.scores)]


def load_compared_settings(
    methods: Sequence[str], configs: Sequence[str], overrides: Mapping[str, Any]
) -> dict[str, Settings]:
    """Return the settings by their name in the table. An override applies to each config that has its key."""
    sources: dict[str, tuple[str | None, str | None]]
    sources = {method: (method, None) for method in methods or (() if configs else _DEFAULT_METHODS)}
    for config in configs:
        if Path(config).stem in sources:
            raise InputError(
                f"Two recipes would both be called {Path(config).stem}. Rename {config}.",
                code="name_duplicated",
                parameter="config",
                value=config,
            )
        sources[Path(config).stem] = (None, config)
    keys = {name: load_settings(*source).model_dump().keys() for name, source in sources.items()}
    # A key that no config has is passed to all of them, which raises the usual error.
    unknown_keys = set(overrides).difference(*keys.values())
    return {
        name: load_settings(
            *source, {key: overrides[key] for key in overrides.keys() & (keys[name] | unknown_keys)}
        )
        for name, source in sources.items()
    }


def find_cases(directory: Path) -> dict[str, tuple[Path, Path]]:
    """Return the paths of the painting and the mask of each case. A painting without a mask is skipped."""
    paintings, masks = directory / "paintings", directory / "masks"
    for subdirectory in (paintings, masks):
        if not subdirectory.is_dir() or not find_images(subdirectory):
            raise InputError(
                f"There are no images in {subdirectory}. The directory must hold paintings/ and masks/.",
                code="data_missing",
                parameter="directory",
                value=directory,
            )
    mask_names = find_images(masks)
    mask_index = FilenameIndex(masks, mask_names)
    cases = {}
    for name in find_images(paintings):
        if mask := mask_index.find_match(name):
            if (case := Path(name).with_suffix("").as_posix()) in cases:
                raise InputError(
                    f"Two paintings in {paintings} are called {case}. Remove one.",
                    code="name_duplicated",
                    parameter="directory",
                    value=paintings / name,
                )
            cases[case] = paintings / name, mask
    if orphans := {masks / name for name in mask_names} - {mask for _, mask in cases.values()}:
        raise InputError(
            f"The mask {min(orphans)} has no painting of that name in {paintings}.",
            code="mask_unpaired",
            parameter="directory",
            value=min(orphans),
        )
    return cases


def compare_methods(
    directory: Path,
    settings_by_name: Mapping[str, Settings],
    output: Path,
    *,
    holes: str | None = None,
    size: int | None = None,
    force: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[Row]:
    """Write each fill, the table and the image under `output`. The rows end with each method's mean."""
    cases = find_cases(directory)
    fills = {(case, name): output / name / f"{case}.png" for case in cases for name in settings_by_name}
    input_ids = get_file_ids(itertools.chain(*cases.values()))
    for path in (output / TABLE_FILE, output / FIGURE_FILE, *fills.values()):
        check_output(path, input_ids, force=force)
    # Every case is read first, so that a bad one costs no work.
    hole_masks = {
        case: read_mask(mask, read_painting(painting, "painting", size), holes)
        for case, (painting, mask) in cases.items()
    }

    rows: list[Row] = []
    panel_rows = []
    for case, hole_mask in hole_masks.items():
        truth = read_painting(cases[case][0], "painting", size)
        panel_rows.append(
            {
                f"{case}: truth": figures.render_panel(truth.pixels),
                "loss": figures.render_panel(truth.pixels, hole_mask),
            }
        )
        for name, settings in settings_by_name.items():
            start_time = time.perf_counter()
            case_progress = scale_progress(progress, len(rows) / len(fills), 1 / len(fills))
            result = restore(truth.pixels, hole_mask, overrides=settings.model_dump(), progress=case_progress)
            seconds = time.perf_counter() - start_time
            result.save(fills[case, name], force=force)
            scores = score(result.pixels, truth.pixels, hole_mask)
            rows.append(Row(case, name, [*scores.values(), seconds]))
            panel_rows[-1][f"{name}: LPIPS {scores['lpips']:.3f}"] = figures.render_panel(result.pixels)
    means = {
        name: np.mean([row.scores for row in rows if row.method == name], axis=0) for name in settings_by_name
    }
    rows += [Row("mean", name, list(mean)) for name, mean in means.items()]
    _write_table(rows, output / TABLE_FILE)
    write_image(figures.render_grid(panel_rows), output / FIGURE_FILE)
    return rows


def _write_table(rows: Iterable[Row], path: Path) -> None:
    table = io.StringIO()
    cells = (
        Row(escape_csv_cell(row.case), escape_csv_cell(row.method), row.scores).format_cells() for row in rows
    )
    csv.writer(table).writerows([COLUMNS, *cells])
    with write_atomically(path) as file:
        file.write(table.getvalue().encode(errors="replace"))
