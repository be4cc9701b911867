"""Splits a scan of any size into work for a method, so that time and memory follow the damage.

Order:
    1. Thin holes and the interiors of lacunae, if the method builds on synthesis.
    2. The interior of each other very deep hole, at a reduced scale.
    3. Damage that exceeds the method's window, tile by tile. Each tile reads the earlier fills, so no seam forms.
    4. All other holes, in one call.
"""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import scale_progress
from dipst_tf.imaging.regions import find_regions, shrink_to_mask
from dipst_tf.imaging.tiling import Tile, find_masked_tiles
from dipst_tf.methods import multiscale
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.registry import get_method_spec

_INTERIOR_COST = 150**2  # in hole pixels, for the progress bar
_WIDE_PIXEL_COST = 10  # in thin hole pixels


class BoundMethod(NamedTuple):
    """A method with its settings."""

    inpaint: Callable[[Job], Iterator[Fill]]
    context: int
    """Pixels around a hole that the method may read."""
    max_window_size: int
    """The longest side that it takes at once."""
    is_textured: bool = True


def inpaint_image(job: Job, settings: Any) -> None:
    """Fill every hole of the job's image in place, by the method that `settings` name."""
    method = get_method_spec(settings)
    if not method.max_window_size and (megapixels := job.masked_image.frame.area / 1e6) > settings.max_megapixels:
        raise InputError(
            f"The paper's method holds the whole frame in memory, and {megapixels:.3g} megapixels is "
            f"over its limit of {settings.max_megapixels:g}.",
            hint=("Crop it, raise max_megapixels, or use the default method.",),
            code="frame_too_large",
            parameter="max_megapixels",
            value=megapixels,
        )
    if method.uses_synthesis:
        job = _inpaint_thin_holes_first(job, settings)
        _inpaint_lacunae(job)
    inpaint = functools.partial(pkgutil.resolve_name(method.entry_point), settings=settings)
    if method.max_window_size:
        inpaint_in_stages(job, BoundMethod(inpaint, settings.context, method.max_window_size, method.is_textured))
    else:
        job.masked_image.write_region(*next(inpaint(job)))


def _inpaint_thin_holes_first(job: Job, settings: Any) -> Job:
    """Fill the thin holes, and return the job for the others."""
    from dipst_tf.methods.synthesis.thin import find_thin_holes, inpaint_thin_holes

    thin_mask = find_thin_holes(job, settings)
    if not (count := np.count_nonzero(thin_mask)):
        return job
    fraction = count / (count + _WIDE_PIXEL_COST * (np.count_nonzero(job.masked_image.hole_mask) - count))
    for box, rgb, _ in inpaint_thin_holes(
        dataclasses.replace(job, progress=scale_progress(job.progress, 0, fraction)), thin_mask, settings
    ):
        job.masked_image.write_region(box, rgb, thin_mask[box.slices])
    return dataclasses.replace(job, progress=scale_progress(job.progress, fraction, 1 - fraction))


def _inpaint_lacunae(job: Job) -> None:
    from dipst_tf.methods.synthesis.lacunae import inpaint_lacuna_interiors

    if job.style is None:  # a style image is to be seen throughout a hole
        inpaint_lacuna_interiors(job)


def inpaint_in_stages(job: Job, method: BoundMethod) -> None:
    """Run steps 2 to 4."""
    masked_image = job.masked_image
    total_cost = np.count_nonzero(job.masked_image.hole_mask)
    interiors = multiscale.find_hole_interiors(masked_image.get_unguided_mask())
    total_cost += sum(_INTERIOR_COST - np.count_nonzero(interior.mask) for interior in interiors)
    done_cost = 0

    def create_subjob(cost: int | np.integer) -> Job:
        nonlocal done_cost
        done_cost += int(cost)
        return dataclasses.replace(
            job, progress=scale_progress(job.progress, (done_cost - cost) / total_cost, cost / total_cost)
        )

    for interior in interiors:
        solve = functools.partial(inpaint_in_stages, method=method)
        masked_image.write_region(
            interior.box,
            multiscale.inpaint_hole_interior(create_subjob(_INTERIOR_COST), interior, solve, method.is_textured),
            interior.mask,
        )
    for tile in _find_oversized_tiles(job, method):
        window = tile.window
        hole_mask = tile.isolate_mask(masked_image.hole_mask)
        tile_job = dataclasses.replace(
            create_subjob(np.count_nonzero(hole_mask)), masked_image=masked_image.create_view(window, hole_mask)
        )
        for box, rgb, mask in list(method.inpaint(tile_job)):
            masked_image.write_region(box.translate(window.top, window.left), rgb, hole_mask[box.slices] & mask)
    if remaining_count := np.count_nonzero(masked_image.hole_mask):
        for fill in list(
            method.inpaint(create_subjob(remaining_count))
        ):  # the method reads the image until it has yielded its last fill
            masked_image.write_region(*fill)


def _find_oversized_tiles(job: Job, method: BoundMethod) -> list[Tile]:
    hole_mask = job.masked_image.hole_mask
    large_regions = [
        shrink_to_mask(region, hole_mask)
        for region in find_regions(hole_mask, method.context)
        if max(region.height, region.width) > method.max_window_size
    ]
    tile_size = max(256, method.max_window_size - 2 * method.context) // 16 * 16
    return find_masked_tiles(hole_mask, tile_size, method.context, regions=large_regions, shrink=True)
