"""Each class's rows of most curvature, and the inverse of D + U'U that they give. U is float32."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..linalg.blas cimport ssyrk
from ..linalg.cholesky cimport factor_unit, solve_unit
from ..simd cimport dot_floats, vectorised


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
                child += child + 1 < size and values[heap[child + 1]] < values[heap[child]]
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


cdef vectorised factor_class(
    float* U, int rank, int d, const double* variances, double ridge, float* roots, double* inner,
    double* scales, float* products,
) noexcept nogil:
    cdef int64_t a, b, j
    cdef float one = 1, zero = 0
    for j in range(d):
        roots[j] = 0
    for a in range(rank):
        for j in range(d):
            roots[j] += U[a * d + j] * U[a * d + j]
    for j in range(d):
        # The other rows' products are missing, so their diagonal counts twice. Its floor keeps
        # Woodbury's cancellation within float32.
        roots[j] = 1 / sqrt(2 * max(variances[j] - roots[j], 1e-4 * variances[j]) + ridge)
    for a in range(rank):
        for j in range(d):
            U[a * d + j] *= roots[j]
    ssyrk("U", "T", &rank, &d, &one, U, &d, &zero, products, &rank)
    for a in range(rank):
        scales[a] = 1.0 + products[a * rank + a]
        for b in range(a):
            inner[a * rank + b] = products[a * rank + b]
    factor_unit(inner, rank, rank, scales, 1)


cdef vectorised solve_class(
    const float* U, int rank, int64_t d, const float* roots, const double* inner,
    const double* scales, float* vector, double* along,
) noexcept nogil:
    cdef int64_t a, j
    cdef float amount
    for j in range(d):
        vector[j] *= roots[j]
    for a in range(rank):
        along[a] = dot_floats(U + a * d, vector, d)
    solve_unit(inner, rank, rank, scales, along)
    for a in range(rank):
        amount = <float> along[a]
        for j in range(d):
            vector[j] -= amount * U[a * d + j]
    for j in range(d):
        vector[j] *= roots[j]


cdef class Woodbury:
    """(D + U'U)^-1 = R (I - V'(I + V V')^-1 V) R for each class, where R = D^-1/2 and V = U R."""

    cdef float[:, :, ::1] V
    cdef float[:, ::1] roots
    cdef double[:, :, ::1] inner
    cdef double[:, ::1] scales
    cdef int n_threads

    def __init__(
        self, float[:, :, ::1] U, const double[:, ::1] variances, double ridge, int n_threads
    ):
        """U is overwritten. `variances` is the diagonal of all the rows."""
        cdef int64_t k, n = U.shape[0], rank = U.shape[1], d = U.shape[2]
        cdef float[:, ::1] products = np.empty((n, rank * rank), np.float32)
        self.V, self.roots, self.n_threads = U, np.empty((n, d), np.float32), n_threads
        self.inner, self.scales = np.empty((n, rank, rank)), np.empty((n, rank))
        for k in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
            factor_class(
                &U[k, 0, 0], rank, d, &variances[k, 0], ridge, &self.roots[k, 0],
                &self.inner[k, 0, 0], &self.scales[k, 0], &products[k, 0],
            )

    def solve(self, float[:, ::1] vectors):
        """Multiply each class's row of `vectors` in place."""
        cdef int64_t k, n = self.V.shape[0], rank = self.V.shape[1]
        cdef double[:, ::1] along = np.empty((n, rank))
        for k in prange(n, nogil=True, num_threads=self.n_threads, schedule="static"):
            solve_class(
                &self.V[k, 0, 0], rank, self.V.shape[2], &self.roots[k, 0], &self.inner[k, 0, 0],
                &self.scales[k, 0], &vectors[k, 0], &along[k, 0],
            )
