"""The paintings of a run, split into training and validation sets."""

import logging
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.pairing import find_images
from dipst_tf.training import kaggle
from dipst_tf.training.config import KAGGLE_PREFIX, TrainingConfig
from dipst_tf.training.examples import hash_name

_MAX_READER_COUNT = 4  # each may hold a whole scan

log = logging.getLogger(__name__)


class DatasetSplit(NamedTuple):
    """File names, relative to `directory`."""

    directory: Path
    training: list[str]
    validation: list[str]

    @property
    def fingerprint(self) -> str:
        return f"{hash_name(repr((self.training, self.validation))):016x}"


def split_dataset(config: TrainingConfig, *, excluded_directory: Path | None = None) -> DatasetSplit:
    """Every readable image in the recipe's data, other than those under `excluded_directory`.

    A painting's side of the split follows from its own name, so adding files moves no other.
    """
    is_remote = config.data.startswith(KAGGLE_PREFIX)
    directory = kaggle.fetch_dataset(config.data.removeprefix(KAGGLE_PREFIX)) if is_remote else Path(config.data)
    if not directory.is_dir():
        raise InputError(
            f"{directory} is not a directory.",
            hint=("Name one that holds paintings with ", Option("data"), "."),
            code="data_missing",
            value=directory,
        )
    names = find_images(
        directory, excluded_directories=[excluded_directory] if excluded_directory else [], warn_about_others=True
    )
    with ThreadPool(_MAX_READER_COUNT) as pool:
        readable = pool.imap(_is_readable, (directory / name for name in names))
        names = sorted(
            (name for name, is_readable in zip(names, readable, strict=True) if is_readable), key=hash_name
        )
    if len(names) < 2:
        raise InputError(
            f"{directory} has {len(names)} readable images. Training needs at least two.",
            code="data_insufficient",
            parameter="data",
            value=directory,
        )
    validation_count = sum(hash_name(name) < config.validation_share * 2**64 for name in names)
    validation_count = min(max(validation_count, 1), len(names) - 1)  # both sets get at least one painting
    return DatasetSplit(directory, sorted(names[validation_count:]), names[:validation_count])


def _is_readable(path: Path) -> bool:
    try:
        read_image(path, "painting")
    except InputError as error:
        log.warning("Skipped: %s", error)
        return False
    return True
