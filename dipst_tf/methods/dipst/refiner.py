"""Optimises an atlas under the fidelity, feature, TV and Gram terms, with an optional prior network."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from dipst_tf.core.memory import release_freed_memory
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.core.runtime import keras, ops, resolve_and_record_precision, tf
from dipst_tf.core.settings import DipstSettings
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.filters import compute_local_contrast
from dipst_tf.methods.dipst.atlas import Atlas, get_max_atlas_size, round_up_atlas_size
from dipst_tf.methods.dipst.targets import (
    FEATURE_BLOCK_COUNT,
    STYLE_BLOCK_COUNT,
    BlockTargets,
    build_targets,
    compute_squared_norms,
    compute_weighted_grams,
    gather_features,
)
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import (
    StepResult,
    append_total,
    compute_squared_error,
    compute_total_variation,
    compute_weighted_mean,
    minimize_objective,
)
from dipst_tf.methods.style import compute_style_grams, sample_style_image
from dipst_tf.networks.prior import build_prior
from dipst_tf.networks.vgg import load_vgg_features, normalize_features

_CODE_GAIN = 25.0  # lets the code and the network share one learning rate
# The correction's channels are lightness and two weaker chroma axes. In RGB, Adam's equal steps add colour noise.
_TO_RGB = np.array([[1, 1, 1], [0.4, 0, -0.4], [0.24, -0.48, 0.24]], np.float32)
# Above it, larger steps only add noise, and full fidelity would flatten strong strokes.
_MAX_CORRECTION_CONTRAST = 0.06
_CONTRAST_SIGMAS = 2, 4  # pixels: of a stroke, and of its neighbourhood
_INPUT_CHANNELS = 8
_STYLE_SCALE = 1000.0
_MIN_STYLE_CONTRAST = 0.04  # lets a smooth style image move the colours
_STYLE_STEP_FACTOR = 3  # with a style image the fill must move further
_STYLE_FADE_WIDTH = 16  # pixels from a hole's boundary, over which a style image fades in


class _StepInputs(NamedTuple):
    """Float32 tensors of shape (1, H, W, C). `holes` is 1 at the pixels to fill."""

    first_fill: tf.Tensor
    prediction: tf.Tensor
    holes: tf.Tensor
    amplitude: tf.Tensor
    """Scales the correction by the local contrast, so that smooth paint gets no noise."""
    fidelity: tf.Tensor
    """How much each pixel's distance from `prediction` counts."""
    network_input: tf.Tensor


class _LossWeights(NamedTuple):
    fidelity: tf.Tensor
    feature: tf.Tensor
    tv: tf.Tensor
    style: tf.Tensor


class Refiner:
    """Optimises the atlases of one painting."""

    def __init__(self, job: Job, settings: DipstSettings) -> None:
        self._settings, self._history = settings, job.history
        self._style_blocks = STYLE_BLOCK_COUNT if settings.style_weight or job.style is not None else 0
        precision = resolve_and_record_precision(settings.precision, job.compute_info)
        self._optimizer = _get_optimizer(
            precision, settings.widths, settings.skip_channels, settings.margin, self._style_blocks
        )
        self._step_count = settings.steps * (1 if job.style is None else _STYLE_STEP_FACTOR)
        self._style_grams = None
        self._style_contrast = 0.0
        style_weight = settings.style_weight
        if job.style is not None:
            style = sample_style_image(job.style, job.masked_image.frame.area)
            self._style_grams = compute_style_grams(self._optimizer.vgg, style, FEATURE_BLOCK_COUNT)
            self._style_contrast = max(
                float(compute_local_contrast(style, *_CONTRAST_SIGMAS).mean()) / 2, _MIN_STYLE_CONTRAST
            )
            style_weight = settings.style_image_weight
        weights = (settings.fidelity_weight, settings.feature_weight, settings.tv_weight, style_weight)
        self._weights = _LossWeights(*map(tf.constant, weights))

    def __call__(self, atlas: Atlas, progress: ProgressCallback) -> np.ndarray:
        """Return the optimised `atlas` as float RGB (H, W, 3)."""
        prediction, holes = atlas.prediction, atlas.hole_mask[..., None]
        first_fill = np.where(holes, to_rgb(atlas.samples[0]), prediction)
        noise = np.random.default_rng(self._settings.seed).normal(0, 0.1, holes.shape)
        network_input = np.dstack([first_fill, first_fill - prediction, holes, noise])
        local_contrast = compute_local_contrast(first_fill, *_CONTRAST_SIGMAS)
        amplitude = np.minimum(local_contrast, _MAX_CORRECTION_CONTRAST)
        fidelity = np.square(amplitude / local_contrast)
        if self._style_grams:
            fade = np.minimum(distance_transform_edt(holes) / _STYLE_FADE_WIDTH, 1)
            amplitude = amplitude / 2 * (1 - fade) + np.maximum(amplitude, self._style_contrast) * fade
        arrays = first_fill, prediction, holes, amplitude, fidelity, network_input
        inputs = _StepInputs(*(tf.constant(array[None].astype(np.float32)) for array in arrays))
        targets = build_targets(self._optimizer.vgg, atlas, self._style_blocks, self._style_grams)

        def run_step(step: int) -> StepResult:
            if step < 2:  # sampling, the targets and compilation free hundreds of megabytes
                release_freed_memory()
            fade = min(1, 2 * (1 - step / self._step_count))  # the decay removes Adam's noise at the end
            rate = tf.constant(self._settings.learning_rate * fade)
            return self._optimizer.step(inputs, targets, self._weights, rate)

        self._optimizer.reset()
        return minimize_objective(run_step, self._step_count, progress, self._history)


