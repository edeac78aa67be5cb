"""How many rows of a CSR matrix store each column.

Each group of rows counts in bytes, which stay in the cache where wider counters would not.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t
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


cdef vectorised add_up(
    const uint8_t* counts, int64_t n_groups, int64_t n_columns, int64_t first, int64_t last,
    double* out,
) noexcept nogil:
    cdef int64_t start, group, j
    for start from first <= start < last by RUN:
        for j in range(start, min(start + RUN, last)):
            out[j] = counts[j]
        for group in range(1, n_groups):
            for j in range(start, min(start + RUN, last)):
                out[j] += counts[group * n_columns + j]


def count(blocks, all_bounds, int64_t n_groups, double[::1] out, int n_threads):
    """Write the counts over some `SparseRows`. Their bounds are for chunks of `n_groups` groups."""
    cdef int64_t chunk, task, i, n = blocks[0].shape[1]
    cdef uint8_t[:, ::1] counts = np.empty((n_groups, n + 1), np.uint8)
    cdef int64_t[:, ::1] carries, scratch, n_carries = np.empty((n_groups, PADDING), np.int64)
    cdef const int64_t[::1] bounds
    cdef SparseRows X
    cdef list wrapped = []
    for task in prange(n_groups, nogil=True, num_threads=n_threads):
        memset(&counts[task, 0], 0, n)
    for X, bounds in zip(blocks, all_bounds):
        # A byte wraps once for its start, and then once in 256 counts.
        carries = np.empty((n_groups, min(n, X.n_stored) + X.n_stored // 256 + 1), np.int64)
        scratch = X.scratch(n_groups)
        for chunk in range(0, bounds.shape[0] - 1, n_groups):
            PyErr_CheckSignals()
            for task in prange(n_groups, nogil=True, num_threads=n_threads):
                count_rows(
                    &X.surveyed, bounds[chunk + task], bounds[chunk + task + 1], &counts[task, 0],
                    &carries[task, 0], &n_carries[task, 0], &scratch[task, 0],
                )
            wrapped += [np.array(carries[i, : n_carries[i, 0]]) for i in range(n_groups)]
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        add_up(
            &counts[0, 0], n_groups, n + 1, task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &out[0],
        )
    np.add.at(np.asarray(out), np.concatenate(wrapped), 256.0)
