"""Passes over a C- or Fortran-ordered matrix with a column of ones appended.

Weights are (n_columns + 1, n_outputs), the last row being the intercept, and whatever belongs to
rows is (n_outputs, n_rows). Several outputs take a tile of rows at a time, and BLAS must be serial.
They compute in the type of `work`: float32 is twice as fast, and rough.
A pass goes one chunk of rows at a time, and answers Ctrl-C between chunks.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..linalg.blas cimport dgemm
from ..linalg.products cimport add_column_products
from ..simd.machine cimport prefetch_bytes
from ..simd cimport sum_doubles, vectorised
from ..simd.tasks cimport sampled_weight, task_start
from .lines cimport Lines, add_lines, add_lines_by_columns, dot_lines, dot_lines_with_columns

cdef enum:
    TILE_VALUES = 1 << 15  # stays in a core's second-level cache
    SUMMED_ROWS = 256  # over which a sum stays in float32
    COLUMN_RUN = 512  # the shortest run of a column that streams well from memory
    GRAM_ROWS = 192  # enough for dsyrk to reach its rate
    ROWS_AHEAD = 4  # The processor cannot foresee a sample's rows, but follows a long one itself.
    PREFETCHED_BYTES = 2048


ctypedef fused real:
    float
    double


cdef struct Tile:
    void* values
    int n_rows
    int n_columns
    int stride
    bint by_rows


cdef inline bint by_rows(const floating[:, :] X) noexcept nogil:
    return X.shape[1] == 1 or (X.strides[1] == sizeof(floating) and X.shape[0] > 0)


cdef int64_t tile_rows(const floating[:, :] X, bint single) noexcept:
    cdef int64_t rows = max(TILE_VALUES // X.shape[1] // 8 * 8, 8)
    if not by_rows(X):
        rows = max(rows, min(<int64_t> COLUMN_RUN, 16 * rows))
    if single:  # Each tile's products are added up apart, so it is as tall as memory allows.
        rows = min(<int64_t> SUMMED_ROWS, max(rows, X.shape[0] // 16))
    return max(1, min(rows, X.shape[0]))


def room(const floating[:, :] X, int64_t n_outputs, dtype, int n_threads):
    """Return a pass's `work`: for a tile, and in float32 for its part of both other operands."""
    cdef bint single = dtype == np.float32
    cdef int64_t height = tile_rows(X, single)
    return np.empty(
        (n_threads, height * X.shape[1] + single * (height + X.shape[1]) * n_outputs), dtype
    )


cdef vectorised convert(
    const floating* source, int64_t stride, int64_t n_lines, int64_t length, bint lines_are_rows,
    const double* origin, real* to,
) noexcept nogil:
    cdef int64_t line, k
    cdef double value
    for line in range(n_lines):
        if not origin:
            for k in range(length):
                to[k] = source[k]
        elif lines_are_rows:
            for k in range(length):
                value = source[k] - origin[k]
                to[k] = value * value
        else:
            for k in range(length):
                value = source[k] - origin[line]
                to[k] = value * value
        source, to = source + stride, to + length


cdef inline Tile load(
    const floating[:, :] X, int64_t first, int64_t n_rows, const double* origin, real* scratch
) noexcept nogil:
    """Some rows, in place if they can be, or their squared distances from `origin`."""
    cdef Tile tile = Tile(<void*> &X[first, 0], n_rows, X.shape[1], 0, by_rows(X))
    cdef int64_t stride = X.shape[1] if tile.by_rows else X.shape[0]
    tile.stride = stride
    if sizeof(floating) != sizeof(real) or origin:
        tile.values, tile.stride = scratch, tile.n_columns if tile.by_rows else n_rows
        convert(
            &X[first, 0], stride, n_rows if tile.by_rows else tile.n_columns, tile.stride,
            tile.by_rows, origin, scratch,
        )
    return tile


