"""Give a fit back the cores that an OpenMP runtime took from the calling thread.

Where the environment asks for bound threads, the first runtime to load divides the cores into
places, and pins the loading thread to the first. Wheels bring a runtime each. A later one would
find that place alone, and so would a count of the cores, and any thread that Python starts.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import sklearn  # noqa: F401  (its runtime goes first, or it would find one place)
from threadpoolctl import ThreadpoolController

BINDING_VARIABLES = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"


def _may_be_bound() -> bool:
    return hasattr(os, "sched_setaffinity") and any(map(os.environ.get, BINDING_VARIABLES))


def _places(runtime: ctypes.CDLL) -> Iterator[frozenset[int]]:
    has_places = hasattr(runtime, "omp_get_num_places")  # OpenMP 4.5
    for place in range(runtime.omp_get_num_places() if has_places else 0):
        processors = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, processors)
        yield frozenset(processors)


@cache
def _before_binding(processors: frozenset[int]) -> frozenset[int]:
    """Return these processors, and all the places of each runtime whose first place they are."""
    found = processors
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        places = list(_places(library.dynlib))
        if places and places[0] == processors:
            found = found.union(*places)
    return found


@contextmanager
def _on_every_place() -> Iterator[None]:
    pinned = frozenset(os.sched_getaffinity(0))
    os.sched_setaffinity(0, _before_binding(pinned))
    try:
        yield
    finally:
        os.sched_setaffinity(0, pinned)


def unpinned() -> AbstractContextManager[None]:
    """Let the calling thread run on every place. Any affinity but a first place stays."""
    return _on_every_place() if _may_be_bound() else nullcontext()


# GNU's runtime finds its places as it loads, and LLVM's at its first use.
with unpinned():
    from .._kernels.simd import openmp

    if _may_be_bound():
        openmp.team_members(1)


@contextmanager
def every_core() -> Iterator[None]:
    """As `unpinned`, for a thread that is going to run kernels."""
    if not _may_be_bound():
        yield
        return
    with _on_every_place():
        # A runtime pins each thread at its first parallel region. Have that now, and undo it.
        processors = os.sched_getaffinity(0)
        openmp.team_members(1)
        os.sched_setaffinity(0, processors)
        yield
