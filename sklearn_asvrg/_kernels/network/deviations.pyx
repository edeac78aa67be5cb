"""Weighted sums over the rows of how each column deviates from an origin.

With d the deviation, the four sums are of [d != 0], d, d^2 and log2|d| where d != 0.
"""

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from .features cimport Features, Inputs, gather
from ..matrix.rows cimport Matrix, Rows, column_at, row_start, value_at
from ..simd cimport vectorised

import numpy as np

cdef enum:
    BLOCK = 4  # rows
    STRIP = 256  # columns


cdef inline double rough_log2(double size) noexcept nogil:
    """A positive number's leading bits are its logarithm to within 0.09."""
    cdef uint64_t bits
    memcpy(&bits, &size, sizeof(bits))
    bits = (bits >> 12) | (<uint64_t> 1023 << 52)  # now 1 + (1023 + logarithm) / 4096
    memcpy(&size, &bits, sizeof(bits))
    return 4096 * size - (4096 + 1023)


cdef vectorised add_block(
    const double* block, int64_t n, const double* weights, double* sums
) noexcept nogil:
    cdef int64_t i, j, k, size, start = 0
    cdef double d, weight, row_weight
    cdef double[4][STRIP] strip  # local, so the compiler sees that it overlaps nothing
    while start < n:
        size = min(<int64_t> STRIP, n - start)
        for j in range(size):
            strip[0][j] = strip[1][j] = strip[2][j] = strip[3][j] = 0
        for i in range(BLOCK):
            row_weight = weights[i]
            for j in range(size):
                d = block[i * n + start + j]
                weight = row_weight if d != 0 else 0
                strip[0][j] += weight
                strip[1][j] += weight * d
                strip[2][j] += weight * d * d
                strip[3][j] += weight * rough_log2(fabs(d))
        for k in range(4):
            for j in range(size):
                sums[k * n + start + j] += strip[k][j]
        start += STRIP


def frequent_sums(
    Features features, const int64_t[::1] rows, const double[::1] weights, int n_threads
):
    """Return the (4, n_frequent) sums for the frequent columns, as `features` gives them."""
    cdef const Inputs* inputs = &features.inputs
    cdef int64_t n = rows.shape[0], width = inputs.n_frequent + 1, block, start, size
    cdef int64_t n_blocks = (n + BLOCK - 1) // BLOCK
    cdef double[:, :, ::1] blocks = np.zeros((n_threads, BLOCK, width))
    cdef double[::1] padded = np.zeros(n + BLOCK)  # for the last block
    cdef double[:, :, ::1] sums = np.zeros((n_threads, 4, width))
    cdef int part
    padded[:n] = weights
    for part in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        for block in range(n_blocks * part // n_threads, n_blocks * (part + 1) // n_threads):
            start = block * BLOCK
            size = min(<int64_t> BLOCK, n - start)
            gather(inputs, &rows[start], size, &blocks[part, 0, 0], NULL)
            add_block(&blocks[part, 0, 0], width, &padded[start], &sums[part, 0, 0])
    return sums.base.sum(axis=0)[:, :inputs.n_frequent]


def add_stored_sums(
    Rows X, const int64_t[::1] rows, const double[::1] weights, double[:, ::1] sums
):
    """Add a CSR matrix's sums, from an origin of 0, to `sums` of shape (n_columns, 4)."""
    cdef const Matrix* matrix = &X.matrix
    cdef int64_t i, at
    cdef double d, weight
    cdef double* column
    with nogil:
        for i in range(rows.shape[0]):
            for at in range(row_start(matrix, rows[i]), row_start(matrix, rows[i] + 1)):
                d, column = value_at(matrix, at), &sums[column_at(matrix, at), 0]
                weight = weights[i] if d != 0 else 0
                column[0] += weight
                column[1] += weight * d
                column[2] += weight * d * d
                column[3] += weight * rough_log2(fabs(d))
