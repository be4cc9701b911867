"""Gradients and compiled steps on TensorFlow. `jax_backend.py` has the same functions."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dipst_tf.core.runtime import keras, tf
from dipst_tf.training.base_trainer import Objectives, Scalars


def compute_gradients(
    objectives: Objectives, models: Sequence[keras.Model]
) -> tuple[list[list[tf.Tensor]], Scalars]:
    """Of each objective for its own model's weights, and the scalars."""
    with tf.GradientTape(persistent=True) as tape:
        values, scalars = objectives()
    pairs = zip(values, models, strict=True)
    return [tape.gradient(value, model.trainable_weights) for value, model in pairs], scalars


def compile_train_step(
    step: Callable[..., Scalars], variables: Sequence[keras.Variable]
) -> Callable[[Iterable[Sequence[np.ndarray]]], Iterator[Scalars]]:
    """Runs `step` on each batch."""
    compiled = tf.function(step, autograph=False)
    return lambda batches: (compiled(*batch) for batch in batches)


def compile_predictor(model: keras.Model) -> Callable[[Any], Any]:
    return tf.function(model, autograph=False)


def iterate_batches(
    load_example: Callable[[int], Sequence[np.ndarray]], batch_size: int, first_batch: int
) -> Iterator[list[np.ndarray]]:
    """Numbered examples, stacked, from the batch `first_batch` on."""
    for start in itertools.count(first_batch * batch_size, batch_size):
        yield [np.stack(item) for item in zip(*map(load_example, range(start, start + batch_size)), strict=True)]
