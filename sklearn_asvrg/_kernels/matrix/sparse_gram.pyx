"""Weighted products among some columns of a CSR matrix: a block of the Hessian."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ..simd cimport vectorised
from .sparse_rows cimport Row, SparseRows, Surveyed, merged_row, prefetch_values, row_at
from ..simd.tasks cimport sampled_weight, task_of, task_start

cdef enum:
    LISTED_ROWS = 16  # A sample's rows lie far apart, so memory is asked for so many at once.
    FETCHED_VALUES = 64  # The processor finds the rest of a longer row by itself.


cdef inline void add_row(
    Row row, double weight, const int32_t* from_end, const double* origin, int64_t size,
    int64_t stripe, int64_t n_stripes, double* out,
) noexcept nogil:
    """`row` is a `merged_row`, and is overwritten."""
    cdef int64_t a, b, position, n = 0
    cdef double value, root = sqrt(weight)
    cdef double* values = <double*> row.values
    cdef int64_t* columns = <int64_t*> row.columns
    cdef double* line
    for a in range(row.length):  # Keep the block's columns, without a branch to mispredict.
        position = size - 1 - from_end[columns[a]]
        columns[n], values[n] = position, root * (values[a] - origin[position])
        n += position < size - 1
    if stripe == 0:
        out[size * size - 1] += weight
        for a in range(n):
            out[(size - 1) * size + columns[a]] += values[a] * root
    for a in range(n):
        if task_of(columns[a], n_stripes) != stripe:
            continue
        value, line = values[a], out + columns[a] * size
        for b in range(a + 1):
            line[columns[b]] += value * values[b]


cdef vectorised add_pairs(
    const Surveyed* X, const double* weights, double least, int64_t offset,
    const int32_t* from_end, const double* origin, int64_t size, int64_t first, int64_t last,
    int64_t stripe, int64_t n_stripes, double* out, int64_t* scratch,
) noexcept nogil:
    """Add to the lines of `out` that are in one stripe. The first has the line of the ones."""
    cdef int64_t a, b, k, n_listed, n_fetched
    cdef int64_t[LISTED_ROWS] rows
    cdef double[LISTED_ROWS] row_weights
    cdef Row row
    while first < last:
        n_listed = 0
        while first < last and n_listed < LISTED_ROWS:
            rows[n_listed] = first
            row_weights[n_listed] = sampled_weight(weights[first], least, offset + first)
            n_listed += row_weights[n_listed] != 0
            first += 1
        for k in range(n_listed):
            row = row_at(X, rows[k])
            n_fetched = min(row.length, <int64_t> FETCHED_VALUES)
            prefetch_values(row, n_fetched, n_fetched)
        for k in range(n_listed):
            row = merged_row(X, rows[k], scratch)
            add_row(row, row_weights[k], from_end, origin, size, stripe, n_stripes, out)
    for a in range(size):  # Unordered rows put some pairs above the diagonal.
        for b in range(a if not X.ordered else 0):
            out[a * size + b] += out[b * size + a]
            out[b * size + a] = 0


def gram(
    SparseRows X, const double[:, ::1] weights, const double[::1] least, int64_t offset,
    const int32_t[::1] from_end, const double[::1] origin, double[:, :, :, ::1] out,
    int64_t n_stripes, int64_t n_chunks, int n_threads,
):
    """Add to the lower triangles of out[group, output] the weighted products of pairs of columns.

    The block has its columns in increasing order, and then the ones. `from_end` tells how far each
    of X's columns lies before those, or is 0 for one that is left out. Stored values are measured
    from origin[place]. Rows lighter than least[output] are sampled, by their number plus `offset`.
    If the rows are ordered, `n_stripes` tasks may share a matrix. Each has some of its lines.
    """
    cdef int64_t chunk, task, group, output, n = X.matrix.n_rows, n_groups = out.shape[0]
    cdef int64_t n_parts = n_chunks * n_groups
    cdef int64_t n_matrices = n_groups * out.shape[1]
    cdef int64_t[:, ::1] scratch = X.scratch(n_matrices * n_stripes)
    for chunk in range(0, n_parts, n_groups):
        PyErr_CheckSignals()
        for task in prange(scratch.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
            group, output = task % n_groups, task % n_matrices // n_groups
            add_pairs(
                &X.surveyed, &weights[output, 0], least[output], offset, &from_end[0],
                &origin[0], out.shape[2], task_start(n, chunk + group, n_parts),
                task_start(n, chunk + group + 1, n_parts), task // n_matrices, n_stripes,
                &out[group, output, 0, 0], &scratch[task, 0],
            )