cdef inline Lines lines_of(Tile tile) noexcept nogil:
    if tile.by_rows:
        return Lines(tile.values, tile.n_rows, tile.n_columns, tile.stride, True)
    return Lines(tile.values, tile.n_columns, tile.n_rows, tile.stride, True)


cdef vectorised multiply_vector(
    const floating[:, :] X, int64_t first, int64_t n_rows, bint transposed, const double* vector,
    const double* origin, double* out,
) noexcept nogil:
    """Add the product of some rows, or of their squared distances from `origin`, and a vector."""
    cdef Lines lines = Lines(&X[first, 0], X.shape[1], n_rows, X.shape[0], floating is float)
    if by_rows(X):
        lines.count, lines.length, lines.stride = n_rows, X.shape[1], X.shape[1]
    if by_rows(X) == transposed:
        add_lines(lines, vector, origin, out)
    else:
        dot_lines(lines, vector, origin, out)


cdef vectorised multiply(
    const floating[:, :] X, int64_t first, int64_t n_rows, const real* weights,
    const double* intercepts, int n_outputs, double* out, real* work,
) noexcept nogil:
    cdef double one = 1
    cdef int stride = X.shape[0]
    cdef int64_t k, i
    cdef real* products = work + n_rows * X.shape[1]
    cdef Tile tile
    for k in range(n_outputs if real is double else 0):
        for i in range(n_rows):
            out[k * stride + i] = intercepts[k]
    if real is double and n_outputs == 1:
        multiply_vector(X, first, n_rows, False, <const double*> weights, NULL, out)
        return
    tile = load(X, first, n_rows, NULL, work)
    if real is double:
        dgemm(
            "T" if tile.by_rows else "N", "T", &tile.n_rows, &n_outputs, &tile.n_columns, &one,
            <real*> tile.values, &tile.stride, <real*> weights, &n_outputs, &one, out, &stride,
        )
    else:
        if tile.by_rows:
            dot_lines_with_columns(lines_of(tile), weights, n_outputs, products)
        else:
            add_lines_by_columns(lines_of(tile), weights, n_outputs, products)
        for k in range(n_outputs):
            prefetch_bytes(out + (k + 1) * stride, 8 * n_rows)
            for i in range(n_rows if tile.by_rows else 0):
                out[k * stride + i] = products[i * n_outputs + k] + intercepts[k]
            for i in range(0 if tile.by_rows else n_rows):
                out[k * stride + i] = products[k * n_rows + i] + intercepts[k]


def product(
    const floating[:, :] X, const double[:, ::1] weights, double[:, ::1] out, real[:, ::1] work,
    int64_t n_chunks, int n_threads,
):
    """out = (X W + intercepts)'"""
    cdef int64_t chunk, task, first, last, n = X.shape[0], height = tile_rows(X, real is float)
    cdef int64_t n_parts = n_chunks * n_threads
    cdef const real[:, ::1] rounded = np.asarray(weights, "f4" if real is float else "f8")
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(n_threads, nogil=True, num_threads=n_threads):
            first = task_start(n, chunk + task, n_parts)
            last = task_start(n, chunk + task + 1, n_parts)
            while first < last:
                multiply(
                    X, first, min(height, last - first), &rounded[0, 0], &weights[X.shape[1], 0],
                    weights.shape[1], &out[0, first], &work[task, 0],
                )
                first = first + height


