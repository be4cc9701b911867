"""`dipst studio`."""

from pathlib import Path
from typing import Annotated

import typer

from dipst_tf.studio import serve_studio


def start_studio(
    project: Annotated[
        Path | None, typer.Argument(help="A project, a directory to keep projects in, or a scan to start from.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes a free one.")] = 7860,
) -> None:
    """Find the damage, restore, compare and file the result, in a browser."""
    serve_studio(project, port)
