"""The order in which an epoch of the dual stage visits the rows."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint32_t, uint64_t

from ..matrix.rows cimport CSR64, Matrix, row_start
from ..matrix.sparse_rows cimport SparseRows
from ..simd cimport vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.tasks cimport scramble
from .dual cimport BATCHES_AHEAD, Record

cdef enum:
    MAX_EXTRA_VISITS = 200
    SHRUNK = 4  # a row of little curvature is visited in one epoch out of this many


cdef struct Sampling:
    double least_curvature
    double visits_per_gap
    double row_overhead
    int64_t epoch


cdef inline void shuffle_in(
    uint32_t* items, int64_t n, uint32_t item, uint64_t seed
) noexcept nogil:
    """Add an item to n that are in a random order: Fisher and Yates's shuffle, inside out."""
    cdef int64_t place = (scramble(seed + n) >> 32) * (n + 1) >> 32
    items[n] = item
    items[n], items[place] = items[place], item


cdef int64_t deal(
    const int64_t[::1] runs, uint32_t per_stripe, uint32_t task, uint32_t n_tasks, uint64_t seed,
    uint32_t* own,
) noexcept nogil:
    """List the runs of a task's stripes in a random order, and return their number."""
    cdef int64_t i, n = 0
    for i in range(runs.shape[0]):
        if <uint32_t> runs[i] // per_stripe % n_tasks == task:
            shuffle_in(own, n, runs[i], seed)
            n += 1
    return n


cdef vectorised plan_task(
    Matrix X, Record* records, const uint32_t* runs, int64_t n_runs, int64_t run_length,
    Sampling by, uint64_t seed, uint32_t* order, int64_t room, int64_t* count,
) noexcept nogil:
    """List the rows run by run, and then the extra visits in a random order."""
    cdef int64_t run, i, other, times, n = 0, n_extra = 0
    cdef int64_t start_size = 8 if X.layout == CSR64 else 4
    cdef uint32_t* extras = order + room
    cdef double extra, cost
    cdef Record* record
    for run in range(n_runs):
        i = runs[min(run + 2, n_runs - 1)] * run_length
        prefetch_bytes(records + i, run_length * sizeof(Record))
        prefetch_bytes(<const char*> X.starts + i * start_size, (run_length + 16) * start_size)
        for i in range(runs[run] * run_length, min((runs[run] + 1) * run_length, X.n_rows)):
            record, cost, order[n] = records + i, records[i].cost, i
            # The row stays in the list if n moves past it. A branch would often be mispredicted.
            n += (cost != 0) & (
                (cost * record.curvature >= by.least_curvature) | ((i + by.epoch) % SHRUNK == 0)
            )
            extra = by.visits_per_gap * cost * record.gap
            extra /= row_start(&X, i + 1) - row_start(&X, i) + by.row_overhead
            # Two rows that pull against each other pass their gap to and fro, and both need visits.
            record.extra_visits = extra = (record.extra_visits + extra) / 2
            extra = extra if extra < MAX_EXTRA_VISITS else MAX_EXTRA_VISITS  # NaN included
            times = min(<int64_t> extra, room - n_extra)
            extras[n_extra] = extras[n_extra + 1] = i  # Up to two cost no branch.
            if times > 2:
                for other in range(n_extra + 2, n_extra + times):
                    extras[other] = i
            n_extra += times
    for i in range(n_extra):
        shuffle_in(order + n, i, extras[i], seed)
    count[0] = n + n_extra


def plan(
    SparseRows X, Record[::1] records, const int64_t[::1] runs, int64_t run_length, int64_t stripe,
    double least_curvature, double visits_per_gap, double row_overhead, int64_t epoch,
    int64_t size, int n_tasks,
):
    """Return the visits to some runs of rows: for each task and batch, a slice of `size` rows.

    Tasks take stripes of rows in turn, and shuffle their runs. A run's rows go to successive
    batches. So they find its part of X in the cache, and neighbours, which tend to be alike, are
    not solved at once.

    A row gets about visits_per_gap * gap / (length + row_overhead) extra visits, up to as many in
    all as there are rows. A row below `least_curvature` is mostly left out.
    """
    cdef Sampling by = Sampling(least_curvature, visits_per_gap, row_overhead, epoch)
    cdef uint64_t seed = scramble((epoch << 32) + runs[0])
    cdef uint32_t[:, ::1] dealt = np.empty((n_tasks, runs.shape[0]), np.uint32)
    cdef int64_t[::1] n_runs = np.empty(n_tasks, np.int64)
    cdef int64_t task, i, at
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        n_runs[task] = deal(
            runs, stripe // run_length, task, n_tasks, ~seed + (task << 32), &dealt[task, 0]
        )
    cdef int64_t room = max(n_runs) * run_length
    cdef uint32_t[:, ::1] own = np.empty((n_tasks, 2 * room + size + 2), np.uint32)
    cdef int64_t[::1] counts = np.empty(n_tasks, np.int64)
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        plan_task(
            X.matrix, &records[0], &dealt[task, 0], n_runs[task], run_length, by,
            seed + (task << 32), &own[task, 0], room, &counts[task],
        )
    cdef int64_t batch, n_batches = (max(counts) + size - 1) // size
    result = np.empty((n_tasks, n_batches + BATCHES_AHEAD, size), np.uint32)
    result[:, n_batches:] = X.matrix.n_rows
    cdef uint32_t[:, :, ::1] order = result
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        for at in range(counts[task], n_batches * size):
            own[task, at] = X.matrix.n_rows
        for batch in range(n_batches):
            for i in range(size):
                order[task, batch, i] = own[task, i * n_batches + batch]
    return result
