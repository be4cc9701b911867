"""`dipst restore` and `dipst redo`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import dipst_tf
from dipst_tf.cli.options import Force, take_options
from dipst_tf.cli.terminal import exit_with_failures, print_status, show_progress_bar
from dipst_tf.core.config_files import parse_overrides
from dipst_tf.core.errors import InputError
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.exports.writer import list_outputs
from dipst_tf.imaging.files import check_output, get_file_ids
from dipst_tf.pipeline.batch import process_directory
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.resume import restore_unless_done
from dipst_tf.pipeline.run import run_and_save
from dipst_tf.provenance.record import is_record_of

Server = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A served generator for gan.")]


@take_options(Request.list_option_names())
def restore(
    painting: Annotated[Path, typer.Argument(help="The damaged painting, or a directory of them.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .tif, .png or .webp to write, or a directory.")
    ],
    mask: Annotated[
        Path | None,
        typer.Argument(help="Its losses in two tones, or a directory of masks. Default: its transparency."),
    ] = None,
    *,
    layers: Annotated[
        bool, typer.Option("--layers", help="Also write the fill alone, the mask and a layered file.")
    ] = False,
    report: Annotated[bool, typer.Option("--report", help="Also write a treatment report.")] = False,
    title: Annotated[str | None, typer.Option(help="The object's title, for the report.")] = None,
    number: Annotated[str | None, typer.Option(help="Its inventory number, for the report.")] = None,
    artist: Annotated[str | None, typer.Option(help="Who painted it, for the report.")] = None,
    medium: Annotated[str | None, typer.Option(help="Its medium and support, for the report.")] = None,
    condition: Annotated[str | None, typer.Option(help="Its condition before treatment, for the report.")] = None,
    close_ups: Annotated[
        list[str] | None,
        typer.Option("--close-ups", metavar="X,Y", help="The centre of a close-up in the report. Repeatable."),
    ] = None,
    conservator: Annotated[str | None, typer.Option(help="Who treated it, for the report.")] = None,
    notes: Annotated[str | None, typer.Option(help="Any further text for the report.")] = None,
    force: Force = False,
    **request_options: Any,
) -> None:
    """Fill a painting's losses, or edit its treatment, leaving every other pixel untouched."""
    options = OutputOptions.from_arguments(locals())
    overrides = parse_overrides(request_options.pop("overrides") or ()) or None
    request = Request(painting=painting, mask=mask, overrides=overrides, **request_options)
    request.check_method()
    if not painting.is_dir():
        with show_progress_bar("Restoring") as progress:
            result = run_and_save(request, output, options, force=force, progress=progress)
        outputs = list_outputs(result.data, output, options)
        print_status(f"Wrote {', '.join(map(str, outputs.image_paths + outputs.sidecar_paths))}")
        return
    if request.after:
        text = "--after names one painting's record. To go on with a directory, restore its directory of results."
        raise InputError(text, code="option_inapplicable", parameter="after", value=request.after)
    with show_progress_bar("Restoring") as progress:
        restore_painting = functools.partial(restore_unless_done, options=options, force=force)
        failures = process_directory(request, output, restore_painting, progress, request.history)
    exit_with_failures(failures)


def redo(
    record: Annotated[Path, typer.Argument(help="The .json file beside a result.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the redone image.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="ROLE=FILE", help="An input that has moved, such as mask=m.png."),
    ] = None,
    server: Server = None,
    force: Force = False,
) -> None:
    """Redo a treatment from its record, and say whether the pixels match."""
    if malformed := [text for text in inputs or () if "=" not in text]:
        raise InputError(
            f"--input takes ROLE=FILE, not {malformed[0]!r}.",
            code="invalid_value",
            parameter="moved",
            value=malformed[0],
        )
    if output and is_record_of(record, output):
        check_output(output, force=force)
    elif output:
        Outputs(output, OutputOptions()).check_paths(get_file_ids([record]), force=force)
    with show_progress_bar("Redoing") as progress:
        moved = dict(text.split("=", 1) for text in inputs or ())
        replay_result = dipst_tf.redo(record, moved=moved, server=server, progress=progress)
    if output:
        replay_result.result.save(output, force=force)
        print_status(f"Wrote {output}")
    if replay_result.matches:
        print("The pixels match the record.")
    else:
        causes = "; ".join(replay_result.changes) or "the processor may differ"
        print(f"The pixels do not match the record: {causes}.")
        raise typer.Exit(1)
