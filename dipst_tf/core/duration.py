"""Estimates how long a loop of equal steps will take."""

import logging
import statistics
import time

_SAMPLE_SECONDS = 15
_MAX_SAMPLE_COUNT = 50

log = logging.getLogger(__name__)


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"


class DurationEstimator:
    """Logs the expected duration of `step_count` steps once, after timing the first few.

    Args:
        step_count: The steps that remain, which for a resumed run are fewer than its total.
        untimed_work: Names work between the steps that the estimate leaves out, such as "validation".
    """

    def __init__(self, step_count: int, untimed_work: str | None = None) -> None:
        self._step_count = step_count
        self._suffix = f", plus {untimed_work}" if untimed_work else ""
        self._previous_time: float | None = None  # the first step compiles, so it is not timed
        self._samples: list[float] = []
        self._has_logged = False
        self._start_time = time.perf_counter()
        self._completed_count = 0

    def estimate_remaining_seconds(self) -> float:
        """Extrapolate the time so far, untimed work included, to the remaining steps."""
        elapsed_seconds = time.perf_counter() - self._start_time
        return elapsed_seconds * (self._step_count - self._completed_count) / max(self._completed_count, 1)

    def record_step(self) -> None:
        """Call it after each step."""
        self._completed_count += 1
        if self._has_logged:
            return
        now = time.perf_counter()
        if self._previous_time is not None:
            self._samples.append(now - self._previous_time)
        self._previous_time = now
        sample_count = min(_MAX_SAMPLE_COUNT, max(1, self._step_count // 2))
        if len(self._samples) >= sample_count or sum(self._samples) >= _SAMPLE_SECONDS:
            step_seconds = statistics.median(self._samples)
            log.info(
                "The %d steps will take about %s at %.2g s a step%s.",
                self._step_count,
                format_duration(self._step_count * step_seconds),
                step_seconds,
                self._suffix,
            )
            self._has_logged = True
