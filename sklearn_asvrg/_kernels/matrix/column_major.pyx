"""A copy of some of a CSR matrix's columns, stored column by column."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange

from ..simd cimport vectorised
from ..simd.tasks cimport task_start
from .sparse_rows cimport SparseRows, Surveyed, distinct_row, row_common_value


cdef vectorised place_rows(
    const Surveyed* X, int64_t first, int64_t last, int64_t offset, const int32_t* numbers,
    int64_t* ends, Stored out, int64_t* scratch,
) noexcept nogil:
    """Add each value to the end of its column. If `out` has no rows yet, only move the ends."""
    cdef int64_t i, k, j, at
    cdef Row row
    for i in range(first, last):
        row = distinct_row(X, i, scratch)
        for k in range(row.length):
            j = (<const int64_t*> row.columns)[k] if row.wide else (<const int32_t*> row.columns)[k]
            if (j := numbers[j]) < 0:
                continue
            at = ends[j]
            ends[j] = at + 1
            if out.rows:
                out.rows[at] = offset + i
            if out.values and out.single:
                (<float*> out.values)[at] = value_in(row, k)
            elif out.values:
                (<double*> out.values)[at] = value_in(row, k)


cdef place_blocks(blocks, const int32_t[::1] numbers, int64_t[:, :, ::1] ends, Stored out):
    cdef SparseRows X
    cdef int64_t[:, ::1] scratch
    cdef int64_t block, task, n, offset = 0, n_tasks = ends.shape[1]
    for block, X in enumerate(blocks):
        PyErr_CheckSignals()
        n, scratch = X.matrix.n_rows, X.scratch(n_tasks)
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            place_rows(
                &X.surveyed, task_start(n, task, n_tasks), task_start(n, task + 1, n_tasks), offset,
                &numbers[0], &ends[block, task, 0], out, &scratch[task, 0],
            )
        offset += n


cdef class ColumnMajor:
    """`numbers` has the place in the copy of each of the `blocks`' columns, or -1.

    `value_bytes` is 4 or 8, or 0 if all values are 1. The columns are stored in `order`, from the
    longest on, in which the processor foresees where each ends.
    """

    def __init__(self, blocks, numbers, int64_t n_columns, int value_bytes, int n_threads):
        self.n_rows, self.n_threads = sum([X.shape[0] for X in blocks]), n_threads
        # Each task counts its rows' values, and then writes them after those of earlier tasks.
        counts = np.zeros((len(blocks), n_threads, n_columns), np.int64)
        place_blocks(blocks, numbers, counts, Stored(NULL, NULL, NULL, False))
        self.lengths = lengths = counts.sum(axis=(0, 1))
        shortness = ~np.minimum(lengths, 2**16 - 1).astype(np.uint16)  # for a radix sort
        self.order = order = np.argsort(shortness, kind="stable")
        starts = np.empty_like(lengths)
        starts[order] = lengths[order].cumsum() - lengths[order]
        ends = starts + counts.reshape(-1, n_columns).cumsum(axis=0).reshape(counts.shape) - counts

        cdef const int64_t[::1] first = starts
        cdef int32_t[::1] rows = np.empty(lengths.sum() + 1, np.int32)
        values = np.empty(len(rows) if value_bytes else 0, "f4" if value_bytes == 4 else "f8")
        self.arrays = first, rows, values
        self.stored = Stored(&first[0], &rows[0], NULL, value_bytes == 4)
        if value_bytes:
            self.stored.values = <void*> <size_t> values.ctypes.data
        place_blocks(blocks, numbers, ends, self.stored)

    cdef Row column(self, int64_t j) noexcept:
        """A column is a row of X's transpose. If its values are all 1, it has none to read."""
        cdef Stored* X = &self.stored
        cdef Row column = Row(NULL, X.rows + X.starts[j], self.lengths[j], 1, X.single, False)
        if X.values:
            column.values = <const char*> X.values + X.starts[j] * (4 if X.single else 8)
            if column.length and value_in(column, 0) == 1 and row_common_value(column) == 1:
                column.values = NULL
        return column
