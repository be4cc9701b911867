"""The loss terms and intermediate predictions of the DIP-ST optimiser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

TOTAL = "total"
"""The key of the objective, which is the sum of the other terms."""


@dataclass(eq=False)
class Optimization:
    """One run of the optimiser: on the whole image, or on one atlas of crops around holes.

    Attributes:
        losses: Each weighted loss term, and their "total", by name. Element n is the value after n updates.
        predictions: The whole prediction by step, as uint8 RGB of shape (H, W, 3), without the scan pasted back.
    """

    losses: dict[str, list[float]] = field(default_factory=dict)
    predictions: dict[int, np.ndarray] = field(default_factory=dict, repr=False)


StepListener = Callable[[int, int, Mapping[str, float], np.ndarray | None], None]
"""Called with the optimisation's number (from 1), the step, the loss terms, and the prediction if one is kept."""


@dataclass
class HistoryRecorder:
    """Collects the optimisations of one fill, and forwards each step to `listener`."""

    listener: StepListener | None = None
    optimizations: list[Optimization] = field(default_factory=list)

    def record_step(self, step: int, losses: Mapping[str, float], prediction: np.ndarray | None) -> None:
        """Append one step. Step 0 starts a new optimisation. `prediction` is uint8 RGB of shape (H, W, 3)."""
        if step == 0:
            self.optimizations.append(Optimization())
        optimization = self.optimizations[-1]
        for name, value in losses.items():
            optimization.losses.setdefault(name, []).append(value)
        if prediction is not None:
            optimization.predictions[step] = prediction
        if self.listener:
            self.listener(len(self.optimizations), step, losses, prediction)

    def replay_steps(self, optimization: Optimization) -> None:
        """Record every step of `optimization`, as a new optimisation that later steps extend."""
        for step, values in enumerate(zip(*optimization.losses.values(), strict=True)):
            losses = dict(zip(optimization.losses, values, strict=True))
            self.record_step(step, losses, optimization.predictions.get(step))
