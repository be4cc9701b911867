"""DIP-ST and TV-DIP as Morotti et al. (2024) define them: a U-Net generates the whole image from noise."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dipst_tf.core.duration import DurationEstimator
from dipst_tf.core.errors import DivergedError
from dipst_tf.core.runtime import disable_memory_optimizer, keras, resolve_and_record_precision, tf
from dipst_tf.core.settings import PaperSettings
from dipst_tf.methods.checkpoint import Checkpoint, compute_run_key
from dipst_tf.methods.history import TOTAL
from dipst_tf.methods.job import Fill, Job
from dipst_tf.methods.objective import LoopState, StepResult, minimize_objective
from dipst_tf.methods.paper_objective import PaperObjective
from dipst_tf.networks.vgg import VggFeatures, load_vgg_features

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CompiledStep:
    """One Adam step when called, and all the variables that it updates."""

    function: Callable[[], StepResult]
    variables: list[keras.Variable]

    def __call__(self) -> StepResult:
        return self.function()


def inpaint_deep_image_prior(job: Job, settings: PaperSettings) -> Iterator[Fill]:
    """Fit the network to the job's intact paint, and yield its output for the whole frame.

    If the same job and settings were interrupted, it resumes from their checkpoint, with the same result.
    """
    precision = resolve_and_record_precision(settings.precision, job.compute_info)
    vgg = load_vgg_features(precision) if settings.style_weight else None
    run_step = build_step(job, settings, vgg)
    checkpoint = Checkpoint(compute_run_key(job, settings), run_step.variables)
    initial_state = checkpoint.load()
    first_step = initial_state.next_step if initial_state else 0
    if first_step:
        log.info("Resuming from step %d of %d.", first_step, settings.steps)
    estimator = DurationEstimator(settings.steps - first_step)

    def record_update(state: LoopState) -> None:
        estimator.record_step()
        checkpoint.save_if_due(state)

    try:
        rgb = minimize_objective(
            lambda _: run_step(),
            settings.steps,
            job.progress,
            job.history,
            initial_state=initial_state,
            on_update=record_update,
        )
    except DivergedError:
        checkpoint.remove()
        raise
    checkpoint.remove()
    yield Fill(job.masked_image.frame, rgb)


def build_step(job: Job, settings: PaperSettings, vgg: VggFeatures | None) -> CompiledStep:
    """Return one Adam step on the three-term objective, or without `vgg` on TV-DIP's two."""
    objective = PaperObjective(job, settings, vgg)
    variables = objective.prior.trainable_variables
    optimizer = keras.optimizers.Adam(settings.learning_rate)
    optimizer.build(variables)

    @tf.function(autograph=False)
    def run_step() -> StepResult:
        with tf.GradientTape() as tape:
            terms, image = objective()
        optimizer.apply(tape.gradient(terms[TOTAL], variables), variables)
        return terms, image

    return CompiledStep(disable_memory_optimizer()(run_step), [*variables, *optimizer.variables])
