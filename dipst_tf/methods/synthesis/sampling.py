"""Samples plausible fills of a region: one prediction with different fine textures."""

from typing import NamedTuple

import numpy as np

from dipst_tf.core.settings import SynthesisSettings
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.filters import apply_ramp, blur, compute_distance_to
from dipst_tf.imaging.guidance_map import GuidanceMap
from dipst_tf.imaging.pixels import quantize_values
from dipst_tf.imaging.regions import Box
from dipst_tf.methods.gan import InpaintFunction
from dipst_tf.methods.job import Job
from dipst_tf.methods.synthesis.ensemble import GeneratorEnsemble
from dipst_tf.methods.synthesis.initialization import compute_initial_estimates
from dipst_tf.methods.synthesis.prediction import predict_holes
from dipst_tf.methods.synthesis.texture import COARSE, FINE, MapFunction
from dipst_tf.methods.synthesis.texture_source import MAX_THIN_DISTANCE, TextureFunction, create_texture_function

_DEEP_DISTANCE = 20  # pixels; the prediction is sharpened up to here
_COARSE_FADE_WIDTH = 30  # pixels of further depth, over which coarse texture replaces the fine one
_MIN_TEXTURED_DISTANCE = 1.5  # pixels
_BOUNDARY_BAND_WIDTH = 4  # pixels
_GUIDED_COARSE_WEIGHT = 0.6
_CERTAIN_CONFIDENCE = 0.95
_FINE_BAND_SIGMA = 1.2  # pixels
_FINE_BAND_DISTANCE_RANGE = (1, 3)  # pixels; near intact paint the prediction is accurate, so texture fades in
_MEDIUM_BAND_DISTANCE_RANGE = (1, 6)  # pixels
_SHARPENING_AMOUNT = 0.6


class FillSamples(NamedTuple):
    prediction: np.ndarray
    """Float RGB (H, W, 3) that all samples share."""
    samples: np.ndarray
    """RGB (N, H, W, 3), of uint8 or uint16."""


