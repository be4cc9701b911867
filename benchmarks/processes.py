"""Timing calls, and timing and running whole `dipst` processes on Linux."""

import contextlib
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dipst_tf.serving.export import export_generator

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def time_call(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def time_interleaved(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds after a first call. They take turns, so that a busy moment slows them all alike."""
    times = [[time_call(call) for call in calls.values()] for _ in range(rounds + 1)]
    return dict(zip(calls, map(statistics.median, zip(*times[1:], strict=True)), strict=True))


def time_dipst(line: str, directory: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "dipst_tf", *line.split()]
    started = time.perf_counter()
    completed_process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if completed_process.returncode:
        raise SystemExit(f"dipst {line} failed: {completed_process.stderr}")
    return time.perf_counter() - started, int(completed_process.stdout.split()[-1]) * 1024 / 1e9


@contextlib.contextmanager
def serve_shipped_weights(directory: Path) -> Iterator[tuple[str, subprocess.Popen]]:
    """The address and the process of the shipped weights, exported to `directory` and served on loopback."""
    export_generator(None, directory)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "dipst_tf", "serve", directory, f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if line.startswith("Serving"))
            yield f"127.0.0.1:{port}", server
        finally:
            server.terminate()
