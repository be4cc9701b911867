"""Progress callbacks."""

from collections.abc import Callable

ProgressCallback = Callable[[float], None]
"""Called with the fraction of the work that is done, from 0 to 1."""


def ignore_progress(fraction: float) -> None:
    """The callback that does nothing."""
    pass


def scale_progress(progress: ProgressCallback, start: float, length: float) -> ProgressCallback:
    """Return a callback that maps 0 to 1 onto the interval of `progress` from `start` to `start + length`."""
    return lambda fraction: progress(start + fraction * length)
