"""Batches made on every core, since one makes examples far more slowly than a GPU takes them."""

import collections
import itertools
import mmap
import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import cv2
import joblib
import numpy as np

from dipst_tf.core.errors import DipstError

_PREFETCH_COUNT = 2  # batches for each worker

ExampleLoader = Callable[[int], Sequence[np.ndarray]]

_worker_state: tuple[ExampleLoader, list[np.ndarray]]


def iterate_batches(load_example: ExampleLoader, batch_size: int, first_batch: int) -> Iterator[list[np.ndarray]]:
    """Yield stacked examples from batch `first_batch` on.

    They pass through shared memory, since a pipe is too slow.
    """
    global _worker_state
    cv2.setNumThreads(0)
    worker_count = joblib.cpu_count()  # within any CPU quota
    slot_count = _PREFETCH_COUNT * worker_count
    ring_buffers = [
        np.ndarray(
            (slot_count, batch_size, *part.shape), part.dtype, mmap.mmap(-1, slot_count * batch_size * part.nbytes)
        )
        for part in load_example(0)
    ]
    _worker_state = load_example, ring_buffers
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), os.nice, (10,))
    tasks = (pool.submit(_fill_slot, batch_index) for batch_index in itertools.count(first_batch))
    try:
        with warnings.catch_warnings(action="ignore"):  # about forking beside JAX, which the workers never call
            pending = collections.deque(itertools.islice(tasks, slot_count))
        while True:
            slot = pending.popleft().result()
            batch = [part[slot].copy() for part in ring_buffers]
            pending.append(next(tasks))
            yield batch
    except BrokenProcessPool as error:
        raise DipstError(
            "A data worker died, as when memory runs out. The same command resumes the run."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _fill_slot(batch_index: int) -> int:
    load_example, ring_buffers = _worker_state
    slots, batch_size = ring_buffers[0].shape[:2]
    for position in range(batch_size):
        for part, array in zip(ring_buffers, load_example(batch_index * batch_size + position), strict=True):
            part[batch_index % slots, position] = array
    return batch_index % slots