cdef vectorised multiply_transposed(
    const floating[:, :] X, int64_t first, int64_t n_rows, const double* origin,
    const double* factors, int n_outputs, double* sums, real* work,
) noexcept nogil:
    """Add to `sums`, which is (n_outputs, n_columns + 1)."""
    cdef double one = 1
    cdef int height = X.shape[0], stride = X.shape[1] + 1
    cdef int64_t k, i, j, d = X.shape[1]
    cdef real* rounded = work + n_rows * d
    cdef real* products = rounded + n_rows * n_outputs
    for k in range(n_outputs):
        if k + 1 < n_outputs:
            prefetch_bytes(factors + (k + 1) * height, 8 * n_rows)
        sums[k * stride + d] += sum_doubles(factors + k * height, n_rows)
        for i in range(n_rows if real is float else 0):
            rounded[i * n_outputs + k] = <real> factors[k * height + i]
    if n_outputs == 1:
        multiply_vector(X, first, n_rows, True, factors, origin, sums)
        return
    cdef Tile tile = load(X, first, n_rows, origin, work)
    if real is double:
        dgemm(
            "N" if tile.by_rows else "T", "N", &tile.n_columns, &n_outputs, &tile.n_rows, &one,
            <real*> tile.values, &tile.stride, <double*> factors, &height, &one, sums, &stride,
        )
    elif tile.by_rows:
        add_lines_by_columns(lines_of(tile), rounded, n_outputs, products)
        for k in range(n_outputs):
            for j in range(d):
                sums[k * stride + j] += products[k * d + j]
    else:
        dot_lines_with_columns(lines_of(tile), rounded, n_outputs, products)
        for k in range(n_outputs):
            for j in range(d):
                sums[k * stride + j] += products[j * n_outputs + k]


