"""DIP-ST and TV-DIP as Morotti et al. (2024) define them: a U-Net generates the whole image from noise."""

from collections.abc import Callable, Iterator

import numpy as np

from dipst_tf.core.runtime import (
    disable_memory_optimizer,
    keras,
    ops,
    resolve_and_record_precision,
    resolve_precision,
    tf,
)
from dipst_tf.core.settings import PaperSettings
from dipst_tf.imaging.regions import round_up_for_halving
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.objective import (
    StepResult,
    append_total,
    compute_squared_error,
    compute_total_variation,
    compute_weighted_mean,
    minimize_objective,
)
from dipst_tf.methods.style import compute_intact_grams, compute_style_grams, sample_style_image
from dipst_tf.networks.prior import build_prior
from dipst_tf.networks.vgg import VggFeatures, compute_gram, compute_style_distance, load_vgg_features

# The paper leaves the style term's scale open. This one suits its beta (docs/dipst_results.md).
_STYLE_SCALE = 500.0


def inpaint_deep_image_prior(job: Job, settings: PaperSettings) -> Iterator[Fill]:
    """Fit the network to the job's intact paint, and yield its output for the whole frame."""
    precision = resolve_and_record_precision(settings.precision, job.compute_info)
    vgg = load_vgg_features(precision) if settings.style_weight else None
    run_step = build_step(job, settings, vgg)
    yield Fill(
        job.masked_image.frame, minimize_objective(lambda _: run_step(), settings.steps, job.progress, job.history)
    )


def build_step(job: Job, settings: PaperSettings, vgg: VggFeatures | None) -> Callable[[], StepResult]:
    """Return a function that runs one Adam step on the three-term objective, or without `vgg` on TV-DIP's two."""
    rgb, hole_mask = job.masked_image.read_context(job.masked_image.frame)
    target = tf.constant(rgb[None])
    intact_weights = tf.constant(~hole_mask[None, ..., None], tf.float32)
    if vgg and job.style is not None:
        targets = compute_style_grams(vgg, sample_style_image(job.style, hole_mask.size))
    elif vgg:
        targets = compute_intact_grams(vgg, job.masked_image, settings.seed)

    rng = np.random.default_rng(settings.seed)
    prior = build_prior(
        input_channels=settings.noise_channels,
        output_channels=3,
        widths=settings.widths,
        skip_channels=settings.skip_channels,
        rng=rng,
        precision=resolve_precision(settings.precision),
    )
    sizes = [round_up_for_halving(size, len(settings.widths)) for size in hole_mask.shape]
    noise = tf.constant(rng.uniform(0, 0.1, (1, *sizes, settings.noise_channels)), tf.float32)
    style_weight = settings.style_weight * _STYLE_SCALE
    optimizer = keras.optimizers.Adam(settings.learning_rate)
    optimizer.build(prior.trainable_variables)

    @tf.function(autograph=False)
    def run_step() -> StepResult:
        with tf.GradientTape() as tape:
            image = ops.sigmoid(prior(noise)[:, : hole_mask.shape[0], : hole_mask.shape[1]])
            terms = {
                "fidelity": compute_weighted_mean(compute_squared_error(image, target), intact_weights),
                "tv": settings.tv_weight * ops.mean(compute_total_variation(image)),
            }
            if vgg:
                grams = [compute_gram(feature) for feature in vgg(image)]
                terms["style"] = style_weight * compute_style_distance(grams, targets)
            terms = append_total(terms)
        optimizer.apply(tape.gradient(terms[TOTAL], prior.trainable_variables), prior.trainable_variables)
        return terms, image

    return disable_memory_optimizer()(run_step)
