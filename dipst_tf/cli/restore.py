"""`dipst restore` and `dipst redo`."""

import functools
from pathlib import Path
from typing import Annotated

import typer

import dipst_tf
from dipst_tf.cli.options import (
    Assignments,
    Classes,
    Dpi,
    Examples,
    Exclude,
    Extend,
    Force,
    GuidePoints,
    Holes,
    Kind,
    MinArea,
    Sensitivity,
    Within,
)
from dipst_tf.cli.terminal import exit_with_failures, print_status, show_progress_bar
from dipst_tf.core.config_files import parse_overrides
from dipst_tf.core.errors import InputError
from dipst_tf.exports.paths import OutputOptions, Outputs
from dipst_tf.exports.writer import list_outputs
from dipst_tf.imaging.files import check_output, get_file_ids
from dipst_tf.methods.registry import METHOD_NAMES
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.pipeline.batch import process_directory
from dipst_tf.pipeline.request import Request
from dipst_tf.pipeline.resume import restore_unless_done
from dipst_tf.pipeline.run import run_and_save
from dipst_tf.provenance.record import is_record_of

Server = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A served generator for gan.")]


def restore(
    painting: Annotated[Path, typer.Argument(help="The damaged painting, or a directory of them.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .tif, .png or .webp to write, or a directory.")
    ],
    mask: Annotated[
        Path | None,
        typer.Argument(help="Its losses in two tones, or a directory of masks. Default: its transparency."),
    ] = None,
    detect: Annotated[bool, typer.Option("--detect", help="Find the damage, so that no mask is needed.")] = False,
    kind: Kind = None,
    examples: Examples = None,
    extend: Extend = None,
    sensitivity: Sensitivity = 0.5,
    within: Within = None,
    craquelure: Annotated[
        float | None, typer.Option(metavar="0..1", help="Fade a fine crack network by this much, with no mask.")
    ] = None,
    strength: Annotated[
        float, typer.Option(metavar="0..1", help="Under 1, damage is toned down, not removed.")
    ] = 1,
    trust_rim: Annotated[
        bool, typer.Option("--trust-rim", help="Draw on the paint beside the mask even if it is damaged.")
    ] = False,
    guide: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="An old photograph, an infrared image or a copy.")
    ] = None,
    guide_points: GuidePoints = None,
    sketch: Annotated[
        Path | None, typer.Option(metavar="LAYER", help="Contours in black, and colours in their own.")
    ] = None,
    source: Annotated[Path | None, typer.Option(metavar="MASK", help="Take texture only from here.")] = None,
    after: Annotated[
        Path | None,
        typer.Option(metavar="RECORD", help="Keep that result's fills, and redo or add only this mask's."),
    ] = None,
    retouch: Annotated[
        str | None,
        typer.Option(metavar="tratteggio|dots|neutral|lighter", help="Make the fill visible from near."),
    ] = None,
    lacunae: Annotated[
        str | None,
        typer.Option(metavar="neutral|abstract|leave", help="Treat wide losses so, and imitate the others."),
    ] = None,
    lacuna_size: Annotated[
        str | None,
        typer.Option(metavar="N[mm]", help="A wider loss is a lacuna. Default: a tenth of the longer side."),
    ] = None,
    tone: Annotated[
        str | None, typer.Option(metavar="COLOUR", help="The colour of a neutral fill, such as '#c8bca8'.")
    ] = None,
    stroke_width: Annotated[
        str | None, typer.Option(metavar="N[mm]", help="The width of hatching and dots.")
    ] = None,
    unretouched: Annotated[
        bool, typer.Option("--unretouched", help="Retouch the imitative fill from under an earlier retouching.")
    ] = False,
    dpi: Dpi = None,
    min_area: MinArea = None,
    method: Annotated[
        str | None, typer.Option(metavar="|".join(METHOD_NAMES), help="The config's method, or else synthesis.")
    ] = None,
    style: Annotated[Path | None, typer.Option(help="An image whose brushwork the fill takes on.")] = None,
    config: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="A recipe, such as dipst_paper.yaml, or your own.")
    ] = None,
    assignments: Assignments = None,
    holes: Holes = None,
    classes: Classes = None,
    channel: Annotated[
        int | None, typer.Option(metavar="N", help="The mask is this saved selection, after the colour channels.")
    ] = None,
    grow: Annotated[int, typer.Option(metavar="PX", help="Widen the losses by this much.")] = 0,
    exclude: Exclude = None,
    replace_exclusions: Annotated[
        bool, typer.Option("--replace-exclusions", help="Drop the exclusions of earlier passes.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same image.")] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="RUN|FILE", help="Your own generator for gan or hybrid, not the shipped one."),
    ] = None,
    server: Server = None,
    variants: Annotated[
        int, typer.Option(metavar="N", help="Make this many different fills, and a map of where they disagree.")
    ] = 1,
    history: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="Write the optimiser's loss terms and predictions as it runs."),
    ] = None,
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
) -> None:
    """Fill a painting's losses, leaving every other pixel untouched."""
    overrides, needs_optimizer = parse_overrides(assignments or ()), bool(style or history)
    settings = load_settings(
        method, config, overrides, seed=seed, model=model, server=server, needs_optimizer=needs_optimizer
    )
    request = Request.from_arguments(locals())
    options = OutputOptions.from_arguments(locals())
    if not painting.is_dir():
        with show_progress_bar("Restoring") as progress:
            result = run_and_save(request, output, options, force=force, progress=progress)
        outputs = list_outputs(result.data, output, options)
        print_status(f"Wrote {', '.join(map(str, outputs.image_paths + outputs.sidecar_paths))}")
        return
    if after:
        raise InputError(
            "--after names one painting's record. To go on with a directory, restore its directory of results."
        )
    with show_progress_bar("Restoring") as progress:
        restore_painting = functools.partial(restore_unless_done, options=options, force=force)
        failures = process_directory(request, output, restore_painting, progress, history)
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
    """Redo a fill from its record, and say whether the pixels match."""
    if malformed := [text for text in inputs or () if "=" not in text]:
        raise InputError(f"--input takes ROLE=FILE, not {malformed[0]!r}.")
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
