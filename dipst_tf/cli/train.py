"""`dipst train`."""

from pathlib import Path
from typing import Annotated

import typer

from dipst_tf import training
from dipst_tf.cli.options import Assignments
from dipst_tf.cli.terminal import print_status, show_progress_bar
from dipst_tf.core.config_files import parse_overrides


def train(
    config: Annotated[str, typer.Option(metavar="NAME|FILE", help="A recipe, or your own.")] = "gan.yaml",
    data: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Paintings to use instead of the config's.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="RUN", help="Default: runs/<the config's name>.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Train the GAN. The same command resumes a stopped run."""
    with show_progress_bar("Training") as progress:
        run = training.train(
            config, data=data, out=out, overrides=parse_overrides(assignments or ()), progress=progress
        )
    print_status(f"Restore with this run: dipst restore IMAGE MASK -o OUT --model {run}")
