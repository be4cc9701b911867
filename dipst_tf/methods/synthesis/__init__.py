"""The default method: initial estimates, kriging and texture synthesis, from the painting alone."""

from collections.abc import Iterator
from multiprocessing.pool import ThreadPool

import numpy as np
from threadpoolctl import threadpool_limits

from dipst_tf.core.settings import SynthesisSettings
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.regions import Box, find_regions, shrink_to_mask
from dipst_tf.methods.gan import InpaintFunction
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.synthesis.sampling import FillSamples, sample_fills


def inpaint_synthesis(
    job: Job, settings: SynthesisSettings, generator: InpaintFunction | None = None
) -> Iterator[Fill]:
    """Yield the fill of each region of the job. With a `generator`, its fills are blended in."""
    for region, samples in sample_regions(job, settings, 1, generator):
        box = shrink_to_mask(region, job.masked_image.hole_mask)
        yield Fill(box, to_rgb(samples.samples[0][box.relative_to(region).slices]))


def sample_regions(
    job: Job, settings: SynthesisSettings, count: int, generator: InpaintFunction | None
) -> Iterator[tuple[Box, FillSamples]]:
    """Yield each region of the job with `count` sampled fills."""
    hole_mask = job.masked_image.hole_mask
    regions = find_regions(hole_mask, settings.context)
    # The pool already uses all cores, so BLAS threads would only add contention.
    with ThreadPool() as pool, threadpool_limits(1, "blas"):
        for done_count, region in enumerate(regions, 1):
            rng = np.random.default_rng(settings.seed)
            yield (
                region,
                sample_fills(job, region, hole_mask[region.slices], settings, rng, count, generator, pool.imap),
            )
            job.progress(done_count / len(regions))
