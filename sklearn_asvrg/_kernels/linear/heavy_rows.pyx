"""Each class's rows of most curvature, in float32."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..simd cimport vectorised


cdef void find_largest(const double* values, int64_t n, int64_t* heap, int64_t size) noexcept nogil:
    """Keep their positions in a heap, with the least on top."""
    cdef int64_t i, at, child
    for i in range(n):
        if i < size:
            at = i
            while at and values[i] < values[heap[(at - 1) // 2]]:
                heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
            heap[at] = i
        elif values[i] > values[heap[0]]:
            at = 0
            while (child := 2 * at + 1) < size:
                if child + 1 < size and values[heap[child + 1]] < values[heap[child]]:
                    child += 1
                if values[i] <= values[heap[child]]:
                    break
                heap[at], at = heap[child], child
            heap[at] = i


cdef vectorised copy_rows(
    const floating[:, :] X, const double* curvatures, const double* mean, int64_t* rows,
    int64_t rank, float* U,
) noexcept nogil:
    cdef int64_t a, j, d = X.shape[1], stride = X.strides[1] // sizeof(floating)
    cdef const floating* row
    cdef double root
    find_largest(curvatures, X.shape[0], rows, rank)
    for a in range(rank):
        row, root = &X[rows[a], 0], sqrt(curvatures[rows[a]])
        if stride == 1:  # This loop needs no gather.
            for j in range(d):
                U[a * d + j] = <float> (root * (row[j] - mean[j]))
        else:
            for j in range(d):
                U[a * d + j] = <float> (root * (row[j * stride] - mean[j]))


def gather(
    const floating[:, :] X, const double[:, ::1] curvatures, const double[:, ::1] means,
    int64_t rank, int n_threads,
):
    """Return each output's heaviest rows, less its `means`, times their curvatures' roots."""
    cdef int64_t k, n = curvatures.shape[0]
    cdef float[:, :, ::1] U = np.empty((n, rank, X.shape[1]), np.float32)
    cdef int64_t[:, ::1] rows = np.empty((n, rank), np.int64)
    for k in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        copy_rows(X, &curvatures[k, 0], &means[k, 0], &rows[k, 0], rank, &U[k, 0, 0])
    return U.base
