"""How many threads a kernel gets, and how they share the process with BLAS and with fork."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import joblib
import scipy.linalg.cython_blas  # noqa: F401  (loads the BLAS that the controller has to find)
from threadpoolctl import ThreadpoolController

from . import openmp

# SciPy's OpenBLAS has buffers for this many callers at once.
MAX_THREADS = 64
# Waking a thread costs about as much as this many multiplications.
MIN_WORK_PER_THREAD = 50_000


@cache
def physical_cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


def usable_cores() -> int:
    return min(openmp.max_threads(), physical_cores())


def jobs_within(n_jobs: int | None, cores: int) -> int:
    """None is all of `cores`, and negative numbers count back from there."""
    return max(1, cores + 1 + (n_jobs or -1)) if n_jobs is None or n_jobs < 0 else n_jobs


def thread_count(n_jobs: int | None, work: float) -> int:
    """Return the threads for kernels that do about `work` multiplications a call.

    None is every core that this process may use, and negative numbers count back from there.
    """
    if work < 2 * MIN_WORK_PER_THREAD:
        return 1
    n_jobs = jobs_within(n_jobs, usable_cores())
    return int(max(1, min(n_jobs, MAX_THREADS, openmp.thread_limit(), work / MIN_WORK_PER_THREAD)))


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's thread count is the process's, so overlapping fits share one limit."""

    def __init__(self) -> None:
        self.lock, self.holders, self.restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Keep BLAS on one thread, so that kernels may call it from theirs."""
        with self.lock:
            if not self.holders:
                self.restore.enter_context(_blas_libraries().limit(limits=1))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.restore.close()

    def renew_lock(self) -> None:
        """The thread that held the lock at a fork does not exist in the child."""
        self.lock = threading.Lock()


serial_blas = _BlasLimit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=openmp.release_threads, after_in_child=serial_blas.renew_lock)
