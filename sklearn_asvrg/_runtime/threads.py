"""How many threads a kernel gets, and how they share the process with BLAS and with fork."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import joblib
import scipy.linalg.cython_blas  # noqa: F401  (loads the BLAS that the controller has to find)
from threadpoolctl import LibController, ThreadpoolController

from .._kernels.simd import openmp
from .affinity import every_core, unpinned

# Waking a thread costs about as much as this many multiplications.
MIN_WORK_PER_THREAD = 50_000
PROCESS_WIDE_SETTERS = ["MKL_Set_Num_Threads"] + [
    f"{prefix}openblas_set_num_threads{suffix}"
    for prefix in ("", "scipy_")
    for suffix in ("", "64_", "_64")
]
CPUS = Path("/sys/devices/system/cpu")


def physical_cores() -> int:
    """Return the cores that this process may use now. It may have changed its affinity."""
    has_affinity = hasattr(os, "sched_getaffinity")
    with unpinned():
        return _cores_among(frozenset(os.sched_getaffinity(0)) if has_affinity else None)


@lru_cache
def _cores_among(processors: frozenset[int] | None) -> int:
    """Under an affinity mask or a quota joblib counts hyperthreads, so Linux is asked first."""
    if processors is not None:
        with suppress(OSError):
            files = (CPUS / f"cpu{n}/topology/thread_siblings_list" for n in processors)
            return min(len({file.read_text() for file in files}), joblib.cpu_count())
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
    n_threads = int(max(1, min(n_jobs, openmp.thread_limit(), work / MIN_WORK_PER_THREAD)))
    serial_blas.ask_for(n_threads)
    return n_threads


def fair_limit(demands: list[int], cores: int) -> int:
    """Return the most threads that each fit may have, or 0 if all can have what they ask for.

    This is max-min fairness: what a small fit leaves, the larger ones divide.
    """
    for served, demand in enumerate(sorted(demands) if len(demands) > 1 else ()):
        if demand * (len(demands) - served) > cores:
            return max(1, cores // (len(demands) - served))
        cores -= demand
    return 0


@cache
def _blas_libraries() -> list[tuple[LibController, Callable[[int], object]]]:
    """Return each BLAS that has threads of its own, with the function that sets their number.

    threadpoolctl's own setter may reach the calling thread only (MKL), or do nothing in all threads
    but one (OpenBLAS). An OpenBLAS on OpenMP is serial inside a kernel anyway, and limiting it
    would limit the kernels too.
    """
    found = []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if library.internal_api != "openblas" or library.threading_layer != "openmp":
            setters = (getattr(library.dynlib, name, None) for name in PROCESS_WIDE_SETTERS)
            found.append((library, next(filter(None, setters), library.set_num_threads)))
    return found


def _lift_local_limits(restore: ExitStack) -> None:
    """MKL prefers a thread's own limit, which is what threadpoolctl sets, to the process's."""
    for library, _ in _blas_libraries():
        if library.internal_api == "mkl":
            set_local = library.dynlib.MKL_Set_Num_Threads_Local  # returns the last one
            restore.callback(set_local, set_local(0))


class _RunningFits:
    """BLAS's thread count and the cores are the process's, so overlapping fits share them."""

    def __init__(self) -> None:
        self.lock, self.restore = threading.Lock(), ExitStack()
        self.holders: list[int] = []  # a thread for each fit
        self.demands: dict[int, int] = {}  # the largest team that each has asked for

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Keep BLAS on one thread, so that kernels may call it from theirs."""
        holder, local = threading.get_ident(), ExitStack()
        try:
            local.enter_context(every_core())
            openmp.begin_fit()
            with self.lock:
                self.holders.append(holder)
                _lift_local_limits(local)
                for library, set_threads in _blas_libraries() if len(self.holders) == 1 else ():
                    self.restore.callback(set_threads, library.num_threads)
                    set_threads(1)
            yield
        finally:
            with local, self.lock:
                with suppress(ValueError):  # Ctrl-C came while it waited for the lock.
                    self.holders.remove(holder)
                if not self.holders:
                    self.restore.close()
                self._update()

    def ask_for(self, n_threads: int) -> None:
        """Note that the calling thread's fit wants a team of this size."""
        if (holder := threading.get_ident()) in self.holders:
            with self.lock:
                self.demands[holder] = max(n_threads, self.demands.get(holder, 0))
                self._update()

    def forget_other_threads(self) -> None:
        """They do not exist in a forked child, so they will release neither lock nor limit."""
        self.lock = threading.Lock()
        self.holders = [holder for holder in self.holders if holder == threading.get_ident()]
        if not self.holders:
            self.restore.close()
        self._update()

    def _update(self) -> None:
        self.demands = {fit: n for fit, n in self.demands.items() if fit in self.holders}
        demands = list(self.demands.values())
        openmp.share_cores(fair_limit(demands, physical_cores()) if demands else 0)


serial_blas = _RunningFits()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=openmp.release_threads, after_in_child=openmp.adapt_to_fork)
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)
