"""Hashes of X's rows, which are the same whether X is dense or CSR."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from ..matrix.rows cimport DENSE, Matrix, Rows, column_at, row_start, value_at

import numpy as np


cdef inline uint64_t mixed(uint64_t bits) noexcept nogil:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


def half_hashes(Rows X, const int64_t[::1] rows):
    """Return a hash of each row's even columns, and one of its odd columns, side by side."""
    cdef const Matrix* matrix = &X.matrix
    answer = np.zeros((rows.shape[0], 2), np.uint64)
    cdef uint64_t[:, ::1] hashes = answer
    cdef int64_t i, at, start, column
    cdef uint64_t bits
    cdef double value
    with nogil:
        for i in range(rows.shape[0]):
            start = row_start(matrix, rows[i])
            for at in range(start, row_start(matrix, rows[i] + 1)):
                value = value_at(matrix, at)
                if value != 0:
                    column = at - start if matrix.layout == DENSE else column_at(matrix, at)
                    memcpy(&bits, &value, sizeof(bits))
                    hashes[i, column & 1] += mixed(bits + 0x9E3779B97F4A7C15ULL * column)
    return answer
