import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from dipst_tf import training
from dipst_tf.cli import run_command
from dipst_tf.core import process
from dipst_tf.serving.export import export_generator

process.configure_process()  # as the command does, before any test imports TensorFlow

ROOT = Path(__file__).parents[1]
TINY_GAN = {
    "widths": [4, 4, 8],
    "discriminator_widths": [4, 8],
    "size": 32,
    "batch_size": 4,
    "max_steps": 4,
    "checkpoint_every": 2,
    "precision": "float32",
    "clip_norm": 0.01,
    "average_decay": 0.5,
    "warmup_steps": 3,
}

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that both processes end together."""
    slow = {"test_training": 3, "test_installed": 2, "test_studio": 2, "test_export": 1, "test_methods": 1}
    items.sort(key=lambda item: -slow.get(item.path.stem, 0))


def make_test_image(height, width, top=150, left=330):
    """Part of the example painting, repeated to any size."""
    pixels = np.array(Image.open(ROOT / "examples" / "damaged.png"))
    return np.pad(pixels, [(0, top + height), (0, left + width), (0, 0)], "symmetric")[
        top : top + height, left : left + width
    ]


def make_hole_mask(height, width, *slices):
    hole_mask = np.zeros((height, width), bool)
    for part in slices or [np.s_[height // 3 : height // 2 + 2, width // 3 : width // 2 + 2]]:
        hole_mask[part] = True
    return hole_mask


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def run_server(directory, announcement="small local server"):
    """`dipst serve` in a process of its own, once it has made the announcement."""
    port = find_free_port()
    command = [sys.executable, "-m", "dipst_tf", "serve", directory, f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert announcement in next(
                line for line in process.stderr if not line.startswith(("Loading", "Loaded"))
            )
            yield f"127.0.0.1:{port}", process
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A model directory whose version 1 is the shipped weights. The processes of one test run share it."""
    own = tmp_path_factory.getbasetemp()
    directory = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "inpaint"
    with filelock.FileLock(f"{directory}.lock"):
        return directory if (directory / "1").exists() else export_generator(None, directory).parent


@pytest.fixture(scope="session")
def data():
    directory = Path(os.environ.get("DIPST_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the reference paintings are absent")
    return directory


@pytest.fixture(scope="session")
def paintings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paintings")
    for number in range(8):
        Image.fromarray(make_test_image(40, 50, top=30 * number)).save(directory / f"{number}.png")
    return directory


@pytest.fixture(scope="session")
def tiny_run(paintings, tmp_path_factory):
    return training.train(data=paintings, out=tmp_path_factory.mktemp("run"), overrides=TINY_GAN)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A working directory with painting.png and mask.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(make_test_image(45, 67)).save("painting.png")
    Image.fromarray(make_hole_mask(45, 67)).save("mask.png")
    return tmp_path


@pytest.fixture
def dipst(capsys):
    """Runs a command line and returns its status, stdout and stderr."""

    def run_line(line, *more):
        return run_command([*line.split(), *map(str, more)]), *capsys.readouterr()

    return run_line
