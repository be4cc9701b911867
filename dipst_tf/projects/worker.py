"""Slow work runs in a process of its own, so that cancelling can end it at once."""

import dataclasses
import functools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from dipst_tf.core import process
from dipst_tf.core.errors import DipstError, describe_error
from dipst_tf.core.messages import Message, format_option_name, get_log_message

_POLL_INTERVAL_SECONDS = 0.05  # between checks for cancellation


class CancelledError(DipstError):
    pass


@dataclasses.dataclass
class Job:
    title: str
    done: float | None = None
    notice: Message | str = ""
    """The task's last log message."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    cancelled: bool = False

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise CancelledError("Cancelled. Nothing is lost.")


class Worker:
    """Runs jobs one at a time, in a process that outlives them, so that the networks stay loaded."""

    def __init__(self) -> None:
        self._process: BaseProcess | None = None
        self._job_lock = threading.Lock()

    def run_task(self, job: Job, task: Callable[..., Any], *arguments: object) -> Any:
        """Call `task` in the child process with the arguments and a progress callback, and return its result."""
        while not self._job_lock.acquire(timeout=_POLL_INTERVAL_SECONDS):
            job.notice = "Waiting for another painting's work."
            job.raise_if_cancelled()
        try:
            job.notice = ""
            self._ensure_started().send((task, arguments))
            while True:
                job.raise_if_cancelled()
                match self._pipe.recv() if self._pipe.poll(_POLL_INTERVAL_SECONDS) else None:
                    case "done", fraction:
                        job.done = fraction
                    case "notice", text:
                        job.notice = text
                    case "warning", text:
                        job.notice = text
                        job.warnings.append(Message(*text.cause).render(format_option_name))
                    case "failed", reason:
                        raise DipstError(*reason.cause, hint=reason.hint, code=reason.code)
                    case "finished", result:
                        return result
        except CancelledError:
            self.stop()
            raise
        except (EOFError, OSError) as error:
            raise DipstError(self._describe_exit()) from error
        finally:
            self._job_lock.release()

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()

    def _ensure_started(self) -> Connection:
        if not self._process or not self._process.is_alive():
            context = multiprocessing.get_context("spawn")
            self._pipe, child_end = context.Pipe()
            self._process = context.Process(target=_run_worker_loop, args=(child_end,), daemon=True)
            self._process.start()
            child_end.close()
        return self._pipe

    def _describe_exit(self) -> str:
        assert self._process
        self._process.join(5)
        if (code := self._process.exitcode) == -9:
            return "The system ended the work, as it does when memory runs out. Close other programs."
        return f"The work crashed, with {signal.strsignal(-code) if code and code < 0 else f'status {code}'}."


class _PipeLogHandler(logging.Handler):
    def __init__(self, send: Callable[[str, Message], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        if (message := get_log_message(record)).code != "scan_turned":  # the studio draws on the scan as displayed
            self._send("warning" if record.levelno >= logging.WARNING else "notice", message)


def _run_worker_loop(pipe: Connection) -> None:
    process.configure_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the studio's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    send_lock = threading.Lock()

    def send_message(kind: str, value: object) -> None:
        with send_lock:
            pipe.send((kind, value))

    logger = logging.getLogger("dipst_tf")
    logger.handlers = [_PipeLogHandler(send_message)]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    while True:
        try:
            task, arguments = pipe.recv()
        except EOFError:
            return
        try:
            send_message("finished", task(*arguments, functools.partial(send_message, "done")))
        except Exception as error:
            send_message("failed", describe_error(error))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)
