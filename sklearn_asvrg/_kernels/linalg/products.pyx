"""Matrix products for the threads of other kernels. BLAS must be held to one thread."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange

from ..simd.tasks cimport task_start
from .blas cimport dgemm, dgemv, dsyrk, sgemm, sgemv, ssyrk

import numpy as np


cdef extern from "tiles.h" nogil:
    ctypedef struct Product:
        int64_t m, n, k
        const void* a
        const void* b
        void* c
        int64_t a_row, a_step, b_row, c_row
        double alpha
        int add
        Lookahead* ahead

    bint HAS_TILES
    void tiled_floats(const Product* product)
    void tiled_doubles(const Product* product)

cdef enum:
    # Rows of B that lie further apart evict each other from the cache, and repacking pays.
    MAX_TILED_WIDTH = 255
    # So many rows of B stay in the cache while every row of A passes over them.
    TILED_DEPTH = 256
    ROWS_PER_TASK = 96
    STRIP_BYTES = 128  # of each row, in one strip of a triangle

TASK_ROWS = ROWS_PER_TASK


cdef void by_tiles(Product whole, const floating* a, const floating* b) noexcept nogil:
    cdef Product part = whole
    cdef int64_t done = 0, n_parts = (whole.k + TILED_DEPTH - 1) // TILED_DEPTH
    while done < whole.k:
        part.k = min((whole.k + n_parts - 1) // n_parts, whole.k - done)
        part.a, part.b = a + done * whole.a_step, b + done * whole.b_row
        part.add = whole.add or done > 0
        if floating is float:
            tiled_floats(&part)
        else:
            tiled_doubles(&part)
        done += part.k


cdef void by_blas(
    Transposed transposed, int m, int n, int k, floating alpha,
    floating* a, int a_row, floating* b, int b_row, floating beta, floating* c, int c_row,
) noexcept nogil:
    """BLAS is column-major, so it is asked for the transpose, B'A'."""
    cdef char left = b"T" if transposed == LEFT else b"N"
    cdef char right = b"T" if transposed == RIGHT else b"N"
    cdef char along = b"N" if transposed == LEFT else b"T"
    cdef int rows = m if transposed == LEFT else k, columns = k if transposed == LEFT else m
    if n == 1 and transposed != RIGHT:
        if floating is float:
            sgemv(&along, &rows, &columns, &alpha, a, &a_row, b, &b_row, &beta, c, &c_row)
        else:
            dgemv(&along, &rows, &columns, &alpha, a, &a_row, b, &b_row, &beta, c, &c_row)
    elif floating is float:
        sgemm(&right, &left, &n, &m, &k, &alpha, b, &b_row, a, &a_row, &beta, c, &c_row)
    else:
        dgemm(&right, &left, &n, &m, &k, &alpha, b, &b_row, a, &a_row, &beta, c, &c_row)


cdef void multiply(
    Transposed transposed, int64_t m, int64_t n, int64_t k, double alpha,
    const floating* a, int64_t a_row, const floating* b, int64_t b_row,
    bint add, floating* c, int64_t c_row, Lookahead* ahead,
) noexcept nogil:
    """Set the m by n matrix C to alpha A B, or add that to it. No size is 0.

    All are row-major, and `a_row` is the distance between A's rows as it is stored.
    `ahead` may be NULL.
    """
    cdef Product product
    if HAS_TILES and transposed != RIGHT and 1 < n <= MAX_TILED_WIDTH:
        product = Product(m, n, k, a, b, c, a_row, 1, b_row, c_row, alpha, add, ahead)
        if transposed == LEFT:
            product.a_row, product.a_step = 1, a_row
        by_tiles(product, a, b)
    else:
        by_blas(
            transposed, m, n, k, <floating> alpha,
            <floating*> a, a_row, <floating*> b, b_row, <floating> add, c, c_row,
        )


cdef void add_column_products(
    const floating* a, int n_rows, int n_columns, int a_row, floating* c
) noexcept nogil:
    """Add A'A to the lower triangle of the square C. Above it, C has zeros. Both are row-major."""
    cdef floating one = 1
    cdef int first = 0, last, i, j
    if not HAS_TILES or n_columns > MAX_TILED_WIDTH:
        if floating is float:
            ssyrk("U", "N", &n_columns, &n_rows, &one, <float*> a, &a_row, &one, c, &n_columns)
        else:
            dsyrk("U", "N", &n_columns, &n_rows, &one, <double*> a, &a_row, &one, c, &n_columns)
        return
    while first < n_columns and n_rows:
        last = min(first + STRIP_BYTES // <int> sizeof(floating), n_columns)
        multiply(
            LEFT, n_columns - first, last - first, n_rows, 1, a + first, a_row, a + first, a_row,
            True, c + first * n_columns + first, n_columns, NULL,
        )
        for i in range(first, last):
            for j in range(i + 1, last):
                c[i * n_columns + j] = 0
        first = last


def matmul(const floating[:, ::1] A, const floating[:, ::1] B, bint transpose_left, int n_threads):
    """Return A B, or A'B."""
    cdef int64_t m = A.shape[<int> transpose_left], n = B.shape[1], row
    if (depth := A.shape[1 - <int> transpose_left]) != B.shape[0]:
        raise ValueError(f"Rows of {depth} values do not match weights for {B.shape[0]}.")
    answer = np.empty((m, n), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] C = answer
    cdef Transposed transposed = LEFT if transpose_left else NEITHER
    for row in prange(0, m, ROWS_PER_TASK, nogil=True, num_threads=n_threads, schedule="static"):
        multiply(
            transposed, min(<int64_t> ROWS_PER_TASK, m - row), n, B.shape[0], 1,
            &A[0, row] if transpose_left else &A[row, 0], A.shape[1], &B[0, 0], n,
            False, &C[row, 0], n, NULL,
        )
    return answer


cdef void add_row_products(
    const floating[:, :] X, int64_t first, int64_t last, floating* sums
) noexcept nogil:
    cdef bint by_rows = X.strides[1] == sizeof(floating)
    cdef int n = X.shape[0], depth = last - first, stride = X.shape[1] if by_rows else n
    cdef floating one = 1
    cdef floating* start = <floating*> &X[0, first]
    if floating is float:
        ssyrk("U", "T" if by_rows else "N", &n, &depth, &one, start, &stride, &one, sums, &n)
    else:
        dsyrk("U", "T" if by_rows else "N", &n, &depth, &one, start, &stride, &one, sums, &n)


def row_products(const floating[:, :] X, int64_t n_chunks, int n_threads):
    """Return the lower triangle of X X'. X is C- or Fortran-ordered, with a column per task."""
    cdef int64_t chunk, task, d = X.shape[1], n_parts = n_chunks * n_threads
    parts = np.full((n_threads, X.shape[0], X.shape[0]), 0, "f4" if floating is float else "f8")
    cdef floating[:, :, ::1] sums = parts
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(n_threads, nogil=True, num_threads=n_threads):
            add_row_products(
                X, task_start(d, chunk + task, n_parts), task_start(d, chunk + task + 1, n_parts),
                &sums[task, 0, 0],
            )
    return parts.sum(axis=0, dtype=float)
