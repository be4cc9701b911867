"""The training loop: resume, step, validate, save."""

import contextlib
import logging
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import USES_JAX, resolve_precision
from dipst_tf.core.duration import DurationEstimator, format_duration
from dipst_tf.core.errors import DivergedError, InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.files import write_image
from dipst_tf.networks.generator import load_generator, save_generator
from dipst_tf.networks.origin import Origin, copy_with_origin, strip_directories
from dipst_tf.networks.weights import BEST_GENERATOR_FILE, LATEST_GENERATOR_FILE
from dipst_tf.training import checkpoints
from dipst_tf.training.base_trainer import BaseTrainer
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.dataset import DatasetSplit
from dipst_tf.training.examples import TrainingExamples
from dipst_tf.training.monitoring import DiscriminatorMonitor, LossLogger
from dipst_tf.training.run_directory import CHECKPOINT_FILE, lock_run_directory
from dipst_tf.training.summaries import SummaryWriter
from dipst_tf.training.validation import Validation, load_validation_batches

if USES_JAX:
    from dipst_tf.training.jax_backend import Trainer, compile_predictor
else:
    from dipst_tf.training.tensorflow_backend import compile_predictor
    from dipst_tf.training.trainer import Trainer  # type: ignore[assignment]

log = logging.getLogger(__name__)


def run_training(
    config: TrainingConfig,
    split: DatasetSplit,
    run_directory: Path,
    initial_weights: Path | None,
    progress: ProgressCallback,
) -> None:
    """Train until the config's limit, starting from the run's checkpoint or else from any `initial_weights`."""
    trainer = Trainer(config)
    with contextlib.ExitStack() as resources:
        resources.enter_context(trainer.enter_numeric_settings())
        if trainer.is_chief:
            resources.enter_context(lock_run_directory(run_directory, config))
        _restore_state(trainer, run_directory, split, initial_weights)
        step = first_step = int(trainer.step_count)
        if not trainer.is_consistent_across_workers(first_step, len(split.training)):
            raise InputError(
                "The workers differ in step or paintings.",
                hint=("Give all the same ", Option("data"), " and a shared ", Option("out"), "."),
                code="workers_differ",
                value=config.data,
            )
        if first_step >= (last_step := _compute_last_step(config, len(split.training), first_step, run_directory)):
            return
        trainer.set_examples(TrainingExamples([split.directory / name for name in split.training], config))
        manager = None
        if trainer.is_chief:
            manager = resources.enter_context(
                contextlib.closing(_CheckpointManager(trainer, config, split, run_directory))
            )
            if not (run_directory / CHECKPOINT_FILE).exists():
                manager.save_checkpoint(0, last_step)
        estimator = DurationEstimator(last_step - first_step, "validation")
        loss_logger, discriminator_monitor = LossLogger(last_step), DiscriminatorMonitor(config)
        while step < last_step:
            for scalars in trainer.run_steps(
                min(last_step - step, config.checkpoint_every - step % config.checkpoint_every)
            ):
                step += 1
                if not all(map(math.isfinite, scalars.values())):
                    raise _make_diverged_error(step, run_directory)
                if manager:
                    manager.log_scalars(step, scalars)
                    loss_logger.record_step(step, scalars)
                    discriminator_monitor.record_step(step, scalars)
                    estimator.record_step()
                progress((step - first_step) / (last_step - first_step))
            if manager:
                loss_logger.flush()
                manager.save_checkpoint(step, last_step, estimator.estimate_remaining_seconds())


def _compute_last_step(config: TrainingConfig, painting_count: int, first_step: int, run_directory: Path) -> int:
    """Where the run ends. If that is sooner than asked, or already past, it says why."""
    last_step = config.count_steps(painting_count)
    decays_to_zero = config.decay_steps is not None and last_step >= config.decay_steps
    if config.decay_steps and decays_to_zero:
        reason = (
            f"The learning rate falls to 0 at decay_steps, {config.decay_steps}, so the run ends there. "
            f"To go on, start another with initial_weights set to {run_directory / LATEST_GENERATOR_FILE}."
        )
        if last_step > first_step >= config.decay_steps:
            raise InputError(reason, code="decay_complete", parameter="decay_steps", value=config.decay_steps)
        if last_step > config.decay_steps or first_step >= last_step:
            log.info("%s", reason)
        last_step = config.decay_steps
    if first_step >= last_step:
        log.info("The run is complete.%s", "" if decays_to_zero else " Raise max_steps or epochs to go on.")
    return last_step


