"""The loss terms and the optimisation loop that the paper's recipe and the optimiser in the holes share.

The paper leaves the scale of its terms open. Here each is a mean, so that none grows with the image's size, and
pixel values run from 0 to 255 (see docs/architecture.md).
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from dipst_tf.core.errors import DivergedError
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.core.runtime import enable_determinism, ops, tf
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.methods.history import TOTAL, HistoryRecorder

GREY_LEVELS = 255.0
_DIVERGED_FACTOR = 1.5  # a run has diverged if its objective rose by this factor
# And its pixels moved by so many grey levels, since on flat paint any step raises the objective.
_DIVERGED_LEVELS = 8
_PREDICTION_INTERVAL_COUNT = 10  # bounds the history's memory

LossTerms = dict[str, tf.Tensor]
"""Weighted scalar terms by name."""
StepResult = tuple[LossTerms, tf.Tensor]
"""The terms with their total, and the prediction as float RGB of shape (1, H, W, 3)."""


def compute_weighted_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Return the mean of `values` (..., C) under `weights` (..., 1)."""
    return ops.sum(values * weights) / (ops.maximum(ops.sum(weights), 1e-6) * values.shape[-1])


def compute_squared_error(image: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Return the element-wise squared difference, in grey levels, of two float tensors on [0, 1]."""
    return ops.square((image - target) * GREY_LEVELS)


def compute_total_variation(image: tf.Tensor) -> tf.Tensor:
    """Return the isotropic gradient magnitude of `image` (1, H, W, C) in grey levels, by forward differences."""
    # As whole rows, split and joined: the gradient of a slice is five times as slow.
    _, height, width, channels = ops.shape(image)
    rows = ops.reshape(image, (height, width * channels))
    y_difference = _shift_rows(rows, 0, 1) - rows
    x_difference = _shift_rows(rows, 1, channels) - rows
    # The constant keeps the gradient finite on flat paint.
    magnitude = ops.sqrt(ops.square(y_difference) + ops.square(x_difference) + 1e-8)
    return ops.reshape(magnitude, ops.shape(image)) * GREY_LEVELS


def _shift_rows(rows: tf.Tensor, axis: int, step: int) -> tf.Tensor:
    """Shift the matrix `rows` back by `step` along `axis`. The last elements stay, so their differences are 0."""
    return ops.concatenate([tf.split(rows, sizes, axis)[1] for sizes in ([step, -1], [-1, step])], axis)


def append_total(terms: LossTerms) -> LossTerms:
    """Return `terms` with their sum under the key "total"."""
    return terms | {TOTAL: functools.reduce(operator.add, terms.values())}


@enable_determinism()
def minimize_objective(
    run_step: Callable[[int], StepResult], step_count: int, progress: ProgressCallback, history: HistoryRecorder
) -> np.ndarray:
    """Run `step_count` updates, and return the prediction with the lowest objective, of shape (H, W, 3).

    Args:
        run_step: Maps a step's index to the loss terms and the prediction from before its update.
        step_count: The number of updates that take effect.
        progress: Called after each step.
        history: Receives the terms of every step, and the prediction at the first, the last and regular intervals.

    Raises:
        DivergedError: The objective is not finite, or has risen while the prediction moved visibly.
    """
    interval = math.ceil(step_count / _PREDICTION_INTERVAL_COUNT)
    lowest_total = math.inf
    for step in range(step_count + 1):
        terms, prediction = run_step(step)
        losses = {name: float(value) for name, value in terms.items()}
        total = losses[TOTAL]
        if step == 0:
            first_total, first_prediction = total, prediction
        keeps_prediction = math.isfinite(total) and (step % interval == 0 or step == step_count)
        history.record_step(step, losses, to_uint8(prediction.numpy()[0]) if keeps_prediction else None)
        if not math.isfinite(total):
            break
        if total < lowest_total:
            lowest_total, best_prediction = total, prediction
        progress((step + 1) / (step_count + 1))
    if not math.isfinite(total) or (
        total > _DIVERGED_FACTOR * first_total and _has_moved_visibly(first_prediction, prediction)
    ):
        raise DivergedError(
            f"The optimiser diverged: the objective went from {first_total:.4g} to {total:.4g} by step {step}.",
            hint=("Lower learning_rate or the terms' weights.",),
            code="diverged",
        )
    return best_prediction.numpy()[0]


def _has_moved_visibly(first: tf.Tensor, last: tf.Tensor) -> bool:
    """Return whether the changed values of two images on [0, 1] differ by over `_DIVERGED_LEVELS` on average."""
    differences = abs(last.numpy() - first.numpy()) * GREY_LEVELS
    return bool(differences.sum() > _DIVERGED_LEVELS * np.count_nonzero(differences))
