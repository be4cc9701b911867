"""`dipst map`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dipst_tf.cli.options import Force, take_options
from dipst_tf.cli.terminal import exit_with_failures, print_status, show_progress_bar
from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import MAP_SUFFIXES, check_map_output, get_file_ids
from dipst_tf.pipeline.batch import FileIds, process_directory
from dipst_tf.pipeline.request import MAP_OPTIONS, Request


@take_options(MAP_OPTIONS)
def map_damage(
    scan: Annotated[Path, typer.Argument(help="The damaged painting, or a directory of them.")],
    mask: Annotated[Path, typer.Argument(help="Its damage, or a directory of masks.")],
    outputs: Annotated[
        list[Path], typer.Option("--output", "-o", help="A .csv, .svg or .png; may be repeated. Or a directory.")
    ],
    *,
    force: Force = False,
    **options: Any,
) -> None:
    """Number and measure every loss and crack."""
    request = Request(painting=scan, mask=mask, **options)

    def write_maps(painting_request: Request, paths: list[Path], input_ids: FileIds) -> None:
        for path in paths:
            check_map_output(path, input_ids, force)
        from dipst_tf.pipeline.map_damage import run_mapping

        damage_map = run_mapping(painting_request)
        for path in paths:
            damage_map.save(path, force=force)
        print_status(f"Wrote {', '.join(map(str, paths))}")
        for total in damage_map.totals:
            print(f"{total.kind} ({total.number:,}): {total.amount}")
        for remark in damage_map.remarks:
            print(remark)

    def map_painting(painting_request: Request, name: Path, input_ids: FileIds, _: ProgressCallback) -> None:
        write_maps(painting_request, [name.with_suffix(suffix) for suffix in MAP_SUFFIXES], input_ids)

    with show_progress_bar("Mapping") as progress:
        if not scan.is_dir():
            return write_maps(request, outputs, get_file_ids(request.input_paths))
        if len(outputs) > 1:
            text = f"The maps of {scan} go to one directory, but -o is given {len(outputs)} times."
            raise InputError(text, code="invalid_value", parameter="output", value=outputs)
        failures = process_directory(request, outputs[0], map_painting, progress)
    exit_with_failures(failures)
