"""The README's commands, from an installed wheel."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import venv

import numpy as np
import pytest
import skimage.data
from conftest import ROOT, find_free_port, make_hole_mask
from PIL import Image, ImageOps

import dipst_tf
from dipst_tf.provenance.reading import read_record

TINY = (
    "--set size=32 --set batch_size=1 --set max_steps=1 --set perceptual_weight=0 --set discriminator_widths=[4]"
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A clone, and the environment of a Python that has its wheel and borrows only the dependencies."""
    directory = tmp_path_factory.mktemp("installed")
    clone = shutil.copytree(
        ROOT, directory / "clone", ignore=shutil.ignore_patterns(".*", "build", "out", "runs", "*.egg-info")
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "-o", directory, clone], check=True, capture_output=True
    )
    venv.create(directory / "venv")
    (packages,) = directory.glob("venv/lib/*/site-packages")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        directory / "venv/bin/python",
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*pip, *directory.glob("*.whl")], check=True, capture_output=True)
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    environment = {
        key: value for key, value in os.environ.items() if key not in ("TF_CPP_MIN_LOG_LEVEL", "PYTHONPATH")
    }
    return clone, packages, environment | {"PATH": f"{directory / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"}


def test_the_demo_restores_the_example(installed):
    clone, _, environment = installed
    (command,) = re.findall(r"\(BIN\)/(dipst restore .*)", (ROOT / "Makefile").read_text())
    subprocess.run(command.split(), cwd=clone, env=environment, check=True, capture_output=True)
    scan, restored = (
        np.array(Image.open(clone / name), float) for name in ("examples/cracked.png", "out/restored.png")
    )
    truth = np.array(ImageOps.fit(Image.fromarray(skimage.data.chelsea()), scan.shape[1::-1]))  # its subject
    changed_mask = (restored != scan).any(axis=-1)
    assert (
        changed_mask.sum()
        <= read_record(clone / "out" / "restored.png.json").treatment.fills[0].region.pixel_count
        < 0.25 * changed_mask.size
    )
    assert np.square(restored - truth).mean() < 0.25 * np.square(scan - truth).mean()


def test_the_wheel_holds_every_file_of_the_package(installed):
    sources = {path.relative_to(ROOT) for path in (ROOT / "dipst_tf").rglob("*.*") if path.suffix != ".pyc"}
    assert [path for path in sources if not (installed[1] / path).exists()] == []


@pytest.mark.parametrize("place", ["in a clone", "elsewhere"])
def test_the_readmes_commands_run(place, installed, paintings, files):
    directory, _, environment = installed
    directory = directory if place == "in a clone" else files
    Image.open("painting.png").save(directory / "painting.tif")
    Image.fromarray(make_hole_mask(45, 67)).save(directory / "mask.png")
    shutil.copytree(paintings, directory / "paintings")
    lines = re.findall(r"(?m)^(?:dipst|python) [^#\n]*", (ROOT / "README.md").read_text())
    *commands, serve = (command.strip() for line in lines for command in line.split("&&"))
    assert {word for command in commands for word in command.split()} >= {"restore", "train.py", "export"}

    for command in commands:
        if "train.py" in command:
            # Training is slow to start, so only the recipe that is exported runs in both places.
            if "gan_cpu" not in command and ("gan.yaml" in command) == (directory is files):
                continue
            command = f"{command} {TINY}".replace(
                "python train.py", "dipst train" if directory is files else "python train.py"
            )
        completed_process = subprocess.run(
            shlex.split(command), cwd=directory, env=environment, capture_output=True, text=True
        )
        assert (completed_process.returncode, completed_process.stdout) == (0, ""), completed_process.stderr
        assert not re.search("(?i)tensorflow|warning", completed_process.stderr)
    np.testing.assert_array_equal(
        Image.open(directory / "restored.tif"), dipst_tf.restore("painting.png", "mask.png").pixels
    )

    port = find_free_port()
    with subprocess.Popen(
        [*serve.split(), f"--port={port}"], cwd=directory, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert any(line.startswith("Serving") for line in server.stderr)
            assert dipst_tf.restore("painting.png", "mask.png", server=f"127.0.0.1:{port}").fills[0].std() > 1
        finally:
            server.terminate()