def add_transposed_product(
    const floating[:, :] X, const double[:, ::1] factors, const double[::1] origin,
    double[:, :, ::1] out, real[:, ::1] work, int64_t n_chunks, int n_threads,
):
    """Add (factors X)' to out[0], and to any out[1] the same of X's squares about `origin`."""
    cdef int64_t chunk, task, first, last, j, k, power
    cdef int64_t n = X.shape[0], height = tile_rows(X, real is float)
    cdef int n_outputs = out.shape[2]
    cdef int n_groups = max(1, min(n_threads, n // n_outputs))  # their sums are smaller than X
    cdef int64_t n_parts = n_chunks * n_groups
    cdef const double* centre = NULL if origin is None else <double*> &origin[0]
    cdef double[:, :, :, ::1] sums = np.zeros((n_groups, out.shape[0], n_outputs, out.shape[1]))
    for chunk in range(0, n_parts, n_groups):
        PyErr_CheckSignals()
        for task in prange(n_groups, nogil=True, num_threads=n_threads):
            first = task_start(n, chunk + task, n_parts)
            last = task_start(n, chunk + task + 1, n_parts)
            while first < last:
                for power in range(out.shape[0]):  # The second finds the tile in the cache.
                    multiply_transposed(
                        X, first, min(height, last - first), centre if power else NULL,
                        &factors[0, first], n_outputs, &sums[task, power, 0, 0], &work[task, 0],
                    )
                first = first + height
    for j in prange(out.shape[1], nogil=True, num_threads=n_threads, schedule="static"):
        for power in range(out.shape[0]):
            for k in range(n_outputs):
                for task in range(n_groups):
                    out[power, j, k] += sums[task, power, k, j]


cdef inline int64_t padded(int64_t size) noexcept nogil:
    """Return a row's length in a tile. An odd multiple of 16 keeps the rows apart in the cache."""
    return 16 * ((size + 15) // 16 | 1)


cdef inline void copy_columns(
    const floating[:, :] X, const int64_t* rows, const double* roots, int n_rows,
    const int64_t* columns, const double* origin, int count, real* tile, int stride,
) noexcept nogil:
    """Copy up to four columns of a Fortran-ordered X into the rows of a tile."""
    cdef const floating* lines[4]
    cdef double centres[4]
    cdef double values[4]
    cdef int64_t a, b
    for b in range(count):
        lines[b], centres[b] = &X[0, columns[b]], origin[b]
        prefetch_bytes(lines[b] + rows[0] + n_rows, n_rows * sizeof(floating))
    for a in range(n_rows):
        for b in range(count):
            values[b] = roots[a] * (lines[b][rows[a]] - centres[b])
        for b in range(count):
            tile[a * stride + b] = values[b]


cdef vectorised add_pairs(
    const floating[:, :] X, const double* weights, double least, int64_t offset,
    const int64_t* columns, const double* origin, int size, int64_t first, int64_t last,
    double* out, real* tile,
) noexcept nogil:
    """In float32 the sums follow the tile, until they are added to `out`."""
    cdef int64_t rows[GRAM_ROWS]
    cdef double roots[GRAM_ROWS]
    cdef int n, stride = padded(size)
    cdef real* sums
    cdef int64_t a, b, row_bytes = min(X.shape[1] * sizeof(floating), <size_t> PREFETCHED_BYTES)
    cdef const floating* line
    if real is double:
        sums = out
    else:
        sums = tile + GRAM_ROWS * stride
        memset(sums, 0, sizeof(real) * size * size)
    while first < last:
        n = 0
        while n < GRAM_ROWS and first < last:
            rows[n], roots[n] = first, sampled_weight(weights[first], least, offset + first)
            n, first = n + (roots[n] > 0), first + 1
        for a in range(n):
            roots[a] = sqrt(roots[a])
        if by_rows(X):
            for a in range(n):
                if a + ROWS_AHEAD < n:
                    prefetch_bytes(&X[rows[a + ROWS_AHEAD], 0], row_bytes)
                line = &X[rows[a], 0]
                if size > X.shape[1]:  # All the columns need no gather.
                    for b in range(size - 1):
                        tile[a * stride + b] = roots[a] * (line[b] - origin[b])
                else:
                    for b in range(size - 1):
                        tile[a * stride + b] = roots[a] * (line[columns[b]] - origin[b])
        else:
            for b from 0 <= b < size - 4 by 4:  # To write single values would take twice as long.
                copy_columns(X, rows, roots, n, columns + b, origin + b, 4, tile + b, stride)
            for b in range((size - 1) // 4 * 4, size - 1):
                copy_columns(X, rows, roots, n, columns + b, origin + b, 1, tile + b, stride)
        for a in range(n):
            tile[a * stride + size - 1] = roots[a]
        add_column_products(tile, n, size, stride, sums)
    if real is float:
        for a in range(size):
            for b in range(a + 1):
                out[a * size + b] += sums[a * size + b]


def gram_room(int64_t size, dtype, int n_threads):
    """Return `gram`'s work space. Each thread's part starts a cache line."""
    cdef int64_t n_rows = GRAM_ROWS + (size if dtype == np.float32 else 0)
    room = np.empty(n_threads * n_rows * padded(size) + 16, dtype)
    cdef const char[::1] memory = room.view(np.int8)
    cdef int64_t start = -(<size_t> &memory[0]) % 64 // room.itemsize
    return room[start : len(room) - 16 + start].reshape(n_threads, -1)


def gram(
    const floating[:, :] X, const double[:, ::1] weights, const double[::1] least,
    int64_t offset, const int64_t[::1] columns, const double[::1] origin,
    double[:, :, :, ::1] out, real[:, ::1] work, int64_t n_chunks, int n_threads,
):
    """Add to the lower triangles of out[group, output] the weighted products of pairs of columns.

    The block is `columns`, in increasing order and measured from origin[place], and then the column
    of ones. Rows lighter than least[output] are sampled, by their number plus `offset`.
    """
    cdef int64_t chunk, task, group, output, n = X.shape[0], n_groups = out.shape[0]
    cdef int64_t n_parts = n_chunks * n_groups, n_tasks = n_groups * out.shape[1]
    for chunk in range(0, n_parts if n else 0, n_groups):
        PyErr_CheckSignals()
        for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
            group, output = task % n_groups, task // n_groups
            add_pairs(
                X, &weights[output, 0], least[output], offset, &columns[0], &origin[0],
                out.shape[2], task_start(n, chunk + group, n_parts),
                task_start(n, chunk + group + 1, n_parts), &out[group, output, 0, 0],
                &work[threadid(), 0],
            )
