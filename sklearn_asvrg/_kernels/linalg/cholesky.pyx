"""Small symmetric systems that may be singular, and scaled in any way."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..simd cimport dot_doubles
from .blas cimport dgemm, dpotrf, dsyrk, dtrsm, dtrsv

# Fractions of a diagonal entry. Below them, what a subtraction leaves is rounding.
cdef double BLOCK_NOISE = 1e-15
cdef double PIVOT_NOISE = 1e-10


cdef enum:
    PANEL = 96  # rows and columns of the tiles that threads take


cdef void scale_rows(
    double* block, int size, int stride, const double* scales, double diagonal, bint again,
    int first,
) noexcept nogil:
    """The upper triangle keeps a copy of the scaled matrix, as the factor overwrites the lower."""
    cdef int64_t a, b, start, last = min(first + PANEL, size)
    for start from 0 <= start < last by 8:  # The copy is written a cache line at a time.
        for a in range(first, last):
            for b in range(start, min(start + 8, a)):
                if not again:
                    block[b * stride + a] = block[a * stride + b] * scales[a] * scales[b]
                block[a * stride + b] = block[b * stride + a]
    for a in range(first, last):
        block[a * stride + a] = diagonal


cdef void solve_panel(double* block, int size, int stride, int pivot, int first) noexcept nogil:
    cdef int n = min(<int> PANEL, size - first), width = PANEL
    cdef double one = 1
    cdef double* pivots = block + <int64_t> pivot * stride + pivot
    cdef double* panel = block + <int64_t> first * stride + pivot
    dtrsm("L", "U", "T", "N", &width, &n, &one, pivots, &stride, panel, &stride)


cdef void update_rows(double* block, int size, int stride, int pivot, int first) noexcept nogil:
    """Take the products with the pivot's panel from some rows, up to the diagonal."""
    cdef int n = min(<int> PANEL, size - first), width = PANEL, start = pivot + PANEL
    cdef int between = first - start
    cdef double one = 1, minus = -1
    cdef double* rows = block + <int64_t> first * stride
    cdef double* above = block + <int64_t> start * stride + pivot
    dgemm(
        "T", "N", &between, &n, &width, &minus, above, &stride, rows + pivot, &stride, &one,
        rows + start, &stride,
    )
    dsyrk("U", "T", &n, &width, &minus, rows + pivot, &stride, &one, rows + first, &stride)


cdef bint factor_tiles(double* block, int size, int stride, int n_threads) noexcept nogil:
    """The right-looking blocked Cholesky factorisation. Return whether it succeeded."""
    cdef int pivot, width, i, n_left, failed = 0
    for pivot from 0 <= pivot < size by PANEL:
        width, n_left = min(<int> PANEL, size - pivot), (size - pivot - 1) // PANEL
        dpotrf("U", &width, block + <int64_t> pivot * stride + pivot, &stride, &failed)
        if failed or not n_left:
            break
        for i in prange(n_left, num_threads=n_threads, schedule="dynamic"):
            solve_panel(block, size, stride, pivot, pivot + (i + 1) * PANEL)
        for i in prange(n_left, num_threads=n_threads, schedule="dynamic"):
            update_rows(block, size, stride, pivot, pivot + (n_left - i) * PANEL)
    return not failed


cdef void factor_unit(
    double* block, int size, int stride, double* scales, int n_threads
) noexcept nogil:
    """Factor a lower triangle whose diagonal comes in `scales`, once scaled to a diagonal of 1."""
    cdef double jitter = BLOCK_NOISE
    cdef int i, n_panels = (size + PANEL - 1) // PANEL
    n_threads = max(1, min(n_threads, n_panels // 2))
    for i in range(size):
        scales[i] = 1 / sqrt(scales[i]) if scales[i] > 0 else 0
    while True:
        for i in prange(n_panels, num_threads=n_threads, schedule="dynamic"):
            scale_rows(
                block, size, stride, scales, 1 + jitter, jitter > BLOCK_NOISE,
                (n_panels - 1 - i) * PANEL,
            )
        if factor_tiles(block, size, stride, n_threads) or jitter > size:
            return
        jitter *= 30


cdef void solve_unit(
    const double* factor, int size, int stride, const double* scales, double* vector
) noexcept nogil:
    cdef int a, step = 1
    for a in range(size):
        vector[a] *= scales[a]
    dtrsv("U", "T", "N", &size, <double*> factor, &stride, vector, &step)
    dtrsv("U", "N", "N", &size, <double*> factor, &stride, vector, &step)
    for a in range(size):
        vector[a] *= scales[a]


def factor_scaled(double[:, ::1] matrix, diagonal, int n_threads=1):
    """Factor in place a matrix with this diagonal instead of its own; return the scales."""
    result = diagonal.copy()
    cdef double[::1] scales = result
    with nogil:
        factor_unit(&matrix[0, 0], scales.shape[0], scales.shape[0], &scales[0], n_threads)
    return result


def solve_factored(const double[:, ::1] factor, const double[::1] scales, double[::1] vector):
    solve_unit(&factor[0, 0], scales.shape[0], scales.shape[0], &scales[0], &vector[0])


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
