"""Total-variation inpainting by Chambolle and Pock's (2011) primal-dual iteration."""

from collections.abc import Iterator

import numpy as np

from dipst_tf.core.settings import TvSettings
from dipst_tf.imaging.masked_image import inpaint_nearest
from dipst_tf.imaging.regions import find_regions
from dipst_tf.methods.job import Fill, Job, inpaint_regions

# Their product must stay under 1/8. The primal step is the small one because pixels span only 0 to 1.
_PRIMAL_STEP = 0.02
_DUAL_STEP = 0.99 / (8 * _PRIMAL_STEP)


def inpaint_total_variation(job: Job, settings: TvSettings) -> Iterator[Fill]:
    """Yield the total-variation fill of each region of the job."""
    regions = find_regions(job.masked_image.hole_mask, settings.context)
    return inpaint_regions(
        job, regions, lambda box: minimize_total_variation(*job.masked_image.read_context(box), settings.steps)
    )


def minimize_total_variation(rgb: np.ndarray, hole_mask: np.ndarray, step_count: int) -> np.ndarray:
    """Fill `hole_mask` (H, W) in float `rgb` (H, W, 3) so as to minimise each channel's isotropic
    total variation.
    """
    image = np.ascontiguousarray(inpaint_nearest(rgb, hole_mask).transpose(2, 0, 1))
    primal_step = hole_mask * np.float32(_PRIMAL_STEP)
    extrapolated = image.copy()
    y_dual, x_dual = np.zeros_like(image), np.zeros_like(image)
    for _ in range(step_count):
        y_dual[:, :-1] += _DUAL_STEP * np.diff(extrapolated, axis=1)
        x_dual[:, :, :-1] += _DUAL_STEP * np.diff(extrapolated, axis=2)
        dual_norm = np.sqrt(np.maximum(y_dual * y_dual + x_dual * x_dual, 1))
        y_dual /= dual_norm
        x_dual /= dual_norm
        divergence = y_dual + x_dual
        divergence[:, 1:] -= y_dual[:, :-1]
        divergence[:, :, 1:] -= x_dual[:, :, :-1]
        change = primal_step * divergence
        image += change
        extrapolated = image + change
    return image.transpose(1, 2, 0)
