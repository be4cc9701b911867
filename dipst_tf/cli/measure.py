"""`dipst score`, `dipst styles` and `dipst evaluate`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from dipst_tf import evaluation
from dipst_tf.cli.options import Assignments, Force, Holes, Size
from dipst_tf.cli.terminal import print_status, print_table, show_progress_bar
from dipst_tf.core.config_files import parse_overrides
from dipst_tf.evaluation import comparison, figures
from dipst_tf.imaging.files import check_figure_output, write_image
from dipst_tf.methods.registry import METHOD_NAMES


def score(
    result: Annotated[Path, typer.Argument(help="The restored painting.")],
    truth: Annotated[Path, typer.Argument(help="The painting without the damage.")],
    mask: Annotated[Path, typer.Argument(help="The losses.")],
    holes: Holes = None,
    size: Size = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure a fill against the truth, inside the loss."""
    scores = evaluation.score(result, truth, mask, holes=holes, size=size)
    if as_json:  # JSON has no infinity, which is a perfect fill's PSNR
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
    else:
        print("\n".join(f"{name:<7}{value:.4f}" for name, value in scores.items()))


def compare_styles(
    images: Annotated[list[Path], typer.Argument(help="Two or more paintings.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also draw it, as .png or .tif.")] = None,
    force: Force = False,
) -> None:
    """Print the style distance between each pair of paintings."""
    if output:
        check_figure_output(output, images, force=force)
    with show_progress_bar("Measuring") as progress:
        distances = evaluation.style_distances(images, progress=progress)
    stems = [image.stem for image in images]
    names = stems if len(set(stems)) == len(stems) else [str(image) for image in images]
    print_table(
        ["", *names], ([name, *(f"{d:.2f}" for d in row)] for name, row in zip(names, distances, strict=True))
    )
    if output:
        write_image(figures.render_distance_table(names, distances), output)
        print_status(f"Wrote {output}")


def evaluate(
    folder: Annotated[Path, typer.Argument(help="Holds undamaged paintings/ and masks/ of the same names.")],
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method", metavar="|".join(METHOD_NAMES), help="May be repeated. Default: dipst, patch, tv."
        ),
    ] = None,
    configs: Annotated[
        list[str] | None,
        typer.Option("--config", metavar="NAME|FILE", help="Also run this. May be repeated."),
    ] = None,
    assignments: Assignments = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")] = Path("evaluation"),
    holes: Holes = None,
    size: Size = None,
    force: Force = False,
) -> None:
    """Damage each painting, restore it with each method, and write a table and a side-by-side image."""
    settings_by_name = comparison.load_compared_settings(
        methods or (), configs or (), parse_overrides(assignments or ())
    )
    with show_progress_bar("Evaluating") as progress:
        rows = comparison.compare_methods(
            folder, settings_by_name, output, holes=holes, size=size, force=force, progress=progress
        )
    print_table(comparison.COLUMNS, (row.format_cells() for row in rows))
    print_status(f"Wrote {output / comparison.TABLE_FILE} and {output / comparison.FIGURE_FILE}")
