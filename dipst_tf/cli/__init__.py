"""The `dipst` command: arguments in, messages out."""

import gc
import logging
import sys
from collections.abc import Callable

import typer

from dipst_tf.cli import detect, map_damage, measure, restore, serve, studio, train
from dipst_tf.cli.terminal import NoticeHandler, format_message, print_status
from dipst_tf.core import process
from dipst_tf.core.errors import DipstError, InputError, describe_error, is_out_of_memory

app = typer.Typer(
    help="Restore damaged paintings, and measure how well it went.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "restore": restore.restore,
    "detect": detect.detect,
    "redo": restore.redo,
    "studio": studio.start_studio,
    "score": measure.score,
    "styles": measure.compare_styles,
    "evaluate": measure.evaluate,
    "train": train.train,
    "export": serve.export,
    "serve": serve.serve,
    "map": map_damage.map_damage,
}
for name, function in _COMMANDS.items():
    app.command(name)(function)


def run_command(arguments: list[str]) -> int:
    """Run a command line. Return 0, 2 for invalid input, 1 for another failure, or 130 after Ctrl-C."""
    logger = logging.getLogger("dipst_tf")
    logger.handlers, logger.propagate = [NoticeHandler()], False
    logger.setLevel(logging.INFO)
    try:
        return app(arguments or ["--help"], prog_name="dipst", standalone_mode=False) or 0
    except typer.TyperException as error:
        print_status(f"Error: {error.format_message()} See --help.")
        return 2
    except Exception as error:
        if not isinstance(error, DipstError) and not is_out_of_memory(error):
            raise
        print_status(f"Error: {format_message(describe_error(error))}")
        return 2 if isinstance(error, InputError) else 1


def main(*command: str) -> None:
    process.configure_process()
    for stream in (
        sys.stdout,
        sys.stderr,
    ):  # when redirected on Windows, they cannot otherwise hold every file name
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status = run_command([*command, *sys.argv[1:]])
    gc.freeze()  # otherwise Python spends most of a second collecting TensorFlow's objects at exit
    sys.exit(status)
