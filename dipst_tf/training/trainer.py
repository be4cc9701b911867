"""The GAN's trainer on TensorFlow, on any number of devices and machines."""

import contextlib
import math
import time
from collections.abc import Iterator

from dipst_tf.core.errors import DipstError
from dipst_tf.core.runtime import enable_determinism, tf
from dipst_tf.networks import cpu
from dipst_tf.training.base_trainer import BaseTrainer, Batch, Scalars
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.examples import TrainingExamples
from dipst_tf.training.tensorflow_backend import compute_gradients
from dipst_tf.training.tf_data import iterate_training_batches
from dipst_tf.training.workers import choose_strategy, is_chief, is_equal_across_workers

# A CPU accumulates gradients over microbatches of this many pixels, which bounds memory. Smaller ones are slower.
_CPU_MICROBATCH_PIXELS = 4 * 256 * 256


class Trainer(BaseTrainer):
    def __init__(self, config: TrainingConfig) -> None:
        self._strategy = choose_strategy(config.batch_size)
        self.is_chief = is_chief(self._strategy)
        super().__init__(config)
        self.train_step = tf.function(self._run_step, autograph=False)

    def _enter_variable_scope(self) -> contextlib.AbstractContextManager:
        return self._strategy.scope()

    def enter_numeric_settings(self) -> contextlib.AbstractContextManager:
        return enable_determinism()

    def is_consistent_across_workers(self, *numbers: int) -> bool:
        return is_equal_across_workers(self._strategy, *numbers)

    def set_examples(self, examples: TrainingExamples) -> None:
        self._batches = iterate_training_batches(examples, self._config, int(self.step_count), self._strategy)

    def run_steps(self, count: int) -> Iterator[Scalars]:
        first = int(self.step_count) + 1
        for step in range(first, first + count):
            start_time = time.perf_counter()
            try:
                batch = next(self._batches)
                load_time = time.perf_counter()
                scalars = {name: float(value) for name, value in self.train_step(batch).items()}
            except tf.errors.OpError as error:  # a painting went missing, memory ran out, or a worker died
                cause = " ".join(error.message.split())[:300]
                raise DipstError(f"Step {step} failed ({cause}). The same command resumes the run.") from error
            yield scalars | {"time/waiting": load_time - start_time, "time/step": time.perf_counter() - load_time}

    def _run_step(self, batch: Batch) -> Scalars:
        """Update both networks from one forward pass, and return the batch's mean losses and scores."""
        self.discriminator.run_power_iteration()
        scalars = self._strategy.run(self._run_replica_step, batch)
        self._update_average()
        return {name: self._strategy.reduce("mean", value, axis=None) for name, value in scalars.items()}

    def _run_replica_step(self, image: tf.Tensor, hole_mask: tf.Tensor) -> Scalars:
        """Update both networks from this replica's part of a `Batch`."""
        model_gradients, scalars = self._accumulate_gradients(image, hole_mask)
        for model, optimizer, values in zip(self._models, self._optimizers, model_gradients, strict=True):
            if self._config.clip_norm:  # Keras would clip each replica's share, not the batch's gradient
                values = self._clip_gradient(tf.distribute.get_replica_context().all_reduce("mean", values))
            # The optimiser sums over the replicas.
            optimizer.apply(
                [value / self._strategy.num_replicas_in_sync for value in values], model.trainable_weights
            )
        return scalars

    def _accumulate_gradients(self, image: tf.Tensor, hole_mask: tf.Tensor) -> tuple[list, Scalars]:
        """Return both networks' gradients and the scalars of a `Batch`, as means over microbatches."""
        count = image.shape[0]
        microbatch_size = (
            math.gcd(count, max(1, _CPU_MICROBATCH_PIXELS // self._config.size**2)) if cpu.is_enabled() else count
        )
        if microbatch_size == count:
            return self._compute_gradients(image, hole_mask)
        parts = [tf.reshape(tensor, (-1, microbatch_size, *tensor.shape[1:])) for tensor in (image, hole_mask)]
        compute_microbatch = tf.function(self._compute_gradients, autograph=False)
        shapes = compute_microbatch.get_concrete_function(*(part[0] for part in parts)).structured_outputs
        return tf.foldl(
            lambda means, part: tf.nest.map_structure(
                lambda mean, value: mean + value * (microbatch_size / count), means, compute_microbatch(*part)
            ),
            parts,
            tf.nest.map_structure(lambda value: tf.zeros(value.shape), shapes),
            parallel_iterations=2,  # one microbatch's serial sections overlap with another's
        )

    def _compute_gradients(self, image: tf.Tensor, hole_mask: tf.Tensor) -> tuple[list, Scalars]:
        return compute_gradients(lambda: self._compute_objectives(image, hole_mask), self._models)
