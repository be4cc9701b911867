"""The input and the output of every method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.regions import Box, shrink_to_mask
from dipst_tf.methods.history import HistoryRecorder

if TYPE_CHECKING:
    from dipst_tf.imaging.grain import SourceTexture


@dataclass(frozen=True)
class Job:
    masked_image: MaskedImage
    style: np.ndarray | None = None
    """Float RGB on [0, 1]."""
    progress: ProgressCallback = ignore_progress
    seed: int = 0
    history: HistoryRecorder = field(default_factory=HistoryRecorder)
    compute_info: dict[str, str] = field(default_factory=dict)
    """A network that runs stores its "precision" and "kernels" here, for the record."""
    server_versions: set[int] = field(default_factory=set)
    """The served model versions that answered."""
    source_texture: "SourceTexture | None" = None
    """The only texture that a fill may have, if the user chose its source."""


class Fill(NamedTuple):
    """Float RGB (H, W, 3) on [0, 1] for `box`. Only its hole pixels are used."""

    box: Box
    rgb: np.ndarray
    mask: np.ndarray | bool = True
    """Boolean (H, W), if only some of them are."""


def inpaint_regions(
    job: Job, regions: list[Box], inpaint_region: Callable[[Box], np.ndarray], thread_count: int | None = None
) -> Iterator[Fill]:
    """Run `inpaint_region`, which returns float RGB (H, W, 3), on each of `regions` in threads, and yield the
    fills.
    """

    def inpaint_and_crop(region: Box) -> Fill:
        hole_box = shrink_to_mask(region, job.masked_image.hole_mask)
        return Fill(hole_box, inpaint_region(region)[hole_box.relative_to(region).slices].copy())

    with ThreadPool(thread_count) as pool:
        for done_count, fill in enumerate(pool.imap(inpaint_and_crop, regions), 1):
            yield fill
            job.progress(done_count / len(regions))
