"""DIP-ST in the holes: the optimiser refines the fills that synthesis samples. The hybrid adds a generator."""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from dipst_tf.core.progress import scale_progress
from dipst_tf.core.settings import DipstSettings, HybridSettings
from dipst_tf.imaging.regions import Box
from dipst_tf.methods.dipst.atlas import Atlas, Crop, extract_crops, pack_crops
from dipst_tf.methods.gan import InpaintFunction, load_inpaint_function
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.synthesis import inpaint_synthesis, sample_regions

if TYPE_CHECKING:
    from dipst_tf.methods.dipst.refiner import Refiner

_SAMPLING_FRACTION = 0.1  # of the progress bar


def inpaint_hybrid(job: Job, settings: HybridSettings) -> Iterator[Fill]:
    """Run synthesis with a trained generator's flip ensemble, and then any steps of the optimiser."""
    precision = settings.precision if settings.model else "float32"
    return inpaint_dipst(job, settings, load_inpaint_function(job, settings.model, precision))


def inpaint_dipst(job: Job, settings: DipstSettings, generator: InpaintFunction | None = None) -> Iterator[Fill]:
    """Yield the fills of the job's holes, which are optimised in atlases."""
    if not settings.steps:
        yield from inpaint_synthesis(job, settings, generator)
        return
    masked_image = job.masked_image
    sampling_job = dataclasses.replace(job, progress=scale_progress(job.progress, 0, _SAMPLING_FRACTION))
    crops: list[Crop] = []
    with ThreadPoolExecutor(1) as loader:
        # TensorFlow loads and compiles on one core while sampling uses the others.
        refiner = loader.submit(_load_refiner, job, settings)
        for region, samples in sample_regions(sampling_job, settings, settings.samples, generator):
            hole_mask, invalid_mask = (
                masked_image.hole_mask[region.slices],
                masked_image.invalid_mask[region.slices],
            )
            crops += extract_crops(region, hole_mask, invalid_mask, samples, settings.margin)

    done_fraction = _SAMPLING_FRACTION
    total_area = sum(crop.hole_mask.size for crop in crops)
    for placements in pack_crops(crops, settings.margin):
        atlas = Atlas(placements, levels=len(settings.widths))
        fraction = (1 - _SAMPLING_FRACTION) * sum(crop.hole_mask.size for crop in placements.values()) / total_area
        progress = scale_progress(job.progress, done_fraction, fraction)
        done_fraction = done_fraction + fraction
        yield from _unpack_atlas(placements, refiner.result()(atlas, progress))


def _load_refiner(job: Job, settings: DipstSettings) -> "Refiner":
    from dipst_tf.methods.dipst.refiner import Refiner

    return Refiner(job, settings)


def _unpack_atlas(placements: dict[Box, Crop], atlas: np.ndarray) -> Iterator[Fill]:
    """Yield each crop's fill from the optimised float `atlas` (H, W, 3)."""
    for box, crop in placements.items():
        inner = crop.hole_box.relative_to(crop.box).slices
        yield Fill(crop.hole_box, atlas[box.slices][inner], crop.hole_mask[inner])
