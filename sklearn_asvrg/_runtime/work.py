"""The one budget of work between checks for Ctrl-C. Work is counted in BLAS's multiplications."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .affinity import every_core

# What a thread does in one kernel call: some tens of milliseconds, or a second on a slow processor.
WORK_PER_CALL = 2**30
# A value that streams from memory, and one that reaches a random weight.
DENSE_VALUE, SPARSE_VALUE = 8, 64
# The loss or the probability of one row and output.
LOSS_WORK = 20
# The widest matrix whose factor or inverse costs less than it saves.
MAX_BLOCK = 1024

# A block of rows with so many values stays in the cache, and outweighs the cost of a call.
BLOCK_VALUES = 2**18

# Only the main thread hears Ctrl-C. It tells a thread that works for it through this event.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


def count_chunks(work: float, n_threads: int) -> int:
    """Return into how many chunks to cut some work, for the threads to do one at a time."""
    return 1 + int(work / (WORK_PER_CALL * n_threads))


def row_blocks(n_rows: int, row_size: float) -> Iterator[slice]:
    size = 1 + int(BLOCK_VALUES / max(row_size, 1))
    return (slice(start, start + size) for start in range(0, n_rows, size))


def heed_cancellation() -> None:
    if (event := cancellation.get()) and event.is_set():
        raise CancelledError


@contextmanager
def thread_map(n_threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Give a `map` on so many threads. On the way out, cancel what they still do."""
    if n_threads == 1:
        yield map
        return
    cancelled = threading.Event()
    with ThreadPoolExecutor(n_threads, initializer=cancellation.set, initargs=(cancelled,)) as pool:
        try:
            yield lambda function, *arguments: pool.map(every_core()(function), *arguments)
        finally:
            cancelled.set()
