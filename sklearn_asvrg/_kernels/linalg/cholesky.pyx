"""Small symmetric systems that may be singular, and scaled in any way."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..simd cimport dot_doubles
from ..simd.tasks cimport task_start
from .blas cimport dgemm, dpotrf, dsyrk, dtrsm, dtrsv

# Fractions of a diagonal entry. Below them, what a subtraction leaves is rounding.
cdef double BLOCK_NOISE = 1e-15
cdef double PIVOT_NOISE = 1e-10


cdef enum:
    PANEL = 96  # rows and columns of the tiles that threads take
    LEAST_SHARED_PANELS = 4


cdef void scale_rows(
    double* block, int size, const double* scales, double diagonal, bint again,
    int first,
) noexcept nogil:
    """The upper triangle keeps a copy of the scaled matrix, as the factor overwrites the lower."""
    cdef int64_t a, b, start, last = min(first + PANEL, size)
    for start from 0 <= start < last by 8:  # The copy is written a cache line at a time.
        for a in range(first, last):
            for b in range(start, min(start + 8, a)):
                if not again:
                    block[b * size + a] = block[a * size + b] * scales[a] * scales[b]
                block[a * size + b] = block[b * size + a]
    for a in range(first, last):
        block[a * size + a] = diagonal


cdef void solve_panel(double* block, int size, int pivot, int first) noexcept nogil:
    cdef int n = min(<int> PANEL, size - first), width = PANEL
    cdef double one = 1
    cdef double* pivots = block + <int64_t> pivot * size + pivot
    cdef double* panel = block + <int64_t> first * size + pivot
    dtrsm("L", "U", "T", "N", &width, &n, &one, pivots, &size, panel, &size)


cdef void update_rows(double* block, int size, int pivot, int first) noexcept nogil:
    """Take the products with the pivot's panel from some rows, up to the diagonal."""
    cdef int n = min(<int> PANEL, size - first), width = PANEL, start = pivot + PANEL
    cdef int between = first - start
    cdef double one = 1, minus = -1
    cdef double* rows = block + <int64_t> first * size
    cdef double* above = block + <int64_t> start * size + pivot
    dgemm(
        "T", "N", &between, &n, &width, &minus, above, &size, rows + pivot, &size, &one,
        rows + start, &size,
    )
    dsyrk("U", "T", &n, &width, &minus, rows + pivot, &size, &one, rows + first, &size)


cdef bint factor_tiles(double* block, int size, int n_threads) noexcept nogil:
    """The right-looking blocked Cholesky factorisation. Return whether it succeeded."""
    cdef int pivot, width, i, n_left, failed = 0
    for pivot from 0 <= pivot < size by PANEL:
        width, n_left = min(<int> PANEL, size - pivot), (size - pivot - 1) // PANEL
        dpotrf("U", &width, block + <int64_t> pivot * size + pivot, &size, &failed)
        if failed or not n_left:
            break
        for i in prange(n_left, num_threads=n_threads, schedule="dynamic"):
            solve_panel(block, size, pivot, pivot + (i + 1) * PANEL)
        for i in prange(n_left, num_threads=n_threads, schedule="dynamic"):
            update_rows(block, size, pivot, pivot + (n_left - i) * PANEL)
    return not failed


cdef void factor_unit(
    double* block, int size, double* scales, int n_threads
) noexcept nogil:
    """Factor a lower triangle whose diagonal comes in `scales`, once scaled to a diagonal of 1."""
    cdef double jitter = BLOCK_NOISE
    cdef int i, n_panels = (size + PANEL - 1) // PANEL
    n_threads = n_threads if n_panels >= LEAST_SHARED_PANELS else 1
    for i in range(size):
        scales[i] = 1 / sqrt(scales[i]) if scales[i] > 0 else 0
    while True:
        for i in prange(n_panels, num_threads=n_threads, schedule="dynamic"):
            scale_rows(
                block, size, scales, 1 + jitter, jitter > BLOCK_NOISE,
                (n_panels - 1 - i) * PANEL,
            )
        if factor_tiles(block, size, n_threads) or jitter > size:
            return
        jitter *= 30


cdef void solve_unit(
    const double* factor, int size, const double* scales, double* vector
) noexcept nogil:
    cdef int a, step = 1
    for a in range(size):
        vector[a] *= scales[a]
    dtrsv("U", "T", "N", &size, <double*> factor, &size, vector, &step)
    dtrsv("U", "N", "N", &size, <double*> factor, &size, vector, &step)
    for a in range(size):
        vector[a] *= scales[a]


