"""Fetches a Kaggle data set once, and keeps only its 256 px paintings."""

import logging
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import platformdirs
from PIL import Image

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.imaging.pairing import find_images

_MIN_SIZE = 256  # the paper's set also holds every painting at 128 px

log = logging.getLogger(__name__)


def fetch_dataset(reference: str) -> Path:
    """The cached directory of the set `OWNER/NAME`."""
    if not re.fullmatch(r"\w[\w-]*/\w[\w.-]*", reference):
        raise InputError(
            f"A Kaggle set is named kaggle:OWNER/NAME, not kaggle:{reference}.",
            code="invalid_value",
            parameter="data",
            value=reference,
        )
    directory = platformdirs.user_cache_path("dipst-tf") / "kaggle" / reference
    directory.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{directory}.lock"):  # workers on one machine share the download
        if not directory.exists():
            log.info("Downloading %s from Kaggle (once) to %s", reference, directory)
            with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
                archive = Path(temporary_directory, "archive")
                _download_dataset(reference, archive)
                _drop_duplicates(archive)
                archive.rename(directory)
    return directory


def _download_dataset(reference: str, directory: Path) -> None:
    # Importing kaggle signs in over the network and may close stdin, so it gets a process of its own.
    command = [
        sys.executable,
        "-P",
        "-m",
        "kaggle",
        "datasets",
        "download",
        reference,
        "-p",
        str(directory),
        "--unzip",
    ]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode or not find_images(directory):
        cause = _find_first_error(f"{result.stderr}\n{result.stdout}")
        needs_login = re.search(r"(?i)\b40[13]\b|authenticat", cause)
        hint = "Sign in with `kaggle auth login` or set KAGGLE_API_TOKEN" if needs_login else "Try again"
        raise InputError(
            f"Cannot download {reference} from Kaggle ({cause}).",
            hint=(f"{hint}, or train on your own paintings with ", Option("data"), "."),
            code="download_failed",
            value=reference,
        )


def _find_first_error(output: str) -> str:
    lines = [
        line.strip() for line in output.splitlines() if line.strip() and "%|" not in line
    ]  # not progress bars
    errors = [line for line in lines if re.match(r"(?i).*(error:|exception:|authenticat)|[45]\d\d\b", line)]
    return (errors or lines or ["no images came"])[0][:200]


def _drop_duplicates(directory: Path) -> None:
    for name in find_images(directory):
        if "flip" in name.lower() or _is_small(directory / name):
            (directory / name).unlink()


def _is_small(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return min(image.size) < _MIN_SIZE
    except OSError:
        return False  # it stays, to be named when the directory is read
