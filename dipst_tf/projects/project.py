"""An open project: its layers, guidance and options. Every change is stored before it is shown."""

import contextlib
import hashlib
import logging
import re
import secrets
import shutil
import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pydantic

from dipst_tf.core.errors import DipstError, InputError, describe_error, make_value_error
from dipst_tf.core.messages import Message
from dipst_tf.exports.paths import TEXT_HEADINGS
from dipst_tf.imaging.regions import Box, find_bounding_box
from dipst_tf.projects import tasks
from dipst_tf.projects.changes import Change
from dipst_tf.projects.options import ProjectOptions
from dipst_tf.projects.proposals import Proposal
from dipst_tf.projects.pyramids import Layer
from dipst_tf.projects.store import Store
from dipst_tf.projects.worker import CancelledError, Job, Worker

LAYER_NAMES = "marks", "dabs", "region", "source", "sketch", "patch", "patch_sketch"
IMAGE_ROLES = "guide", "unaligned_guide", "style"
_MAX_NAME_LENGTH = 200  # characters
_MAX_FILE_NAME_LENGTH = 50  # characters, each of up to four bytes

log = logging.getLogger(__name__)


def derive_project_id(directory: Path, metadata: Mapping[str, Any]) -> str:
    """Return the id in a project's address. A deleted project's is never reused, and a copy has its own."""
    return hashlib.sha256(repr((metadata.get("id"), directory.name)).encode()).hexdigest()[:16]


def sanitize_file_name(name: str) -> str:
    """Return `name` shortened, and without what some file system forbids. Letters of every script stay."""
    safe_name = re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", unicodedata.normalize("NFC", name))
    return safe_name.lstrip(". ")[:_MAX_FILE_NAME_LENGTH].rstrip(". ") or "painting"


def lock_project_directory(directory: Path) -> filelock.BaseFileLock:
    """Acquire and return the lock that keeps a second studio out."""
    lock = filelock.FileLock(directory / ".lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(
            f"The project {directory.name} is open in another studio. Use that, or stop it.",
            code="locked",
            parameter="project",
            value=directory,
        ) from error
    return lock


