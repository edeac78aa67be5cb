"""A copy of a CSR matrix in which each column is scaled, or moved to a dense block at the end.

`slots` has each used column's place in the copy. Those from `n_scaled` on are the block's.
Its values are float32: they are measured in standard errors, so their last digits tell nothing.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t

from ..simd.tasks cimport task_start
from .rows cimport CSR32, Matrix, Rows, column_at, index_type, row_start, value_at
from .sparse_rows cimport row_dot, row_from


cdef enum:  # A column's marks.
    USED = 1
    IN_BLOCK = 2

cdef enum:
    STRETCH = 256  # of a row's values


cdef struct Survey:
    const int64_t* columns  # the block's, in order
    int64_t width  # of the block, which is one more
    const double* weights
    int64_t n_outputs
    double* block
    double* margins
    int64_t* lengths


cdef inline int64_t place_of(const int64_t* columns, int64_t n, int64_t column) noexcept nogil:
    cdef int64_t half, start = 0
    while n > 1:
        half = n // 2
        start, n = start + half * (columns[start + half - 1] < column), n - half
    return start


cdef void survey_rows(
    Matrix X, const index_type* columns, Survey s, int64_t first, int64_t last, uint8_t* marks
) noexcept nogil:
    cdef int64_t i, k, output, start, stop, n_found, end, place
    cdef int64_t[STRETCH] found
    cdef uint8_t mark
    cdef double margin
    for i in range(first, last):
        start, stop = row_start(&X, i), row_start(&X, i + 1)
        if s.n_outputs == 1:
            s.margins[i] = row_dot(row_from(&X, start, stop - start, 0), s.weights)
        else:
            for output in range(s.n_outputs):
                margin = 0
                for k in range(start, stop):
                    margin += value_at(&X, k) * s.weights[columns[k] * s.n_outputs + output]
                s.margins[i * s.n_outputs + output] = margin
        s.lengths[i] = stop - start + s.width
        while start < stop:
            # The block's values are listed by counting, as a branch would often be mispredicted.
            end, n_found = min(start + STRETCH, stop), 0
            for k in range(start, end):
                mark = marks[columns[k]]
                marks[columns[k]], found[n_found] = mark | USED, k
                n_found += mark >= IN_BLOCK
            for k in range(n_found):
                place = place_of(s.columns, s.width - 1, columns[found[k]])
                s.block[i * s.width + place] += value_at(&X, found[k])
            s.lengths[i] -= n_found
            start = end


cdef void survey_part(
    Matrix X, Survey s, int64_t first, int64_t last, uint8_t* marks
) noexcept nogil:
    if X.layout == CSR32:
        survey_rows(X, <const int32_t*> X.columns, s, first, last, marks)
    else:
        survey_rows(X, <const int64_t*> X.columns, s, first, last, marks)


def survey(
    Rows X, columns, const double[:, ::1] weights, double[:, ::1] block, double[:, ::1] margins,
    int64_t n_chunks, int n_threads,
):
    """Add the values of `columns` to the first of `block`'s, and write X times `weights`.

    Return the other used columns, the slots, and the copy's row starts.
    """
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    flags = np.zeros((n_threads, X.shape[1]), np.uint8)
    flags[:, columns] = IN_BLOCK
    cdef uint8_t[:, ::1] marks = flags
    cdef const int64_t[::1] ordered = np.append(columns, 0)
    cdef int64_t[::1] lengths = np.zeros(n + 1, np.int64)
    cdef Survey s = Survey(
        &ordered[0], block.shape[1], &weights[0, 0], weights.shape[1], &block[0, 0],
        &margins[0, 0], &lengths[1],
    )
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            survey_part(
                X.matrix, s, task_start(n, task, n_parts), task_start(n, task + 1, n_parts),
                &marks[task - chunk, 0],
            )
    for task in range(1, n_threads):
        flags[0] |= flags[task]
    flags[0, columns] = 0
    used, slots = np.flatnonzero(flags[0].view(bool)), np.empty(X.shape[1], np.int32)
    slots[used], slots[columns] = np.arange(len(used)), len(used)
    return used, slots, np.cumsum(lengths)


cdef void fill_rows(
    Matrix X, int64_t first, int64_t last, const int32_t* slots, const double* scales,
    int64_t n_scaled, const double* block, int64_t width, const index_type* starts,
    index_type* columns, float* values,
) noexcept nogil:
    cdef int64_t i, k, at, slot
    for i in range(first, last):
        at = starts[i]
        for k in range(row_start(&X, i), row_start(&X, i + 1)):
            # The next value overwrites one of the block's, which saves a branch.
            slot = slots[column_at(&X, k)]
            columns[at], values[at] = slot, scales[slot] * value_at(&X, k)
            at += slot < n_scaled
        for k in range(width):
            columns[at + k], values[at + k] = n_scaled + k, block[i * width + k]


def fill(
    Rows X, const int32_t[::1] slots, const double[::1] scales, const double[:, ::1] block,
    const index_type[::1] starts, int64_t n_chunks, int n_threads,
):
    """Return the copy's values and indices. `scales` ends with one for the block, which is idle."""
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    cdef index_type[::1] columns = np.empty(starts[n], f"i{sizeof(index_type)}")
    cdef float[::1] values = np.empty(starts[n], np.float32)
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            fill_rows(
                X.matrix, task_start(n, task, n_parts), task_start(n, task + 1, n_parts),
                &slots[0], &scales[0], scales.shape[0] - 1, &block[0, 0], block.shape[1],
                &starts[0], &columns[0], &values[0],
            )
    return values.base, columns.base
