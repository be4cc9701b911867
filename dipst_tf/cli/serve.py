"""`dipst export` and `dipst serve`."""

import shutil
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from dipst_tf.cli.terminal import print_status, show_progress_bar
from dipst_tf.core.errors import InputError
from dipst_tf.serving import list_versions, model_server


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's directory, such as models/inpaint.")],
    run: Annotated[
        Path | None, typer.Argument(help="A training run or a .keras file. Default: the shipped weights.")
    ] = None,
) -> None:
    """Publish a generator as the next SavedModel version, for TF Serving."""
    from dipst_tf.serving.export import export_generator  # protobuf would slow every other command's start

    with show_progress_bar("Exporting"):
        print_status(f"Wrote {export_generator(run, output)}")


def serve(
    folder: Annotated[Path, typer.Argument(help="What `dipst export` wrote to.")],
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8500,
    host: Annotated[
        str, typer.Option(help="There is no authentication: open it only to those you trust.")
    ] = "127.0.0.1",
    name: Annotated[str, typer.Option(help="The model's name in requests.")] = "inpaint",
) -> None:
    """Serve a model over gRPC, with tensorflow_model_server if it is on PATH."""
    if not list_versions(folder):
        raise InputError(
            f"{folder} holds no numbered version. Name the directory given to `dipst export -o`.",
            code="model_missing",
            parameter="folder",
            value=folder,
        )
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if program := shutil.which("tensorflow_model_server"):
        model_server.serve(program, folder, name, host, port, stop)
    else:
        from dipst_tf.serving import local_server

        local_server.serve(folder, name, f"[{host}]:{port}" if ":" in host else f"{host}:{port}", stop)