class _AtlasOptimizer:
    """The variables and the one graph that all atlases of all paintings share."""

    def __init__(
        self, precision: str, widths: tuple[int, ...], skip_channels: int, margin: int, style_blocks: int
    ) -> None:
        self.vgg = load_vgg_features(precision)
        self._style_blocks = style_blocks
        self._prior = _build_zero_initialized_prior(widths, skip_channels) if widths else None
        # Flat and sized for the largest atlas, since Adam's slots cannot change shape.
        max_size = round_up_atlas_size(get_max_atlas_size(margin), len(widths))
        self._code = keras.Variable("zeros", (max_size**2 * 3,))
        self._variables = [self._code, *(self._prior.trainable_variables if self._prior else ())]
        self._adam = keras.optimizers.Adam(beta_1=0.8, beta_2=0.99)
        self._adam.build(self._variables)
        self._initial = [(variable, variable.numpy()) for variable in self._variables + self._adam.variables]

        scalar, stack = tf.TensorSpec([]), tf.TensorSpec([None, None, None])
        inputs = _StepInputs(*(tf.TensorSpec([1, None, None, n]) for n in (3, 3, 1, 1, 1, _INPUT_CHANNELS)))
        block = BlockTargets(
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None, None, 1]),
            stack,
            stack,
            tf.TensorSpec([None]),
        )
        self.step = tf.function(self._run_step, autograph=False).get_concrete_function(
            inputs, [block] * FEATURE_BLOCK_COUNT, _LossWeights(*[scalar] * 4), scalar
        )

    def reset(self) -> None:
        for variable, value in self._initial:
            variable.assign(value)

    def _run_step(
        self, inputs: _StepInputs, targets: list[BlockTargets], weights: _LossWeights, learning_rate: tf.Tensor
    ) -> StepResult:
        """Apply one Adam update, and return the loss terms and the image (1, H, W, 3) from before it."""
        first_fill, holes = inputs.first_fill, inputs.holes
        with tf.GradientTape() as tape:
            code = ops.reshape(self._code[: tf.size(first_fill)], tf.shape(first_fill))
            correction = _CODE_GAIN * code + (self._prior(inputs.network_input) if self._prior else 0)
            image = first_fill + holes * inputs.amplitude * ops.matmul(correction, _TO_RGB)
            error = inputs.fidelity * compute_squared_error(image, inputs.prediction)
            terms = {
                "fidelity": weights.fidelity * compute_weighted_mean(error, holes),
                "tv": weights.tv * compute_weighted_mean(compute_total_variation(image), holes),
            }
            # Values outside [0, 1] are clipped when saved, so they are clipped here too.
            for block, feature in enumerate(self.vgg(ops.clip(image, 0, 1), FEATURE_BLOCK_COUNT)):
                samples = gather_features(feature, targets[block].positions)
                feature_loss = weights.feature * _compute_feature_loss(samples, targets[block])
                terms["feature"] = terms.get("feature", 0) + feature_loss
                if block < self._style_blocks:
                    style_loss = weights.style * _STYLE_SCALE * _compute_gram_loss(samples, targets[block])
                    terms["style"] = terms.get("style", 0) + style_loss
            terms = append_total(terms)
        self._adam.learning_rate = learning_rate
        self._adam.apply(tape.gradient(terms[TOTAL], self._variables), self._variables)
        return terms, image


_get_optimizer = functools.lru_cache(maxsize=2)(_AtlasOptimizer)


def _build_zero_initialized_prior(widths: tuple[int, ...], skip_channels: int) -> keras.Model:
    """Build a prior network whose initial output is 0, so that the optimisation starts at the first fill."""
    prior = build_prior(
        input_channels=_INPUT_CHANNELS,
        output_channels=3,
        widths=widths,
        skip_channels=skip_channels,
        rng=np.random.default_rng(0),
    )
    head = prior.layers[-1].kernel
    head.assign(ops.zeros_like(head))
    return prior


def _compute_feature_loss(samples: tf.Tensor, targets: BlockTargets) -> tf.Tensor:
    """Return the weighted squared distance of unit-length `samples` (groups, positions, C) from their targets."""
    distances = ops.sum(ops.square(normalize_features(samples) - targets.mean_features), axis=-1, keepdims=True)
    return compute_weighted_mean(distances, targets.weights)


def _compute_gram_loss(samples: tf.Tensor, targets: BlockTargets) -> tf.Tensor:
    """Return the relative squared error of the Gram matrices of `samples` (groups, positions, C)."""
    errors = (
        compute_squared_norms(compute_weighted_grams(samples, targets.weights) - targets.grams)
        / targets.gram_scales
    )
    return compute_weighted_mean(errors[:, None], ops.sum(targets.weights, axis=1))
