"""`dipst detect`."""

from pathlib import Path
from typing import Annotated

import typer

from dipst_tf.cli.options import (
    Classes,
    Examples,
    Exclude,
    Extend,
    Force,
    GuidePoints,
    Holes,
    Kind,
    Sensitivity,
    Within,
)
from dipst_tf.cli.terminal import exit_with_failures, show_progress_bar
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import get_file_ids
from dipst_tf.pipeline.batch import FileIds, process_directory
from dipst_tf.pipeline.detect import detect_and_save
from dipst_tf.pipeline.request import GuidedRequest


def detect(
    painting: Annotated[Path, typer.Argument(help="The damaged painting, or a directory of them.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .png mask to write, or a directory.")],
    kind: Kind = None,
    examples: Examples = None,
    extend: Extend = None,
    sensitivity: Sensitivity = 0.5,
    exclude: Exclude = None,
    within: Within = None,
    guide: Annotated[
        Path | None,
        typer.Option(metavar="PICTURE", help="An infrared or ultraviolet image for --examples to learn from."),
    ] = None,
    guide_points: GuidePoints = None,
    holes: Holes = None,
    classes: Classes = None,
    force: Force = False,
) -> None:
    """Find the cracks and losses, and write a mask to check and correct."""
    request = GuidedRequest.from_arguments(locals() | {"detect": True})

    def detect_painting(
        painting_request: GuidedRequest, name: Path, input_ids: FileIds, progress: ProgressCallback
    ) -> None:
        detect_and_save(painting_request, name.with_suffix(".png"), input_ids, progress, force=force)

    with show_progress_bar("Finding damage") as progress:
        if not painting.is_dir():
            return detect_and_save(request, output, get_file_ids(request.input_paths), progress, force=force)
        failures = process_directory(request, output, detect_painting, progress)
    exit_with_failures(failures)
