"""Which columns the rows of a CSR matrix store, and how many rows store each.

Each group of rows counts in bytes, which stay in the cache where wider counters would not.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ..simd cimport vectorised
from ..simd.tasks cimport PADDING, task_start
from .sparse_rows cimport SparseRows, Surveyed, distinct_row, row_count

cdef enum:
    RUN = 1024  # sums that stay in the first-level cache while every group adds to them


cdef vectorised count_rows(
    const Surveyed* X, int64_t first, int64_t last, uint8_t* counts, int64_t* carries,
    int64_t* n_carries, int64_t* scratch,
) noexcept nogil:
    cdef int64_t i, n = 0
    for i in range(first, last):
        n += row_count(distinct_row(X, i, scratch), counts, carries + n)
    n_carries[0] = n


cdef struct Bytes:
    const uint8_t* counts  # a line for each group
    int64_t n_groups
    int64_t n_columns


cdef inline void add_up(Bytes given, int64_t first, int64_t n, uint32_t* sums) noexcept nogil:
    cdef int64_t group, j
    for j in range(n):
        sums[j] = given.counts[first + j]
    for group in range(1, given.n_groups):
        for j in range(n):
            sums[j] += given.counts[group * given.n_columns + first + j]


cdef vectorised count_held(Bytes given, int64_t first, int64_t last, int64_t* out) noexcept nogil:
    cdef uint32_t sums[RUN]
    cdef int64_t start, j, n, n_held = 0
    for start from first <= start < last by RUN:
        n = min(<int64_t> RUN, last - start)
        add_up(given, start, n, sums)
        for j in range(n):
            n_held += sums[j] > 0
    out[0] = n_held


cdef vectorised list_held(
    Bytes given, int64_t first, int64_t last, int64_t* held, double* counts
) noexcept nogil:
    cdef uint32_t sums[RUN]
    cdef int64_t found[RUN]
    cdef int64_t start, j, n, n_found
    for start from first <= start < last by RUN:
        n, n_found = min(<int64_t> RUN, last - start), 0
        add_up(given, start, n, sums)
        for j in range(n):  # They are listed by counting, as a branch would often be mispredicted.
            found[n_found] = j
            n_found += sums[j] > 0
        for j in range(n_found):
            held[j], counts[j] = start + found[j], sums[found[j]]
        held, counts = held + n_found, counts + n_found


cdef tuple held_among(Bytes given, int n_threads):
    """Return the columns whose sums are not 0, and those sums with room for one more."""
    cdef int64_t task, n = given.n_columns - 1
    cdef int64_t[::1] starts = np.zeros(n_threads + 1, np.int64)
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        count_held(
            given, task_start(n, task, n_threads), task_start(n, task + 1, n_threads),
            &starts[task + 1],
        )
    starts = np.cumsum(starts)
    cdef int64_t[::1] held = np.empty(starts[n_threads] + 1, np.int64)
    cdef double[::1] counts = np.empty(starts[n_threads] + 1)
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        list_held(
            given, task_start(n, task, n_threads), task_start(n, task + 1, n_threads),
            &held[starts[task]], &counts[starts[task]],
        )
    return held.base[:starts[n_threads]], counts.base


def count(blocks, all_bounds, int64_t n_groups, int n_threads):
    """Return the columns that some `SparseRows` store, and their counts with room for one more.

    The blocks' bounds are for chunks of `n_groups` groups.
    """
    cdef int64_t chunk, task, i, n = blocks[0].shape[1]
    cdef uint8_t[:, ::1] counts = np.empty((n_groups, n + 1), np.uint8)
    cdef int64_t[:, ::1] carries, scratch, n_carries = np.empty((n_groups, PADDING), np.int64)
    cdef const int64_t[::1] bounds
    cdef SparseRows X
    cdef list wrapped = []
    for task in prange(n_groups, nogil=True, num_threads=n_threads):
        memset(&counts[task, 0], 0, n)
    for X, bounds in zip(blocks, all_bounds):
        # A byte wraps once for its start, and then once in 255 counts.
        carries = np.empty((n_groups, min(n, X.n_stored) + X.n_stored // 255 + 1), np.int64)
        scratch = X.scratch(n_groups)
        for chunk in range(0, bounds.shape[0] - 1, n_groups):
            PyErr_CheckSignals()
            for task in prange(n_groups, nogil=True, num_threads=n_threads):
                count_rows(
                    &X.surveyed, bounds[chunk + task], bounds[chunk + task + 1], &counts[task, 0],
                    &carries[task, 0], &n_carries[task, 0], &scratch[task, 0],
                )
            wrapped += [np.array(carries[i, : n_carries[i, 0]]) for i in range(n_groups)]
    held, sums = held_among(Bytes(&counts[0, 0], n_groups, n + 1), n_threads)
    columns, n_wraps = np.unique(np.concatenate(wrapped), return_counts=True)
    sums[held.searchsorted(columns)] += 255 * n_wraps
    return held, sums
