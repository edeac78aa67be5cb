"""Copies of the dual stage's weights for one output. Each sees the changes of its own rows alone.

Rows in different copies each correct what they have in common, and together overshoot. So in a
merge a column makes only a share of its copies' moves: one over the number of copies that are
expected to hold a row of it. Rare columns thus add their moves up, and frequent ones take the mean.
This is CoCoA+ (Ma and others, ICML 2015) with a safe factor for each column.
"""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..simd cimport vectorised
from ..simd.phases cimport is_simulated, report_phase
from ..simd.tasks cimport task_start

cdef enum:
    BLOCK = 512  # sums that stay in the first-level cache while every copy adds to them
    MANY_ROWS = 512  # So many rows are in all the copies.


def write_shares(
    const double[::1] counts, const int64_t[::1] places, int n_copies, float[::1] out,
    int n_threads,
):
    """Write the share of each column, which so many rows store, at its place if there are any."""
    holders = n_copies * (1 - (1 - 1.0 / n_copies) ** np.arange(MANY_ROWS + 1))
    cdef const double[::1] by_count = 1 / np.maximum(holders, 1)
    cdef const int64_t* at = NULL if places is None else <int64_t*> &places[0]
    cdef int64_t j
    for j in prange(counts.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        out[at[j] if at else j] = by_count[min(<int64_t> counts[j], <int64_t> MANY_ROWS)]


def spread(const double[:, ::1] weights, double[:, :, ::1] copies, int n_threads):
    """Set each copy to the weights. `n_threads` is a multiple of their number."""
    cdef int64_t task, part, first, size, n = weights.shape[0], n_parts = n_threads // len(copies)
    for task in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        part = task % n_parts
        first = task_start(n, part, n_parts)
        size = 8 * (task_start(n, part + 1, n_parts) - first)
        memcpy(&copies[task // n_parts, first, 0], &weights[first, 0], size)
        if is_simulated():
            report_phase(size, 1)


cdef vectorised merge_range(
    double* weights, const double* copies, const float* shares, double most, int64_t n_copies,
    int64_t size, int64_t first, int64_t last,
) noexcept nogil:
    cdef double moves[BLOCK]
    cdef int64_t start, copy, i, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        memset(moves, 0, 8 * n)
        for copy in range(n_copies):
            for i in range(n):
                moves[i] += copies[copy * size + start + i] - weights[start + i]
        for i in range(n):
            weights[start + i] += min(<double> shares[start + i], most) * moves[i]
    if is_simulated():
        report_phase(8 * n_copies * (last - first), 1)


def merge(
    double[:, ::1] weights, const double[:, :, ::1] copies, const float[::1] shares, double most,
    int n_threads,
):
    """Move each weight by its share, up to `most`, of the copies' moves."""
    cdef int64_t task, n = weights.shape[0]
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        merge_range(
            &weights[0, 0], &copies[0, 0, 0], &shares[0], most, copies.shape[0], n,
            task_start(n, task, n_threads), task_start(n, task + 1, n_threads),
        )
