"""Products with a stack of wide matrices V, each of which has few rows and many columns.

A task takes a range of the columns of one matrix.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ..simd.tasks cimport task_start
from .blas cimport dgemv, dsyrk, sgemv, ssyrk


cdef struct Piece:
    int64_t matrix
    int64_t first
    int n_columns


cdef int64_t count_ranges(int64_t n_matrices, int64_t n_columns, int n_threads):
    """Cut each matrix so that all threads get the same number of pieces."""
    return min(n_threads // np.gcd(n_matrices, n_threads), n_columns)


cdef inline Piece piece_of(int64_t task, int64_t n_ranges, int64_t n_columns) noexcept nogil:
    cdef int64_t first = task_start(n_columns, task % n_ranges, n_ranges)
    cdef int64_t last = task_start(n_columns, task % n_ranges + 1, n_ranges)
    return Piece(task // n_ranges, first, last - first)


cdef void add_product(
    char* transposed, floating[:, :, ::1] V, Piece piece, floating scale, floating* x, floating* y
) noexcept nogil:
    """y += scale * V x if `transposed` is "T", and else scale * V'x."""
    cdef int rank = V.shape[1], stride = V.shape[2], step = 1
    cdef floating* start = &V[piece.matrix, 0, piece.first]
    cdef floating one = 1
    if floating is float:
        sgemv(transposed, &piece.n_columns, &rank, &scale, start, &stride, x, &step, &one, y, &step)
    else:
        dgemv(transposed, &piece.n_columns, &rank, &scale, start, &stride, x, &step, &one, y, &step)


def times(floating[:, :, ::1] V, floating[:, ::1] vectors, int n_threads):
    """Return V x in float64, for each matrix and its row x of `vectors`."""
    cdef int64_t task, n_ranges = count_ranges(V.shape[0], V.shape[2], n_threads)
    sums = np.zeros((V.shape[0], n_ranges, V.shape[1]), np.asarray(V).dtype)
    cdef floating[:, :, ::1] parts = sums
    cdef Piece piece
    for task in prange(V.shape[0] * n_ranges, nogil=True, num_threads=n_threads, schedule="static"):
        piece = piece_of(task, n_ranges, V.shape[2])
        add_product(
            "T", V, piece, 1, &vectors[piece.matrix, piece.first],
            &parts[piece.matrix, task % n_ranges, 0],
        )
    return sums.sum(axis=1, dtype=float)


def subtract_rows(
    floating[:, :, ::1] V, floating[:, ::1] amounts, floating[:, ::1] vectors, int n_threads
):
    """Take V'a from each row of `vectors`, where a is that row of `amounts`."""
    cdef int64_t task, n_ranges = count_ranges(V.shape[0], V.shape[2], n_threads)
    cdef Piece piece
    for task in prange(V.shape[0] * n_ranges, nogil=True, num_threads=n_threads, schedule="static"):
        piece = piece_of(task, n_ranges, V.shape[2])
        add_product(
            "N", V, piece, -1, &amounts[piece.matrix, 0], &vectors[piece.matrix, piece.first]
        )


cdef void square_piece(floating[:, :, ::1] V, Piece piece, floating* sums) noexcept nogil:
    cdef int64_t row, j
    cdef const floating* values
    for row in range(V.shape[1]):
        values = &V[piece.matrix, row, piece.first]
        for j in range(piece.n_columns):
            sums[j] += values[j] * values[j]


def column_squares(floating[:, :, ::1] V, int n_threads):
    """Return the diagonal of each V'V."""
    cdef int64_t task, n_ranges = count_ranges(V.shape[0], V.shape[2], n_threads)
    result = np.zeros((V.shape[0], V.shape[2]), np.asarray(V).dtype)
    cdef floating[:, ::1] sums = result
    cdef Piece piece
    for task in prange(V.shape[0] * n_ranges, nogil=True, num_threads=n_threads, schedule="static"):
        piece = piece_of(task, n_ranges, V.shape[2])
        square_piece(V, piece, &sums[piece.matrix, piece.first])
    return result


cdef void scale_and_multiply(
    floating[:, :, ::1] V, Piece piece, const floating* scales, floating* out
) noexcept nogil:
    cdef int rank = V.shape[1], stride = V.shape[2]
    cdef floating* start = &V[piece.matrix, 0, piece.first]
    cdef floating one = 1
    cdef int64_t row, j
    for row in range(rank):
        for j in range(piece.n_columns):
            start[row * stride + j] *= scales[j]
    if floating is float:
        ssyrk("U", "T", &rank, &piece.n_columns, &one, start, &stride, &one, out, &rank)
    else:
        dsyrk("U", "T", &rank, &piece.n_columns, &one, start, &stride, &one, out, &rank)


def scaled_row_products(floating[:, :, ::1] V, floating[:, ::1] scales, int n_threads):
    """Scale each matrix's columns in place. Return the lower triangles of V V', in float64."""
    # Each piece has its own sums, which must not outgrow it.
    cdef int64_t task, most = 1 + V.shape[2] // (1 + V.shape[1])
    cdef int64_t n_ranges = min(count_ranges(V.shape[0], V.shape[2], n_threads), most)
    sums = np.zeros((V.shape[0], n_ranges, V.shape[1], V.shape[1]), np.asarray(V).dtype)
    cdef floating[:, :, :, ::1] parts = sums
    cdef Piece piece
    for task in prange(V.shape[0] * n_ranges, nogil=True, num_threads=n_threads, schedule="static"):
        piece = piece_of(task, n_ranges, V.shape[2])
        scale_and_multiply(
            V, piece, &scales[piece.matrix, piece.first],
            &parts[piece.matrix, task % n_ranges, 0, 0]
        )
    return sums[:, 0].astype(float) if n_ranges == 1 else sums.sum(axis=1, dtype=float)