class Project:
    """Hold `lock` while calling it."""

    def __init__(self, directory: Path, worker: Worker) -> None:
        self.directory = directory
        self.worker = worker
        self.lock = threading.RLock()
        self._file_lock = lock_project_directory(directory)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._file_lock.release)
            self.store = cleanup.enter_context(contextlib.closing(Store(directory)))
            self.metadata = self.store.read_metadata()
            self._check_paths()
            self.scan = directory / self.metadata["scan"]
            self.shape = tuple(self.metadata["shape"])
            self.frame = Box(0, 0, *self.shape)
            self.layers = {name: Layer(self.shape) for name in LAYER_NAMES}
            for name, box, xor_values in self.store.read_changes():
                self.layers[name].apply_xor(box, xor_values)
            cleanup.pop_all()
        self.id = derive_project_id(directory, self.metadata)
        self.proposal: Proposal | None = None
        """It takes seconds to compute again, so it is not stored."""
        self.job: Job | None = None
        self.message: Message | str = ""
        self.failed, self.render_token = False, secrets.token_hex(4)
        self._task: Callable | None = None
        self._pending_action: Callable[[], None] | None = None
        self._applied_changes: list[Change] = []
        self._commit_callbacks: list[Callable[[], None]] | None = None
        """None outside a transaction."""
        shutil.rmtree(directory / "scratch", ignore_errors=True)
        if title := self.metadata.get("running"):
            self.update_metadata(running=None)
            self.set_message(f"{title} was cut off when the studio stopped. Start it again.", failed=True)

    def _check_paths(self) -> None:
        """Refuse a path that leaves the project's directory, since a project is untrusted input."""
        images = (self.metadata.get(role) or {} for role in IMAGE_ROLES)
        for item in (self.metadata, *self.store.read_results().values(), *images):
            for path in filter(None, map(item.get, ("scan", "file", "aligned"))):
                if not (self.directory / path).resolve().is_relative_to(self.directory.resolve()):
                    raise InputError(
                        f"The project {self.directory.name} names a file outside its own folder: {path}.",
                        code="project_damaged",
                        parameter="project",
                        value=path,
                    )

    @contextlib.contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Make the block atomic: after an exception, neither the database nor this object has changed."""
        with self.lock:
            previous_state = self.metadata, self.proposal, self.job, self._pending_action
            self._applied_changes = []
            callbacks: list[Callable[[], None]] = []
            self._commit_callbacks = callbacks
            try:
                with self.store.begin_transaction():
                    yield
            except BaseException:
                self.metadata, self.proposal, self.job, self._pending_action = previous_state
                for change in self._applied_changes[::-1]:
                    self._apply_change(change)
                raise
            finally:
                self._commit_callbacks = None
            for callback in callbacks:
                callback()

    def apply_once(self, action_id: str, action: Callable[[], object]) -> None:
        """Run `action` in a transaction, unless one with the same id has been applied, even before a restart."""
        with self.begin_transaction():
            if self.store.add_action(action_id):
                self.set_message("")
                action()

    def call_after_commit(self, callback: Callable[[], None]) -> None:
        """Defer an effect that cannot be rolled back, such as deleting a file."""
        if self._commit_callbacks is None:
            callback()
        else:
            self._commit_callbacks.append(callback)

    @property
    def file_stem(self) -> str:
        """The project's name, for the names of files."""
        return sanitize_file_name(self.metadata["name"])

    def rename(self, name: str) -> None:
        if not 0 < len(name := unicodedata.normalize("NFC", name.strip())) <= _MAX_NAME_LENGTH:
            raise InputError(
                f"A project's name has 1 to {_MAX_NAME_LENGTH} characters, not {len(name)}.",
                code="invalid_value",
                parameter="name",
                value=name,
            )
        self.update_metadata(name=name)

    def require_current_edit(self, last_seen_edit: int) -> None:
        """Refuse an action on the layers if the last edit is not the one that the user saw."""
        if last_seen_edit != self.store.get_last_edit():
            raise InputError(
                "Another tab has just changed this painting, so nothing was done.",
                code="stale",
                parameter="edit",
                value=last_seen_edit,
            )

    def close(self) -> None:
        self.cancel_task()
        self.store.close()
        self._file_lock.release()

    @property
    def options(self) -> ProjectOptions:
        return ProjectOptions(**self.metadata.get("choices", {}))

    def update_metadata(self, **metadata: Any) -> None:
        self.store.update_metadata(**metadata)
        self.metadata = self.metadata | metadata

    def set_message(self, message: Message | str, *, failed: bool = False) -> None:
        self.message, self.failed = message, failed

    def invalidate_overlay(self) -> None:
        """Tells views that what they have drawn over the scan is out of date."""
        self.render_token = secrets.token_hex(4)

    def create_directory(self, parent_name: str) -> Path:
        directory = self.directory / parent_name / secrets.token_hex(6)
        directory.mkdir(parents=True)
        return directory

    def set_option(self, key: str, value: Any, seen_value: Any = None) -> None:
        """Set one option. If a text has changed since `seen_value`, both texts are kept."""
        options = self.options.model_dump()
        if key in TEXT_HEADINGS and seen_value is not None and options[key] not in (seen_value, value, ""):
            other_text = options[key].removesuffix(f" / {seen_value}")  # which is this tab's own last keystroke
            value = f"{other_text} / {value}"
            self.set_message("Another tab changed that text too, so both are kept.")
        try:
            new_options = ProjectOptions(**options | {key: value})
        except pydantic.ValidationError as error:
            raise make_value_error(key, value, error.errors()[0]["msg"]) from error
        new_options.check_values()
        self.update_metadata(choices=new_options.model_dump(mode="json"))

    def edit_layer(self, name: str, box: Box, values: np.ndarray) -> None:
        """Set `box` of the layer `name` to `values` (H, W), as one undoable edit."""
        xor_values = self.layers[name].values[box.slices] ^ values.astype(np.uint8, copy=False)
        if xor_values.any():
            inner = find_bounding_box(xor_values)
            change = Change(name, inner.translate(box.top, box.left), xor_values[inner.slices])
            self.store.add_change(change)
            self._apply_change(change)

    def undo_or_redo(self, *, back: bool) -> str | None:
        """Undo or redo, and return the layer that changed."""
        if change := self.store.undo_or_redo(back=back):
            self._apply_change(change)
        return change and change.layer

    def start_task(
        self, title: str, task: Callable, *arguments: object, on_success: Callable[[Job, Any], None]
    ) -> None:
        """Run a task in the worker. `on_success` gets the job and the task's result, in a transaction."""
        self.require_idle()
        self.job = job = Job(title)
        self._task = task
        self.update_metadata(running=title)
        self.set_message("")

        def run_task() -> None:
            try:
                outcome = self.worker.run_task(job, task, *arguments)
                with self.lock:
                    job.raise_if_cancelled()
                    with self.begin_transaction():
                        on_success(job, outcome)
                        self.update_metadata(running=None)
                    self._finish_task()
            except Exception as error:
                with self.lock:
                    self.set_message(describe_error(error), failed=not isinstance(error, CancelledError))
                    with contextlib.suppress(InputError):  # the project may have been closed
                        self.update_metadata(running=None)
                    self._finish_task()
                if not isinstance(error, DipstError):
                    log.exception("%s failed.", title)

        self.call_after_commit(threading.Thread(target=run_task, daemon=True).start)

    def _finish_task(self) -> None:
        self.job = None
        pending_action, self._pending_action = self._pending_action, None
        if pending_action:
            pending_action()

    def run_when_idle(self, action: Callable[[], None]) -> None:
        """Call `action` once no task is running. It replaces any other pending action."""
        if self.job:
            self._pending_action = action
        else:
            action()

    def require_idle(self) -> None:
        if self.job:
            raise InputError(
                f"{self.job.title} is under way. Wait for it, or press Cancel.",
                code="busy",
                parameter="job",
                value=self.job.title,
            )

    def cancel_task(self) -> None:
        self._pending_action = None
        if self.job:
            self.job.cancelled = True

    @property
    def is_detecting(self) -> bool:
        return bool(self.job) and self._task is tasks.detect_preview

    def cancel_detection(self) -> None:
        self._pending_action = None
        if self.is_detecting:
            self.call_after_commit(self.cancel_task)

    def _apply_change(self, change: Change) -> None:
        self.layers[change.layer].apply_xor(change.box, change.xor_values)
        if self._commit_callbacks is not None:
            self._applied_changes.append(change)
        self.invalidate_overlay()