def sample_fills(
    job: Job,
    region: Box,
    hole_mask: np.ndarray,
    settings: SynthesisSettings,
    rng: np.random.Generator,
    count: int = 1,
    generator: InpaintFunction | None = None,
    map_function: MapFunction = map,
) -> FillSamples:
    """Predict the holes by kriging, and add texture that is synthesised from the intact paint.

    Args:
        job: Gives the image, any guidance and any source of texture.
        region: The part of the image that is read, and that the result covers.
        hole_mask: Boolean (H, W) for `region`, True at the pixels to fill.
        settings: Gives the patch radii and the texture's strength.
        rng: Draws the source patches.
        count: The number of samples.
        generator: The hybrid's network.
        map_function: Runs independent work, possibly in threads.
    """
    rgb, invalid_mask = job.masked_image.read_context(region)
    guidance, dtype = job.masked_image.read_guidance(region), job.masked_image.output_dtype
    ensemble = GeneratorEnsemble(generator, rgb, invalid_mask) if generator else None
    patch_radii = () if job.source_texture else settings.patch_radii  # exemplars would bring their own texture
    boundary_distance = compute_distance_to(~invalid_mask)
    interior_mask = hole_mask & (boundary_distance > MAX_THIN_DISTANCE)
    unknown_mask, unknown_interior_mask = invalid_mask, interior_mask
    if guidance:  # what it is certain of counts as paint, so that the rest joins it without a seam
        unknown_mask = invalid_mask & (guidance.confidence[..., 0] < _CERTAIN_CONFIDENCE)
        unknown_interior_mask = hole_mask & (compute_distance_to(~unknown_mask) > MAX_THIN_DISTANCE)
        rgb = np.where((invalid_mask & ~unknown_mask)[..., None], guidance.rgb, rgb)
    estimates = compute_initial_estimates(
        rgb, hole_mask & unknown_mask, unknown_mask, patch_radii, rng, map_function
    )
    prediction = predict_holes(
        estimates, hole_mask & unknown_mask, unknown_mask, unknown_interior_mask, map_function
    )
    if ensemble:
        prediction += invalid_mask[..., None] * ensemble.compute_correction(prediction)
    fine_weight, medium_weight = (
        apply_ramp(boundary_distance, *span)[..., None]
        for span in (_FINE_BAND_DISTANCE_RANGE, _MEDIUM_BAND_DISTANCE_RANGE)
    )
    # Kriging reduces contrast, so the prediction is sharpened near the boundary, where it is accurate.
    sharpening_weight = (invalid_mask * apply_ramp(boundary_distance, _DEEP_DISTANCE, 0))[..., None]
    prediction += _SHARPENING_AMOUNT * sharpening_weight * (prediction - blur(prediction, 1.1))
    target_mask = hole_mask & (boundary_distance > _MIN_TEXTURED_DISTANCE) if count == 1 else hole_mask
    if not target_mask.any() and not guidance:
        return FillSamples(prediction, np.repeat(quantize_values(prediction, dtype)[None], count, axis=0))

    source_image = np.where((boundary_distance > _BOUNDARY_BAND_WIDTH)[..., None], estimates[0], prediction)
    synthesize_texture = create_texture_function(
        job, region, source_image, boundary_distance, hole_mask, rng, map_function
    )
    if ensemble:
        prediction += ensemble.compute_detail(boundary_distance)
    base_layers = prediction[None]
    fine_fraction = np.ones_like(fine_weight)
    if interior_mask.any():
        # Far from intact paint the prediction is a blur, so coarse texture replaces the fine one.
        interior_depth = np.maximum(boundary_distance[..., None] - MAX_THIN_DISTANCE, 0)
        coarse_fraction = 1 - np.exp(-np.square(interior_depth / _COARSE_FADE_WIDTH))
        layer_count, gain = (count, ensemble.COARSE_STRENGTH) if ensemble else (1, 1.0)
        base_layers = prediction + gain * np.sqrt(coarse_fraction) * synthesize_texture(
            prediction, interior_mask, COARSE, layer_count
        )
        fine_fraction = np.sqrt(1 - coarse_fraction)
    if guidance:
        base_layers = _apply_guidance(guidance, base_layers[0], synthesize_texture, boundary_distance)[None]
        fine_fraction = fine_fraction + guidance.confidence * (1 - fine_fraction)
    strength = settings.stroke_strength * (ensemble.FINE_STRENGTH if ensemble else 1)
    samples: list[np.ndarray] = []
    fine_textures = synthesize_texture(base_layers[0], target_mask & (fine_fraction[..., 0] > 0.02), FINE, count)
    for texture in fine_textures:
        if len(samples) == 1:  # the later samples are for the optimiser, which needs the paint's full variance
            fine_weight = medium_weight = apply_ramp(boundary_distance, 0, 2)[..., None]
        texture = (
            strength
            * fine_fraction
            * (fine_weight * texture + (medium_weight - fine_weight) * blur(texture, _FINE_BAND_SIGMA))
        )
        if guidance:
            texture += guidance.confidence * (_select_missing_bands(guidance, texture) - texture)
        samples.append(quantize_values(base_layers[len(samples) % len(base_layers)] + texture, dtype))
    if ensemble:
        ensemble_samples = ensemble.blend_samples(
            map(to_rgb, samples[1:]), boundary_distance, 1 - guidance.confidence if guidance else 1
        )
        samples += [quantize_values(item, dtype) for item in ensemble_samples]
    return FillSamples(base_layers.mean(axis=0), np.array(samples))


def _apply_guidance(
    guidance: GuidanceMap,
    prediction: np.ndarray,
    synthesize_texture: TextureFunction,
    boundary_distance: np.ndarray,
) -> np.ndarray:
    """Blend `guidance` into `prediction` (H, W, 3), and add the coarse texture that it lacks."""
    coarse_deficit = guidance.detail_deficit[..., 2:] * apply_ramp(
        boundary_distance[..., None], MAX_THIN_DISTANCE, _DEEP_DISTANCE
    )
    image = prediction + (boundary_distance[..., None] > 0) * guidance.confidence * (guidance.rgb - prediction)
    target_mask = (coarse_deficit * guidance.confidence)[..., 0] > 0.1
    if target_mask.any():
        coarse_texture = synthesize_texture(image, target_mask, COARSE, 1)[0]
        image += (
            _GUIDED_COARSE_WEIGHT * guidance.confidence * coarse_deficit * blur(coarse_texture, FINE.sigma / 2)
        )
    return image


def _select_missing_bands(guidance: GuidanceMap, texture: np.ndarray) -> np.ndarray:
    """Keep only the bands of `texture` (H, W, 3) that `guidance` lacks, so that it cannot contradict its
    structure.
    """
    medium_band = blur(texture, _FINE_BAND_SIGMA)
    return (
        guidance.detail_deficit[..., :1] * (texture - medium_band)
        + guidance.detail_deficit[..., 1:2] * medium_band
    )
