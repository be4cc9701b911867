"""The loss terms and the optimisation loop that the paper's recipe and the optimiser in the holes share.

The paper leaves the scale of its terms open. Here each is a mean, so that none grows with the image's size, and
pixel values run from 0 to 255 (see docs/architecture.md).
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dipst_tf.core.backend import USES_JAX, Tensor, ops, tf
from dipst_tf.core.errors import DivergedError
from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.methods.determinism import enable_determinism
from dipst_tf.methods.history import TOTAL, HistoryRecorder, Optimization

GREY_LEVELS = 255.0
_DIVERGED_FACTOR = 1.5  # a run has diverged if its objective rose by this factor
# And its pixels moved by so many grey levels, since on flat paint any step raises the objective.
_DIVERGED_LEVELS = 8
_PREDICTION_INTERVAL_COUNT = 10  # bounds the history's memory

LossTerms = dict[str, Tensor]
"""Weighted scalar terms by name."""
StepResult = tuple[LossTerms, Tensor]
"""The terms with their total, and the prediction as float RGB of shape (1, H, W, 3)."""


class LoopState(NamedTuple):
    """What `minimize_objective` needs to resume. The predictions are as in `StepResult`."""

    optimization: Optimization
    first_prediction: Tensor
    best_prediction: Tensor

    @property
    def next_step(self) -> int:
        return len(self.optimization.losses[TOTAL])


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of `values` (..., C) under `weights` (..., 1)."""
    return ops.sum(values * weights) / (ops.maximum(ops.sum(weights), 1e-6) * values.shape[-1])


def compute_squared_error(image: Tensor, target: Tensor) -> Tensor:
    """Return the element-wise squared difference, in grey levels, of two float tensors on [0, 1]."""
    return ops.square((image - target) * GREY_LEVELS)


def compute_total_variation(image: Tensor) -> Tensor:
    """Return the isotropic gradient magnitude of `image` (1, H, W, C) in grey levels, by forward differences."""
    # As whole rows, split and joined: the gradient of a slice is five times as slow.
    _, height, width, channels = ops.shape(image)
    rows = ops.reshape(image, (height, width * channels))
    y_difference = _shift_rows(rows, 0, 1) - rows
    x_difference = _shift_rows(rows, 1, channels) - rows
    # The constant keeps the gradient finite on flat paint.
    magnitude = ops.sqrt(ops.square(y_difference) + ops.square(x_difference) + 1e-8)
    return ops.reshape(magnitude, ops.shape(image)) * GREY_LEVELS


def _shift_rows(rows: Tensor, axis: int, step: int) -> Tensor:
    """Shift the matrix `rows` back by `step` along `axis`. The last elements stay, so their differences are 0."""
    if USES_JAX:
        return ops.concatenate(
            [ops.split(rows, [index], axis)[1] for index in (step, rows.shape[axis] - step)], axis
        )
    return ops.concatenate([tf.split(rows, sizes, axis)[1] for sizes in ([step, -1], [-1, step])], axis)


def append_total(terms: LossTerms) -> LossTerms:
    """Return `terms` with their sum under the key "total"."""
    return terms | {TOTAL: functools.reduce(operator.add, terms.values())}


@enable_determinism()
def minimize_objective(
    run_step: Callable[[int], StepResult],
    step_count: int,
    progress: ProgressCallback,
    history: HistoryRecorder,
    *,
    initial_state: LoopState | None = None,
    on_update: Callable[[LoopState], None] | None = None,
) -> np.ndarray:
    """Run `step_count` updates, and return the prediction with the lowest objective, of shape (H, W, 3).

    Args:
        run_step: Maps a step's index to the loss terms and the prediction from before its update.
        step_count: The number of updates that take effect.
        progress: Called after each step.
        history: Receives the terms of every step, and the prediction at the first, the last and regular intervals.
        initial_state: A state that `on_update` received, to resume from. Its steps are replayed to `history`.
        on_update: Called after each update that takes effect.

    Raises:
        DivergedError: The objective is not finite, or has risen while the prediction moved visibly.
    """
    interval = math.ceil(step_count / _PREDICTION_INTERVAL_COUNT)
    lowest_total = math.inf
    if initial_state:
        optimization, first_prediction, best_prediction = initial_state
        first_total, lowest_total = optimization.losses[TOTAL][0], min(optimization.losses[TOTAL])
        history.replay_steps(optimization)
    for step in range(initial_state.next_step if initial_state else 0, step_count + 1):
        terms, prediction = run_step(step)
        losses = {name: float(value) for name, value in terms.items()}
        total = losses[TOTAL]
        if step == 0:
            first_total, first_prediction = total, prediction
        keeps_prediction = math.isfinite(total) and (step % interval == 0 or step == step_count)
        history.record_step(
            step, losses, to_uint8(ops.convert_to_numpy(prediction)[0]) if keeps_prediction else None
        )
        if not math.isfinite(total):
            break
        if total < lowest_total:
            lowest_total, best_prediction = total, prediction
        if on_update and step < step_count:
            on_update(LoopState(history.optimizations[-1], first_prediction, best_prediction))
        progress((step + 1) / (step_count + 1))
    if not math.isfinite(total) or (
        total > _DIVERGED_FACTOR * first_total and _has_moved_visibly(first_prediction, prediction)
    ):
        raise DivergedError(
            f"The optimiser diverged: the objective went from {first_total:.4g} to {total:.4g} by step {step}.",
            hint=("Lower learning_rate or the terms' weights.",),
            code="diverged",
        )
    return ops.convert_to_numpy(best_prediction)[0]


def _has_moved_visibly(first: Tensor, last: Tensor) -> bool:
    """Return whether the changed values of two images on [0, 1] differ by over `_DIVERGED_LEVELS` on average."""
    differences = abs(ops.convert_to_numpy(last) - ops.convert_to_numpy(first)) * GREY_LEVELS
    return bool(differences.sum() > _DIVERGED_LEVELS * np.count_nonzero(differences))
