"""`dipst detect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dipst_tf.cli.options import Force, take_options
from dipst_tf.cli.terminal import exit_with_failures, show_progress_bar
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import get_file_ids
from dipst_tf.pipeline.batch import FileIds, process_directory
from dipst_tf.pipeline.detect import detect_and_save
from dipst_tf.pipeline.request import DETECT_OPTIONS, Request


@take_options(DETECT_OPTIONS, guide="An infrared or ultraviolet image for --examples to learn from.")
def detect(
    painting: Annotated[Path, typer.Argument(help="The damaged painting, or a directory of them.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .png mask to write, or a directory.")],
    *,
    force: Force = False,
    **options: Any,
) -> None:
    """Find the cracks and losses, and write a mask to check and correct."""
    request = Request(painting=painting, detect=True, **options)

    def detect_painting(
        painting_request: Request, name: Path, input_ids: FileIds, progress: ProgressCallback
    ) -> None:
        detect_and_save(painting_request, name.with_suffix(".png"), input_ids, progress, force=force)

    with show_progress_bar("Finding damage") as progress:
        if not painting.is_dir():
            return detect_and_save(request, output, get_file_ids(request.input_paths), progress, force=force)
        failures = process_directory(request, output, detect_painting, progress)
    exit_with_failures(failures)
