"""Finding the damage without filling it."""

import dataclasses
import functools
import logging
import os
from pathlib import Path

import numpy as np

from dipst_tf.core.atomic import write_batch_atomically
from dipst_tf.core.errors import InputError, make_output_error
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import check_output, get_file_ids, get_source_path
from dipst_tf.imaging.image_data import check_range
from dipst_tf.masks.labels import CRACKS, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.pipeline.batch import FileIds
from dipst_tf.pipeline.marking import add_exclusions, detect_labels, parse_masks, select_detections
from dipst_tf.pipeline.request import Request
from dipst_tf.provenance.reading import open_treatment
from dipst_tf.treatment.canvas import Canvas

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


def run_detection(request: Request, progress: ProgressCallback) -> Detection:
    """Detect the damage in the request's painting. One of our results keeps its fills and its exclusions."""
    if request.guide is not None and request.examples is None and request.extend is None:
        raise InputError(
            Option("guide"),
            " needs examples of what is to be found in it.",
            hint=("Dab some on a layer, and name that with ", Option("examples"), "."),
            code="examples_missing",
            value=get_source_path(request.guide),
        )
    treatment, scan, files, _ = open_treatment(request.painting)
    canvas = Canvas(treatment, scan)
    check_range(scan, canvas.last_fill_numbers > 0)
    masks = parse_masks(request, canvas)
    labels = add_exclusions(request, treatment.labels, masks, canvas.frame)
    excluded_mask = labels.excluded.read(canvas.frame) if labels.excluded else None
    read_guide = None
    if request.guide is not None:
        from dipst_tf.guidance.composition import create_guide_reader

        read_guide = create_guide_reader(scan, excluded_mask, request.guide, request.guide_points)
    found = detect_labels(request, Canvas(treatment.replace(labels=labels), scan), masks, progress, read_guide)
    label_map = select_detections(request, found, masks, scan.name).exclude_pixels(excluded_mask)
    return Detection(label_map, request.input_paths + files + treatment.list_paths())


def detect_and_save(
    request: Request, output: Path, input_ids: FileIds, progress: ProgressCallback, *, force: bool
) -> None:
    """Detect the damage and write its mask to `output`, which is checked first."""
    _check_mask_output(output, input_ids, force)
    run_detection(request, progress).save(output, force=force)
    log.info("Wrote %s", output)


def _check_mask_output(path: Path, input_ids: FileIds, force: bool) -> None:
    if path.suffix.lower() != ".png":
        raise make_output_error(
            path, f"{path} must end in .png, in which a mask says what its colours mean.", "format_unsupported"
        )
    check_output(path, input_ids, force=force)
