"""Atomic writes of one file, and of several files that must change together."""

import contextlib
import hashlib
import logging
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from dipst_tf.core.errors import InputError

PARTIAL_FILE_PATTERN = ".dipst-*.part"
"""The temporary files that `kill -9` may leave behind."""
_LEASE_SECONDS = 15  # a lock that its holder has not renewed for this long is taken over
_LOCK_TIMEOUT_SECONDS = 30
_LOCK_NOTICE_SECONDS = 1

log = logging.getLogger(__name__)


class _TerminationSignal(BaseException):
    pass


@contextlib.contextmanager
def _defer_termination_signals(path: Path) -> Iterator[None]:
    """Delay SIGTERM and SIGHUP until the block has cleaned up, and report an OSError as a failure to
    write `path`.
    """

    def raise_termination(signal_number: int, _: object) -> None:
        raise _TerminationSignal(signal_number)

    signal_names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    signal_numbers = [
        n for n in signal.Signals if n.name in signal_names and signal.getsignal(n) == signal.SIG_DFL
    ]
    try:
        for signal_number in signal_numbers:
            signal.signal(signal_number, raise_termination)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield
        finally:
            for signal_number in signal_numbers:
                signal.signal(signal_number, signal.SIG_DFL)
    except _TerminationSignal as termination:
        if signal_numbers:
            signal.raise_signal(termination.args[0])
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def _open_synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("x+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, which replaces `path` only if the block succeeds."""
    partial_path = path.with_name(PARTIAL_FILE_PATTERN.replace("*", secrets.token_hex(6)))
    with _defer_termination_signals(path):
        try:
            with _open_synced(partial_path) as file:
                yield file
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)


class FileBatch:
    """Files of one directory that appear in the order of writing.

    The files that they replace are removed in reverse order.
    """

    def __init__(self, staging_directory: Path) -> None:
        self._staging_directory = staging_directory
        self._staged_paths: dict[Path, Path] = {}
        self.paths_to_remove: list[Path] = []

    def write(self, path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
        """Open the staged file that will become `path`."""
        self._staged_paths[path] = self._staging_directory / f"new{len(self._staged_paths)}"
        return _open_synced(self._staged_paths[path])

    def move_last(self, path: Path) -> None:
        """Publish `path` after all other files."""
        self._staged_paths[path] = self._staged_paths.pop(path)

    def _publish(self) -> None:
        replaced_paths = [
            path for path in (*reversed(self._staged_paths), *self.paths_to_remove) if os.path.lexists(path)
        ]
        moves = [(path, self._staging_directory / f"old{index}") for index, path in enumerate(replaced_paths)]
        moves += [(partial_path, path) for path, partial_path in self._staged_paths.items()]
        started_moves = []
        try:
            for source, target in moves:
                started_moves.append((source, target))
                source.replace(target)
        except BaseException:
            for source, target in reversed(started_moves):
                if not os.path.lexists(source):
                    target.replace(source)
            raise


def _lock_output(path: Path, lock_path: Path) -> contextlib.AbstractContextManager:
    """Acquire the lock of `path`. A lease leaves no file behind, and expires if its holder dies on any machine."""
    lease = filelock.SoftFileLease(lock_path, lease_duration=_LEASE_SECONDS)
    advice = f"If no other run is writing it, delete {lock_path}."
    with contextlib.suppress(filelock.Timeout):
        return lease.acquire(_LOCK_NOTICE_SECONDS)
    log.warning("Waiting for another run that is writing %s. %s", path, advice)
    try:
        return lease.acquire(_LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout as error:
        raise InputError(f"{path} is still locked after {_LOCK_TIMEOUT_SECONDS} s. {advice}") from error


@contextlib.contextmanager
def write_batch_atomically(path: Path, check_outputs: Callable[[], None]) -> Iterator[FileBatch]:
    """Yield a batch that is published only if the block succeeds. A lock on `path` serialises processes.

    `check_outputs` raises if the files may not be written. It runs before anything is created, and again under
    the lock, since another process may have written in between.
    """
    check_outputs()
    key = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:12]
    staging_directory = path.with_name(PARTIAL_FILE_PATTERN.replace("*", key))
    with _defer_termination_signals(path), _lock_output(path, staging_directory.with_suffix(".lock")):
        check_outputs()
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            staging_directory.mkdir()
            yield (batch := FileBatch(staging_directory))
            batch._publish()
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
