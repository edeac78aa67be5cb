"""Copies of some of a matrix's columns, or of a CSR matrix's indices, numbered anew."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from ..simd cimport vectorised
from ..simd.tasks cimport task_start
from .column_sets cimport Word, number_of, words_of
from .rows cimport CSR64, index_type, row_start, value_at
from .sparse_rows cimport SparseRows, Surveyed


cdef struct Copy:
    const uint8_t* chosen
    const int32_t* places
    int64_t* starts
    int32_t* columns  # NULL while the rows' lengths are counted
    void* values
    bint single


cdef inline void copy_row(
    const Surveyed* X, const index_type* columns, Copy copy, int64_t i
) noexcept nogil:
    cdef int64_t k, at = 0, first = row_start(&X.matrix, i)
    if not copy.columns:
        for k in range(first, row_start(&X.matrix, i + 1)):
            at += copy.chosen[columns[k]]
        copy.starts[i + 1] = at
        return
    at, k = copy.starts[i], 0
    while at < copy.starts[i + 1]:  # First their offsets, without a branch to mispredict.
        copy.columns[at] = k
        at, k = at + copy.chosen[columns[first + k]], k + 1
    for at in range(copy.starts[i], copy.starts[i + 1]):
        k = first + copy.columns[at]
        copy.columns[at] = copy.places[columns[k]]
        if X.common[i]:
            continue
        if copy.single:
            (<float*> copy.values)[at] = value_at(&X.matrix, k)
        else:
            (<double*> copy.values)[at] = value_at(&X.matrix, k)


cdef vectorised copy_rows(const Surveyed* X, Copy copy, int64_t first, int64_t last) noexcept nogil:
    cdef int64_t i
    for i in range(first, last):
        if X.matrix.layout == CSR64:
            copy_row(X, <const int64_t*> X.matrix.columns, copy, i)
        else:
            copy_row(X, <const int32_t*> X.matrix.columns, copy, i)


cdef pass_over(SparseRows X, Copy copy, int64_t n_chunks, int n_threads):
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            copy_rows(
                &X.surveyed, copy, task_start(n, task, n_parts), task_start(n, task + 1, n_parts)
            )


def bytes_per_value(SparseRows X):
    """Return what a copy needs: 0 if `X.common` has all values, 4 if float32 holds the others."""
    cdef int64_t i, k, size = 0
    for i in range(X.matrix.n_rows):
        if X.surveyed.common[i]:
            continue
        if X.matrix.single:
            return 4
        for k in range(row_start(&X.matrix, i), row_start(&X.matrix, i + 1)):
            if <float> value_at(&X.matrix, k) != value_at(&X.matrix, k):
                return 8
        size = 4
    return size


def select(SparseRows X, columns, int value_bytes, int64_t n_chunks, int n_threads):
    """Return the values, indices and row starts of X[:, columns].

    A row's values are left unset where `X.common` has them, and if it has all, there are none.
    """
    marks, numbers = np.zeros(X.shape[1], np.uint8), np.empty(X.shape[1], np.int32)
    marks[columns], numbers[columns] = 1, np.arange(len(columns))
    cdef const uint8_t[::1] chosen = marks
    cdef const int32_t[::1] places = numbers
    cdef int64_t[::1] starts = np.zeros(X.matrix.n_rows + 1, np.int64)
    cdef Copy copy = Copy(&chosen[0], &places[0], &starts[0], NULL, NULL, value_bytes < 8)
    pass_over(X, copy, n_chunks, n_threads)
    size = np.cumsum(starts, out=starts.base)[X.matrix.n_rows]
    values = np.empty(size + 1 if value_bytes else 1, np.float32 if copy.single else float)
    cdef int32_t[::1] indices = np.empty(size + 1, np.int32)
    copy.columns, copy.values = &indices[0], <void*> <size_t> values.ctypes.data
    pass_over(X, copy, n_chunks, n_threads)
    return values, indices.base, starts.base


def select_dense(
    const floating[:, ::1] X, const int64_t[::1] columns, int64_t n_chunks, int n_threads
):
    """Return X[:, columns]. Most of its time goes on fresh memory, which the threads divide."""
    cdef int64_t chunk, i, j, n = X.shape[0]
    cdef floating[:, ::1] out = np.empty((n, len(columns)), "f4" if floating is float else "f8")
    for chunk in range(n_chunks):
        PyErr_CheckSignals()
        for i in prange(
            task_start(n, chunk, n_chunks), task_start(n, chunk + 1, n_chunks), nogil=True,
            num_threads=n_threads, schedule="static",
        ):
            for j in range(columns.shape[0]):
                out[i, j] = X[i, columns[j]]
    return out.base


cdef vectorised renumber_range(
    const index_type* columns, const Word* words, int64_t first, int64_t last, index_type* out
) noexcept nogil:
    cdef int64_t k
    for k in range(first, last):
        out[k] = number_of(words, columns[k])


def renumber(
    const index_type[::1] indices, const int64_t[::1] columns, int64_t n_features, int n_threads
):
    """Return each index's position among some ordered `columns`, in the indices' type."""
    cdef int64_t task, n = indices.shape[0]
    cdef index_type[::1] out = np.empty_like(indices)
    cdef uint32_t[:, ::1] words = words_of(columns, n_features)
    for task in prange(n_threads if n else 0, nogil=True, num_threads=n_threads):
        renumber_range(
            &indices[0], <const Word*> &words[0, 0], task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &out[0],
        )
    return out.base
