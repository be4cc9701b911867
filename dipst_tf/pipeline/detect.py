"""Finding the damage without filling it."""

import dataclasses
import functools
import logging
import os
from pathlib import Path

import numpy as np

from dipst_tf.core.atomic import write_batch_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import check_output, get_file_ids, read_image
from dipst_tf.imaging.image_data import check_range
from dipst_tf.masks.labels import CRACKS, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.pipeline.batch import FileIds
from dipst_tf.pipeline.labels import detect_labels
from dipst_tf.pipeline.request import GuidedRequest
from dipst_tf.provenance.migrations import add_missing_labels
from dipst_tf.provenance.passes import find_pass_chain

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Detection:
    """The damage that was found. Each mask is H x W, and True on it."""

    _label_map: LabelMap
    _source_files: tuple[Path, ...]

    @property
    def mask(self) -> np.ndarray:
        return self._label_map.damage_mask

    @property
    def cracks(self) -> np.ndarray:
        return self._label_map.values == CRACKS

    @property
    def losses(self) -> np.ndarray:
        return self._label_map.values == LOSSES

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a PNG with a colour for each kind and for exclusions.

        `force` replaces an existing file, but never an input.
        """
        path = Path(path)
        check = functools.partial(_check_mask_output, path, get_file_ids(self._source_files), force)
        with write_batch_atomically(path, check) as batch, batch.write(path) as file:
            file.write(encode_mask_png(self._label_map))


def run_detection(request: GuidedRequest, progress: ProgressCallback) -> Detection:
    """Detect the damage in the request's painting. One of our results keeps its treatment's exclusions."""
    image = read_image(request.painting, "painting")
    check_range(image)
    chain = find_pass_chain(request.painting, image)
    passes = (
        [add_missing_labels(record, image) for record in chain.passes[-1:] if record.mask_png] if chain else []
    )
    input_paths = request.input_paths + (chain.files if chain else ())
    return Detection(detect_labels(request, image, passes, progress), input_paths)


def detect_and_save(
    request: GuidedRequest, output: Path, input_ids: FileIds, progress: ProgressCallback, *, force: bool
) -> None:
    """Detect the damage and write its mask to `output`, which is checked first."""
    _check_mask_output(output, input_ids, force)
    run_detection(request, progress).save(output, force=force)
    log.info("Wrote %s", output)


def _check_mask_output(path: Path, input_ids: FileIds, force: bool) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"{path} must end in .png, in which a mask says what its colours mean.")
    check_output(path, input_ids, force=force)
