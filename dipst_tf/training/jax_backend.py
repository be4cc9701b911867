"""Gradients, compiled steps and the GAN's trainer on JAX, for GPU machines that have no TensorFlow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import jax
import numpy as np

from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.training.base_trainer import BaseTrainer, Objectives, Scalars, to_batch
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.examples import TrainingExamples
from dipst_tf.training.multiprocess_loader import iterate_batches

__all__ = ["Trainer", "compile_predictor", "compile_train_step", "compute_gradients", "iterate_batches"]


def compute_gradients(objectives: Objectives, models: Sequence[keras.Model]) -> tuple[list[list[Tensor]], Scalars]:
    """Return each objective's gradient for its own model's weights, and the scalars.

    Call it within a compiled step.
    """

    def assign_weights(weights: list[list[Tensor]]) -> None:
        for model, values in zip(models, weights, strict=True):
            for variable, value in zip(model.trainable_weights, values, strict=True):
                variable.assign(value)

    def evaluate(weights: list[list[Tensor]]) -> tuple[Tensor, Scalars]:
        assign_weights(weights)
        values, scalars = objectives()
        return ops.stack(values), scalars

    weights = [[variable.value for variable in model.trainable_weights] for model in models]
    _, pull_back, scalars = jax.vjp(evaluate, weights, has_aux=True)
    assign_weights(weights)
    selectors = np.eye(len(models), dtype=np.float32)
    return [pull_back(selector)[0][index] for index, selector in enumerate(selectors)], scalars


def compile_train_step(
    step: Callable[..., Scalars], variables: Sequence[keras.Variable]
) -> Callable[[Iterable[Sequence[np.ndarray]]], Iterator[Scalars]]:
    """Runs `step` on each batch. The `variables` that it changes are written back after the last."""

    @jax.jit(donate_argnums=0)
    def run_pure_step(values: list[Tensor], batch: Sequence[Tensor]) -> tuple[list[Tensor], Scalars]:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            scalars = step(*batch)
        return [scope.get_current_value(variable) for variable in variables], scalars

    def run_steps(batches: Iterable[Sequence[np.ndarray]]) -> Iterator[Scalars]:
        values = [variable.value.copy() for variable in variables]
        pending = []
        for batch in batches:
            values, scalars = run_pure_step(values, batch)
            pending.append(scalars)
            if len(pending) > 1:  # a step behind, so that the device never waits for Python
                yield jax.device_get(pending.pop(0))
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        yield from jax.device_get(pending)

    return run_steps


def compile_predictor(model: keras.Model) -> Callable[[Any], Any]:
    return model.predict_on_batch


class Trainer(BaseTrainer):
    """On one device."""

    def __init__(self, config: TrainingConfig) -> None:
        super().__init__(config)
        self._run = compile_train_step(
            self._run_step, [variable for part in self.state.values() for variable in part]
        )

    def set_examples(self, examples: TrainingExamples) -> None:
        self._batches = iterate_batches(examples.__getitem__, self._config.batch_size, int(self.step_count))

    def run_steps(self, count: int) -> Iterator[Scalars]:
        return self._run(islice(self._batches, count))

    def _run_step(self, pixels: Tensor, hole_mask: Tensor) -> Scalars:
        self.discriminator.run_power_iteration()
        model_gradients, scalars = compute_gradients(
            lambda: self._compute_objectives(*to_batch(pixels, hole_mask)), self._models
        )
        for model, optimizer, gradient in zip(self._models, self._optimizers, model_gradients, strict=True):
            optimizer.apply(self._clip_gradient(gradient), model.trainable_weights)
        self._update_average()
        return scalars
