"""What the console says about a run's losses."""

import collections
import logging
import statistics
import time
from collections.abc import Mapping

from dipst_tf.training.config import TrainingConfig

_LOG_INTERVAL_SECONDS = 30
_STALL_STEP_COUNT = 300
_CHANCE_HINGE = 2.0  # the least hinge loss of a discriminator that scores real and fake alike
_STALL_TOLERANCE = 0.02

log = logging.getLogger(__name__)


class LossLogger:
    """Logs the mean losses since its last line: after the first step, at intervals, and on `flush`."""

    def __init__(self, last_step: int) -> None:
        self._last_step = last_step
        self._step = 0
        self._values: dict[str, list[float]] = collections.defaultdict(list)
        self._next_log_time = time.monotonic()

    def record_step(self, step: int, scalars: Mapping[str, float]) -> None:
        self._step = step
        for name, value in scalars.items():
            self._values[name].append(float(value))
        if time.monotonic() >= self._next_log_time:
            self.flush()

    def flush(self) -> None:
        """Log any steps that no line has covered."""
        if not self._values:
            return
        means = {name: statistics.fmean(values) for name, values in self._values.items()}
        totals = means.pop("loss/generator"), means.pop("loss/discriminator")
        terms = (f"{name[5:]} {mean:.4f}" for name, mean in sorted(means.items()) if name.startswith("loss/"))
        log.info(
            "Step %d of %d: generator loss %.4f (%s), discriminator loss %.4f (real %.3f, fake %.3f)",
            self._step,
            self._last_step,
            totals[0],
            ", ".join(terms),
            totals[1],
            means["score/real"],
            means["score/fake"],
        )
        self._values.clear()
        self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS


class DiscriminatorMonitor:
    """Warns once for each long stretch in which the discriminator does no better than chance."""

    def __init__(self, config: TrainingConfig) -> None:
        self._config = config
        self._losses: collections.deque[float] = collections.deque(maxlen=_STALL_STEP_COUNT)
        self._is_stalled = False

    def record_step(self, step: int, scalars: Mapping[str, float]) -> None:
        self._losses.append(float(scalars["loss/discriminator"]))
        if not self._config.adversarial_weight or len(self._losses) < _STALL_STEP_COUNT:
            return
        mean_loss = statistics.fmean(self._losses)
        if self._is_stalled:
            # The wider margin keeps a loss near the threshold from repeating the warning.
            if mean_loss < _CHANCE_HINGE - 2 * _STALL_TOLERANCE:
                self._is_stalled = False
                log.info("By step %d the discriminator is learning: its mean loss is %.3f.", step, mean_loss)
        elif mean_loss > _CHANCE_HINGE - _STALL_TOLERANCE:
            self._is_stalled = True
            log.warning(
                "The discriminator has learnt nothing in steps %d to %d: its mean loss is %.3f, and chance is %g. "
                "If that lasts, start a run with a discriminator_learning_rate above %g.",
                step - _STALL_STEP_COUNT + 1,
                step,
                mean_loss,
                _CHANCE_HINGE,
                self._config.discriminator_learning_rate,
            )
