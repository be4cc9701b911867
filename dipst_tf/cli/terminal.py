"""Messages, progress bars and tables. Results go to stdout and all else to stderr."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

import rich.progress
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from dipst_tf.core.messages import Message, Option, get_log_message
from dipst_tf.core.progress import ProgressCallback

# File names are text, never markup.
_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
_FLAGS_BY_PARAMETER = {"moved": "input"}  # where the two names differ


def format_message(message: Message) -> str:
    """Return `message` with its options as command-line flags."""
    return message.render(_format_flag)


def _format_flag(option: Option) -> str:
    flag = "--" + _FLAGS_BY_PARAMETER.get(option.name, option.name).replace("_", "-")
    match option.value:
        case None | True:
            return flag
        case dict(items):
            return " ".join(f"{flag} {key}={value}" for key, value in items.items())
        case value:
            return f"{flag} {value}"


def print_status(message: str) -> None:
    _stderr.print(message, soft_wrap=True)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_status(format_message(get_log_message(record)))


@contextlib.contextmanager
def show_progress_bar(title: str) -> Iterator[ProgressCallback]:
    with rich.progress.Progress(console=_stderr, transient=True, disable=not _stderr.is_terminal) as bar:
        task = bar.add_task(title, total=None)  # indeterminate while the networks load
        yield lambda fraction: bar.update(task, total=1, completed=fraction)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    # Wide enough that no value is truncated.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def exit_with_failures(failures: Mapping[str, Message]) -> None:
    """Print the failures of a directory's paintings, and exit with status 1 if there are any."""
    for name, reason in failures.items():
        print_status(f"Failed: {name}: {format_message(reason)}")
    raise typer.Exit(1 if failures else 0)
