"""Atomic writes of one file, and of several files that must change together."""

import contextlib
import hashlib
import json
import logging
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import filelock

from dipst_tf.core.errors import make_output_error
from dipst_tf.core.messages import Message

PARTIAL_FILE_PATTERN = ".dipst-*.part"
"""The temporary files that `kill -9` may leave behind."""
_JOURNAL_NAME = "journal.json"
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
        raise make_output_error(
            path, f"Cannot write {path}: {error.strerror or error}.", "write_failed"
        ) from error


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


class _JournalEntry(NamedTuple):
    """One path that a batch changes. Its files in the staging directory are named by its index."""

    relative_path: str
    has_backup: bool
    signature: list[int] | None
    """That of the new file, or None if the path is removed."""


def _get_signature(path: Path) -> list[int] | None:
    """Return the size and modification time of `path`, which a rename keeps, or None if it does not exist."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _back_up_file(path: Path, backup_path: Path) -> None:
    try:
        os.link(path, backup_path, follow_symlinks=False)
    except (OSError, NotImplementedError):  # FAT, exFAT and some network shares have no hard links
        shutil.copy2(path, backup_path, follow_symlinks=False)


class FileBatch:
    """Files of one directory that appear in the order of writing, except that the main file is the last.

    Each replaces its predecessor in one rename, and the last rename commits the batch. Until then a journal and
    backups allow a rollback, by this process or, after `kill -9`, by the next.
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
        """Publish `path` after the other files that have been written so far."""
        self._staged_paths[path] = self._staged_paths.pop(path)

    def _publish(self, main_path: Path) -> None:
        if main_path in self._staged_paths:
            self.move_last(main_path)
        directory = self._staging_directory
        removed_paths = [
            path
            for path in dict.fromkeys(self.paths_to_remove)
            if os.path.lexists(path) and path not in self._staged_paths
        ]
        entries, moves = [], []
        for index, path in enumerate([*removed_paths, *self._staged_paths]):
            staged_path, backup_path = self._staged_paths.get(path), directory / f"old{index}"
            moves.append((staged_path, path) if staged_path else (path, backup_path))
            is_last = index == len(removed_paths) + len(self._staged_paths) - 1
            has_backup = os.path.lexists(path) and not is_last
            if staged_path and has_backup:
                _back_up_file(path, backup_path)
            signature = _get_signature(staged_path) if staged_path else None
            entries.append(_JournalEntry(os.path.relpath(path, directory.parent), has_backup, signature))
        if len(moves) > 1:
            journal = {"last_source": os.path.relpath(moves[-1][0], directory.parent), "entries": entries[:-1]}
            with write_atomically(directory / _JOURNAL_NAME) as file:
                file.write(json.dumps(journal).encode())
        for source, target in moves:
            source.replace(target)


def _discard_staging_directory(directory: Path) -> None:
    """Roll back the batch in `directory` unless it was committed, then delete `directory`. It can be repeated."""
    journal_path = directory / _JOURNAL_NAME
    if journal_path.exists():
        journal = json.loads(journal_path.read_bytes())
        is_committed = not os.path.lexists(directory.parent / journal["last_source"])
        for index, values in reversed([] if is_committed else list(enumerate(journal["entries"]))):
            entry, backup_path = _JournalEntry(*values), directory / f"old{index}"
            path = directory.parent / entry.relative_path
            if _get_signature(path) != entry.signature:  # not yet changed, already restored, or edited since
                continue
            if not entry.has_backup:
                path.unlink()
            elif os.path.lexists(backup_path):
                backup_path.replace(path)
        journal_path.unlink()
    shutil.rmtree(directory, ignore_errors=True)


def _get_staging_directory(path: Path) -> Path:
    key = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:12]
    return path.parent / PARTIAL_FILE_PATTERN.replace("*", key)


def _lock_output(path: Path) -> contextlib.AbstractContextManager:
    """Acquire the lock of `path`. A lease leaves no file behind, and expires if its holder dies on any machine."""
    lock_path = _get_staging_directory(path).with_suffix(".lock")
    lease = filelock.SoftFileLease(lock_path, lease_duration=_LEASE_SECONDS)
    advice = f"If no other run is writing it, delete {lock_path}."
    with contextlib.suppress(filelock.Timeout):
        return lease.acquire(_LOCK_NOTICE_SECONDS)
    log.warning(Message(f"Waiting for another run that is writing {path}. {advice}", code="output_locked"))
    try:
        return lease.acquire(_LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout as error:
        raise make_output_error(
            path, f"{path} is still locked after {_LOCK_TIMEOUT_SECONDS} s. {advice}", "output_locked"
        ) from error


def recover_batch(path: Path) -> None:
    """Make the files beside `path` agree with it again, if a process was killed while publishing their batch.

    The file at `path` itself never changes.
    """
    staging_directory = _get_staging_directory(path)
    if os.path.exists(staging_directory / _JOURNAL_NAME):  # noqa: PTH110  (Path raises for a name that is too long)
        with _defer_termination_signals(path), _lock_output(path):
            _discard_staging_directory(staging_directory)


@contextlib.contextmanager
def write_batch_atomically(path: Path, check_outputs: Callable[[], None]) -> Iterator[FileBatch]:
    """Yield a batch that is published only if the block succeeds. A lock on `path` serialises processes.

    `check_outputs` raises if the files may not be written. It runs before anything is created, and again under
    the lock, since another process may have written in between.
    """
    recover_batch(path)
    check_outputs()
    staging_directory = _get_staging_directory(path)
    with _defer_termination_signals(path), _lock_output(path):
        _discard_staging_directory(staging_directory)
        check_outputs()
        try:
            staging_directory.mkdir()
            yield (batch := FileBatch(staging_directory))
            batch._publish(path)
        finally:
            _discard_staging_directory(staging_directory)