def _restore_state(
    trainer: BaseTrainer, run_directory: Path, split: DatasetSplit, initial_weights: Path | None
) -> None:
    """Load the run's checkpoint, or else any initial weights."""
    if (run_directory / CHECKPOINT_FILE).exists():
        metadata = checkpoints.load_checkpoint(run_directory / CHECKPOINT_FILE, trainer.state)
        log.info("Resumed %s from step %d.", run_directory, trainer.step_count)
        if metadata.paintings != split.fingerprint:
            log.warning("The directory's paintings have changed, so their order starts afresh.")
    elif initial_weights:
        weights = load_generator(initial_weights).get_weights()
        trainer.generator.set_weights(weights)
        trainer.ema_generator.set_weights(weights)


def _make_diverged_error(step: int, run_directory: Path) -> DivergedError:
    return DivergedError(
        f"Training diverged at step {step}: a loss or weight is not finite. "
        f"The last good checkpoint in {run_directory} is intact.",
        hint=("Lower learning_rate, and start another run from it with initial_weights.",),
        code="diverged",
    )


class _CheckpointManager:
    """Validates, and writes a run's files. Only the chief has one."""

    def __init__(
        self, trainer: BaseTrainer, config: TrainingConfig, split: DatasetSplit, run_directory: Path
    ) -> None:
        self._trainer = trainer
        self._config = config
        self._run_directory = run_directory
        self._fingerprint = split.fingerprint
        examples = load_validation_batches(split, config)
        self._validate = Validation(compile_predictor(trainer.ema_generator), examples)
        self._best_scores = None
        if (run_directory / BEST_GENERATOR_FILE).exists():  # scored anew, since the paintings may have changed
            best = load_generator(run_directory / BEST_GENERATOR_FILE, resolve_precision(config.precision))
            self._best_scores = Validation(compile_predictor(best), examples)()[0]
        self._writer = SummaryWriter(run_directory / "tensorboard")

    def log_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        self._writer.add_scalars(step, scalars)

    def close(self) -> None:
        self._writer.close()

    def save_checkpoint(self, step: int, last_step: int, remaining_seconds: float = 0) -> None:
        scores, samples = self._validate()
        if not checkpoints.is_finite(self._trainer.state) or not all(map(math.isfinite, scores.values())):
            raise _make_diverged_error(step, self._run_directory)
        self.log_scalars(step, scores)
        samples_path = self._run_directory / "samples" / f"{step:07}.png"
        write_image(samples, samples_path)
        self._writer.add_image(step, "validation/samples", samples_path)
        self._writer.flush()
        self._save_generator(LATEST_GENERATOR_FILE, step, scores)
        if not self._best_scores or scores["validation/error"] < self._best_scores["validation/error"]:
            self._save_generator(BEST_GENERATOR_FILE, step, scores)
            self._best_scores = scores
        metadata = checkpoints.CheckpointMetadata(self._best_scores["validation/l1"], self._fingerprint)
        # The checkpoint is written last, so that an interrupted run repeats all of the above.
        checkpoints.save_checkpoint(self._run_directory / CHECKPOINT_FILE, self._trainer.state, metadata)
        remaining = f"; {format_duration(remaining_seconds)} left" if remaining_seconds else ""
        log.info(
            "Step %d of %d: validation L1 %.4f, L2 %.4f, detail %.2f, error %.4f%s",
            step,
            last_step,
            *scores.values(),
            remaining,
        )

    def _save_generator(self, file_name: str, step: int, scores: Mapping[str, float]) -> None:
        """Write the averaged generator and its origin as one file, so that they cannot disagree."""
        origin = Origin(
            run=self._run_directory.resolve().name,
            step=step,
            config=strip_directories(self._config.model_dump(mode="json")),
            validation={name.removeprefix("validation/"): score for name, score in scores.items()},
        )
        with tempfile.TemporaryDirectory() as directory, write_atomically(self._run_directory / file_name) as file:
            save_generator(self._trainer.ema_generator, Path(directory, file_name))
            copy_with_origin(Path(directory, file_name), file, origin)
