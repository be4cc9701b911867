"""Chooses where a region's texture comes from."""

import functools
from collections.abc import Callable

import numpy as np

from dipst_tf.imaging.filters import apply_ramp
from dipst_tf.imaging.grain import PlainGrain, Texture
from dipst_tf.imaging.regions import Box
from dipst_tf.methods.job import Job
from dipst_tf.methods.synthesis.texture import MapFunction, PatchScale, TextureSynthesizer

MAX_THIN_DISTANCE = 8  # pixels from intact paint
_PLAIN_DISTANCE_RANGE = 40, 72  # pixels, over which matched patches give way to plain grain
_SOURCE_COUNT = 12_000  # candidate patches for a block of targets
_THIN_SOURCE_COUNT = 3000  # in thin holes, more candidates barely improve the fill

TextureFunction = Callable[[np.ndarray, np.ndarray, PatchScale, int], np.ndarray]
"""Like `TextureSynthesizer.synthesize`."""


def create_texture_function(
    job: Job,
    region: Box,
    source_image: np.ndarray,
    boundary_distance: np.ndarray,
    hole_mask: np.ndarray,
    rng: np.random.Generator,
    map_function: MapFunction,
) -> TextureFunction:
    """Return the user's source of texture, or else matched patches that fade into plain grain with depth.

    `source_image` is float (H, W, 3) for `region`, with its holes filled. The other arrays are (H, W).
    """

    def lay_texture(
        texture: Texture, base: np.ndarray, target_mask: np.ndarray, scale: PatchScale, count: int
    ) -> np.ndarray:
        seeds = np.random.default_rng([job.seed, scale.size]).integers(2**32, size=count).tolist()
        return np.array([texture.synthesize(base, target_mask, region, seed) for seed in seeds])

    if job.source_texture:
        return functools.partial(lay_texture, job.source_texture)
    max_depth = boundary_distance.max(where=hole_mask, initial=0)
    source_count = _THIN_SOURCE_COUNT if max_depth <= MAX_THIN_DISTANCE else _SOURCE_COUNT
    synthesizer = TextureSynthesizer(source_image, boundary_distance > 0, rng, map_function, source_count)
    if max_depth <= _PLAIN_DISTANCE_RANGE[0]:
        return synthesizer.synthesize
    plain_grain = PlainGrain(job.masked_image, region, job.seed)
    plain_fraction = apply_ramp(boundary_distance, *_PLAIN_DISTANCE_RANGE)

    def blend_textures(base: np.ndarray, target_mask: np.ndarray, scale: PatchScale, count: int) -> np.ndarray:
        matched = synthesizer.synthesize(base, target_mask & (plain_fraction < 1), scale, count)
        plain = lay_texture(plain_grain, base, target_mask & (plain_fraction > 0), scale, count)
        return np.sqrt(1 - plain_fraction)[..., None] * matched + np.sqrt(plain_fraction)[..., None] * plain

    return blend_textures
