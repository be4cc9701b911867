"""The paper's step on JAX, for GPU machines that have no TensorFlow."""

from collections.abc import Callable

import jax

from dipst_tf.core.backend import Tensor, keras, resolve_precision
from dipst_tf.core.settings import PaperSettings
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.job import Job
from dipst_tf.methods.objective import StepResult
from dipst_tf.methods.paper_objective import PaperObjective
from dipst_tf.networks.vgg import load_vgg_features


def build_step(job: Job, settings: PaperSettings) -> Callable[[], StepResult]:
    """Return a function that runs one Adam step, as `deep_image_prior.build_step` does."""
    vgg = load_vgg_features(resolve_precision(settings.precision)) if settings.style_weight else None
    objective = PaperObjective(job, settings, vgg)
    variables = objective.prior.trainable_variables
    optimizer = keras.optimizers.Adam(settings.learning_rate)
    optimizer.build(variables)

    def evaluate(weights: list[Tensor]) -> tuple[Tensor, StepResult]:
        with keras.StatelessScope(list(zip(variables, weights, strict=True))):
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
