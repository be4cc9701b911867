"""The network and the objective of Morotti et al. (2024), on any of Keras's backends."""

import numpy as np

from dipst_tf.core.backend import ops, resolve_precision
from dipst_tf.core.settings import PaperSettings
from dipst_tf.imaging.regions import round_up_for_halving
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import (
    StepResult,
    append_total,
    compute_squared_error,
    compute_total_variation,
    compute_weighted_mean,
)
from dipst_tf.methods.style import compute_intact_grams, compute_style_grams, sample_style_image
from dipst_tf.networks.prior import build_prior
from dipst_tf.networks.vgg import VggFeatures, compute_gram, compute_style_distance

# The paper leaves the style term's scale open. This one suits its beta (docs/dipst_results.md).
_STYLE_SCALE = 500.0
# It leaves the initialisation open too. Normalisation cancels a kernel's scale, so this only sets how far Adam's
# steps of 0.01 turn the kernel. At the usual fan_in ** -0.5, one step is as large as the weights themselves.
_HIDDEN_KERNEL_BOUND = 0.3


class PaperObjective:
    """The three-term objective of one job, or without `vgg` TV-DIP's two, as a function of `prior`'s weights."""

    def __init__(self, job: Job, settings: PaperSettings, vgg: VggFeatures | None) -> None:
        self._settings, self._vgg = settings, vgg
        rgb, hole_mask = job.masked_image.read_context(job.masked_image.frame)
        self._target = ops.convert_to_tensor(rgb[None])
        self._intact_weights = ops.convert_to_tensor(~hole_mask[None, ..., None], "float32")
        self._target_grams = []
        if vgg and job.style is not None:
            self._target_grams = compute_style_grams(vgg, sample_style_image(job.style, hole_mask.size))
        elif vgg:
            self._target_grams = compute_intact_grams(vgg, job.masked_image, settings.seed)

        rng = np.random.default_rng(settings.seed)
        self.prior = build_prior(
            input_channels=settings.noise_channels,
            output_channels=3,
            widths=settings.widths,
            skip_channels=settings.skip_channels,
            projection_size=3,
            hidden_kernel_bound=_HIDDEN_KERNEL_BOUND,
            rng=rng,
            precision=resolve_precision(settings.precision),
        )
        sizes = [round_up_for_halving(size, len(settings.widths)) for size in hole_mask.shape]
        self.noise = ops.convert_to_tensor(rng.standard_normal((1, *sizes, settings.noise_channels), np.float32))

    def __call__(self) -> StepResult:
        _, height, width, _ = self._target.shape
        image = ops.sigmoid(self.prior(self.noise)[:, :height, :width])
        terms = {
            "fidelity": compute_weighted_mean(compute_squared_error(image, self._target), self._intact_weights),
            "tv": self._settings.tv_weight * ops.mean(compute_total_variation(image)),
        }
        if self._vgg:
            distance = compute_style_distance(list(map(compute_gram, self._vgg(image))), self._target_grams)
            terms["style"] = self._settings.style_weight * _STYLE_SCALE * distance
        return append_total(terms), image