cdef class Cholesky:
    """The factors of a stack of lower triangles, with other `diagonals` in place of their own.

    They overwrite the `matrices`, each of which is first scaled by its `scales` to a diagonal of 1.
    An unknown whose diagonal entry is 0 stays 0.
    """

    cdef double[:, :, ::1] factors
    cdef readonly double[:, ::1] scales
    cdef int n_threads

    def __init__(self, double[:, :, ::1] matrices, diagonals, int n_threads):
        cdef int k, count = matrices.shape[0], size = matrices.shape[1]
        self.factors, self.n_threads = matrices, n_threads if count > 1 else 1
        self.scales = np.array(diagonals, float, order="C")
        if count == 1:
            with nogil:
                factor_unit(&matrices[0, 0, 0], size, &self.scales[0, 0], n_threads)
            return
        for k in prange(count, nogil=True, num_threads=self.n_threads, schedule="dynamic"):
            factor_unit(&matrices[k, 0, 0], size, &self.scales[k, 0], 1)

    def solve(self, double[:, ::1] vectors):
        """Multiply each row of `vectors` by its matrix's inverse, in place."""
        cdef int k, count = vectors.shape[0], size = vectors.shape[1]
        for k in prange(count, nogil=True, num_threads=self.n_threads, schedule="static"):
            solve_unit(&self.factors[k, 0, 0], size, &self.scales[k, 0], &vectors[k, 0])

    def solve_about(self, const double[::1] origin, const double[:, :] slopes):
        """Solve for columns and an intercept, where the matrices measure the columns from `origin`.

        `slopes` and the result have a row for each column and then the intercept's, and a column
        for each output. If one matrix couples several outputs, the result sums to 0 over them.
        """
        cdef int64_t j, k, last = origin.shape[0], n_outputs = slopes.shape[1]
        cdef double mean
        result = np.empty((n_outputs, last + 1))
        cdef double[:, ::1] step = result
        for k in range(n_outputs):
            for j in range(last):
                step[k, j] = slopes[j, k] - slopes[last, k] * origin[j]
            step[k, last] = slopes[last, k]
        self.solve(result.reshape(self.factors.shape[0], -1))
        for k in range(n_outputs):
            for j in range(last):
                step[k, last] -= step[k, j] * origin[j]
        if self.factors.shape[0] < n_outputs:
            for j in range(last + 1):
                mean = 0
                for k in range(n_outputs):
                    mean += step[k, j] / n_outputs
                for k in range(n_outputs):
                    step[k, j] -= mean
        return result.T


cdef void solve_range(double* factor, int size, double* vectors, int stride, int n) noexcept nogil:
    cdef double one = 1
    dtrsm("R", "U", "N", "N", &n, &size, &one, factor, &size, vectors, &stride)


def whiten(matrix, diagonal, vectors, int n_threads=1):
    """Return L^-1 vectors, where L L' is the matrix with this diagonal in place of its own."""
    cdef double[:, :, ::1] factor = np.array(matrix[np.newaxis], float, order="C")
    scales = np.asarray(Cholesky(factor, diagonal[np.newaxis], n_threads).scales)
    result = np.multiply(scales.T, vectors, order="C")
    cdef double[:, ::1] out = result
    cdef int task, first, size = out.shape[0], count = out.shape[1]
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        first = task_start(count, task, n_threads)
        solve_range(
            &factor[0, 0, 0], size, &out[0, 0] + first, count,
            task_start(count, task + 1, n_threads) - first,
        )
    return result


def solve_independent(const double[:, :] matrix, const double[::1] target):
    """Solve a semi-definite system given by its lower triangle.

    An unknown whose column depends on the earlier ones gets 0.
    """
    cdef int64_t a, b, c, m = target.shape[0]
    cdef double[:, ::1] factor = np.zeros((m, m))
    cdef double rest
    result = np.zeros(m)
    cdef double[::1] x = result
    for a in range(m):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = rest / factor[b, b] if factor[b, b] else 0
            elif rest > PIVOT_NOISE * matrix[a, a]:
                factor[a, a] = sqrt(rest)
        if factor[a, a]:
            x[a] = (target[a] - dot_doubles(&factor[a, 0], &x[0], a)) / factor[a, a]
    for a in reversed(range(m)):
        if factor[a, a]:
            for b in range(a + 1, m):
                x[a] -= factor[b, a] * x[b]
            x[a] /= factor[a, a]
    return result
