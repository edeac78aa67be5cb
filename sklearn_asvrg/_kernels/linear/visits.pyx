"""The order in which an epoch of the dual stage visits the rows."""

import numpy as np

from cython.parallel cimport prange
from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from ..matrix.rows cimport CSR64, Matrix, row_start
from ..matrix.sparse_rows cimport SparseRows
from ..simd cimport vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.tasks cimport scramble
from .dual cimport BATCHES_AHEAD, Record

cdef enum:
    MAX_EXTRA_VISITS = 200
    SHRUNK = 4  # a row of little curvature is visited in one epoch out of this many

# A run's rows may be alike, and one of several copies has few batches to keep them apart. There a
# run's extra visits are in at most this fraction of the batches.
cdef double MOST_BATCHES = 0.3


cdef struct Sampling:
    double least_curvature
    double visits_per_gap
    double row_overhead
    int64_t epoch
    double most_for_run  # of extra visits


cdef inline void shuffle_in(
    uint32_t* items, int64_t n, uint32_t item, uint64_t seed
) noexcept nogil:
    """Add an item to n that are in a random order: Fisher and Yates's shuffle, inside out."""
    cdef int64_t place = (scramble(seed + n) >> 32) * (n + 1) >> 32
    items[n] = item
    items[n], items[place] = items[place], item


cdef struct Dealing:
    uint32_t runs_per_stripe
    uint32_t n_copies
    uint32_t tasks_per_copy
    uint64_t seed


cdef inline uint32_t task_of_run(uint32_t run, Dealing to) noexcept nogil:
    """Each copy gets a stripe in every turn, and gives its stripes to its tasks in turn."""
    cdef uint32_t stripe = run // to.runs_per_stripe, turn = stripe // to.n_copies
    cdef uint32_t copy = (stripe + <uint32_t> (scramble(to.seed + turn) >> 40)) % to.n_copies
    return copy * to.tasks_per_copy + turn % to.tasks_per_copy


cdef int64_t deal(
    const int64_t[::1] runs, const uint8_t[::1] owners, uint8_t task, uint64_t seed, uint32_t* own
) noexcept nogil:
    """List a task's runs in a random order, and return their number."""
    cdef int64_t i, n = 0
    for i in range(runs.shape[0]):
        if owners[i] == task:
            shuffle_in(own, n, runs[i], seed)
            n += 1
    return n


cdef inline double limited(double visits) noexcept nogil:
    return visits if visits < MAX_EXTRA_VISITS else MAX_EXTRA_VISITS  # NaN included


cdef struct Needs:  # Sums over a row's lanes, weighted by their costs.
    double cost
    double curvature
    double gap


cdef inline Needs needs_of(const Record* records, int64_t n_lanes) noexcept nogil:
    cdef Needs needs = Needs(0, 0, 0)
    cdef int64_t lane
    for lane in range(n_lanes):
        needs.cost += records[lane].cost
        needs.curvature += records[lane].cost * records[lane].curvature
        needs.gap += records[lane].cost * records[lane].gap
    return needs


cdef vectorised plan_task(
    Matrix X, Record* records, int64_t n_lanes, const uint32_t* runs, int64_t n_runs,
    int64_t run_length, Sampling by, uint64_t seed, uint32_t* order, int64_t room, int64_t* count,
) noexcept nogil:
    """List the rows run by run, and then the extra visits in a random order."""
    cdef int64_t run, i, first, last, other, times, n = 0, n_extra = 0
    cdef int64_t start_size = 8 if X.layout == CSR64 else 4
    cdef uint32_t* extras = order + room
    cdef double extra, wanted, granted
    cdef Record* record
    cdef Needs needs
    for run in range(n_runs):
        i = runs[min(run + 2, n_runs - 1)] * run_length
        prefetch_bytes(records + i * n_lanes, run_length * sizeof(Record))
        prefetch_bytes(<const char*> X.starts + i * start_size, (run_length + 16) * start_size)
        first, wanted = runs[run] * run_length, 0
        last = min(first + run_length, X.n_rows)
        for i in range(first, last):
            record, order[n] = records + i * n_lanes, i
            needs = needs_of(record, 1) if n_lanes == 1 else needs_of(record, n_lanes)  # inlined
            # The row stays in the list if n moves past it. A branch would often be mispredicted.
            n += (needs.cost != 0) & (
                (needs.curvature >= by.least_curvature) | ((i + by.epoch) % SHRUNK == 0)
            )
            extra = by.visits_per_gap * needs.gap
            extra /= row_start(&X, i + 1) - row_start(&X, i) + by.row_overhead
            # Two rows that pull against each other pass their gap to and fro, and both need visits.
            record.extra_visits = extra = (record.extra_visits + extra) / 2
            wanted += limited(extra)
        granted = by.most_for_run / max(wanted, by.most_for_run)
        for i in range(first, last):
            extra = granted * limited(records[i * n_lanes].extra_visits)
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
    SparseRows X, Record[:, ::1] records, const int64_t[::1] runs, int64_t run_length,
    int64_t stripe, double least_curvature, double visits_per_gap, double row_overhead,
    int64_t epoch, int64_t size, int n_copies, int tasks_per_copy,
):
    """Return the visits to some runs of rows: for each task and batch, a slice of `size` rows.

    Tasks take stripes of rows in turn, and shuffle their runs. A run's rows go to successive
    batches. So they find its part of X in the cache, and neighbours, which tend to be alike, are
    not solved at once.

    The stripes go to other copies in each epoch. Rows that stayed in one would take several times
    the epochs, as SySCD's authors found (Ioannou, Mendler-Duenner and Parnell, NeurIPS 2019).

    A row gets about visits_per_gap * gap / (length + row_overhead) extra visits, up to as many in
    all as there are rows. A row below `least_curvature` is mostly left out.
    """
    cdef Sampling by = Sampling(least_curvature, visits_per_gap, row_overhead, epoch, DBL_MAX)
    cdef uint64_t seed = scramble((epoch << 32) + runs[0])
    cdef int n_tasks = n_copies * tasks_per_copy
    cdef Dealing to = Dealing(stripe // run_length, n_copies, tasks_per_copy, scramble(seed))
    cdef uint8_t[::1] owners = np.empty(runs.shape[0], np.uint8)
    cdef uint32_t[:, ::1] dealt = np.empty((n_tasks, runs.shape[0]), np.uint32)
    cdef int64_t[::1] n_runs = np.empty(n_tasks, np.int64)
    cdef int64_t task, i, at
    for i in prange(runs.shape[0], nogil=True, num_threads=n_tasks, schedule="static"):
        owners[i] = task_of_run(runs[i], to)
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        n_runs[task] = deal(runs, owners, task, ~seed + (task << 32), &dealt[task, 0])
    cdef int64_t room = max(n_runs) * run_length
    if n_copies > 1:
        by.most_for_run = max(MOST_BATCHES * room / size, 1)
    cdef uint32_t[:, ::1] own = np.empty((n_tasks, 2 * room + size + 2), np.uint32)
    cdef int64_t[::1] counts = np.empty(n_tasks, np.int64)
    for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
        plan_task(
            X.matrix, &records[0, 0], records.shape[1], &dealt[task, 0], n_runs[task], run_length,
            by, seed + (task << 32), &own[task, 0], room, &counts[task],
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
