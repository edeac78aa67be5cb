"""A CSR matrix, with what one look at its rows tells."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange

from ..simd cimport vectorised
from ..simd.tasks cimport task_start


cdef vectorised survey(
    const Matrix* X, int64_t first, int64_t last, const double* known, double* common,
    int64_t* found,
) noexcept nogil:
    cdef int64_t i, start, longest = 0, disordered = 0, valued = 0
    cdef Row row
    for i in range(first, last):
        start = row_start(X, i)
        row = row_from(X, start, row_start(X, i + 1) - start, known[i] if known else 0)
        common[i] = row_common_value(row)
        longest = max(longest, row.length)
        valued |= common[i] == 0
        disordered |= not row_is_ordered(row)
    found[0], found[1] = max(found[0], longest), found[1] | disordered
    found[2] |= valued


cdef class SparseRows(Rows):
    """Rows that know which of them hold one value only, and whether a column may repeat."""

    def __init__(self, X, common_values, int64_t n_chunks, int n_threads):
        """Any `common_values` are those of the matrix from which X's columns were selected."""
        super().__init__(X)
        cdef int64_t chunk, task, n = self.matrix.n_rows
        cdef int64_t n_parts = n_chunks * n_threads
        cdef const double[::1] given = common_values
        cdef const double* known = NULL if given is None else <double*> &given[0]
        self.common = np.empty(n + 1)
        self.common[n] = 1  # of an empty row beyond the last
        cdef double[::1] common = self.common
        cdef int64_t[:, ::1] found = np.zeros((n_threads, 3), np.int64)
        for chunk in range(0, n_parts, n_threads):
            PyErr_CheckSignals()
            for task in prange(n_threads, nogil=True, num_threads=n_threads):
                survey(
                    &self.matrix, task_start(n, chunk + task, n_parts),
                    task_start(n, chunk + task + 1, n_parts), known, &common[0], &found[task, 0],
                )
        longest, disordered, valued = np.max(found, axis=0)
        self.plain = not valued
        self.surveyed = Surveyed(self.matrix, &common[0], longest, not disordered)

    @property
    def ordered(self):
        return self.surveyed.ordered

    def scratch(self, n_tasks):
        """Return the room that each of `n_tasks` needs to merge a row's repeated columns."""
        seen = 0 if self.surveyed.ordered else self.matrix.n_columns
        return np.zeros((n_tasks, 2 * self.surveyed.longest + seen + LANES), np.int64)
