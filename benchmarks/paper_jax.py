"""The paper's recipe on JAX, for GPU machines that have no TensorFlow.

The prior's convolutions run as matrix products, since XLA's autotuning of its hundred cuDNN calls takes minutes.
"""

import itertools
from collections.abc import Callable, Iterator
from unittest import mock

import jax
import numpy as np

from dipst_tf.core.backend import Tensor, keras, ops, resolve_precision
from dipst_tf.core.settings import PaperSettings
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.objective import StepResult, minimize_objective
from dipst_tf.methods.paper_objective import PaperObjective
from dipst_tf.networks.cpu.padding import pad_reflect
from dipst_tf.networks.layers import LanczosDownsampling, ReflectedConv2D, compute_lanczos_taps
from dipst_tf.networks.vgg import load_vgg_features


def convolve_by_matmul(_: ReflectedConv2D, features: Tensor, kernel: Tensor) -> Tensor:
    """Convolve `features` (1, H, W, C) with a 3 x 3 `kernel`."""
    height, width = features.shape[1:3]
    padded = pad_reflect(features, 1)
    windows = [padded[:, y : y + height, x : x + width] for y, x in itertools.product(range(3), repeat=2)]
    return ops.concatenate(windows, -1) @ ops.reshape(ops.cast(kernel, features.dtype), (-1, kernel.shape[-1]))


def downsample_by_matmul(_: LanczosDownsampling, features: Tensor) -> Tensor:
    def build_matrix(size: int) -> np.ndarray:
        padded = np.pad(np.eye(size), [(3, 3), (0, 0)], "reflect")
        return np.float32(sum(tap * padded[n : n + size : 2] for n, tap in enumerate(compute_lanczos_taps())))

    rows = ops.einsum("ih,bhwc->biwc", build_matrix(features.shape[1]), features)
    return ops.einsum("jw,biwc->bijc", build_matrix(features.shape[2]), rows)


def inpaint_deep_image_prior(job: Job, settings: PaperSettings) -> Iterator[Fill]:
    """Yield the whole frame, as the function of this name in `deep_image_prior` does, but with no checkpoint."""
    run_step = build_step(job, settings)
    rgb = minimize_objective(lambda _: run_step(), settings.steps, job.progress, job.history)
    yield Fill(job.masked_image.frame, rgb)


def build_step(job: Job, settings: PaperSettings) -> Callable[[], StepResult]:
    """Return a function that runs one Adam step, as `deep_image_prior.build_step` does."""
    vgg = load_vgg_features(resolve_precision(settings.precision)) if settings.style_weight else None
    objective = PaperObjective(job, settings, vgg)
    variables = objective.prior.trainable_variables
    optimizer = keras.optimizers.Adam(settings.learning_rate)
    optimizer.build(variables)

    def evaluate(weights: list[Tensor]) -> tuple[Tensor, StepResult]:
        with (
            keras.StatelessScope(list(zip(variables, weights, strict=True))),
            mock.patch.object(ReflectedConv2D, "convolution_op", convolve_by_matmul),
            mock.patch.object(LanczosDownsampling, "call", downsample_by_matmul),
        ):
            terms, image = objective()
        return terms[TOTAL], (terms, image)

    @jax.jit
    def run_pure_step(weights: list[Tensor], moments: list[Tensor]) -> tuple[tuple, StepResult]:
        gradients, result = jax.grad(evaluate, has_aux=True)(weights)
        return optimizer.stateless_apply(moments, gradients, weights), result

    state = [variable.value for variable in variables], [variable.value for variable in optimizer.variables]

    def run_step() -> StepResult:
        nonlocal state
        state, result = run_pure_step(*state)
        return result

    return run_step
