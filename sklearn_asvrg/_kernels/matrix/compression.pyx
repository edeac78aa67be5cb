"""A CSR copy of a C- or Fortran-ordered matrix."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from ..simd cimport vectorised
from ..simd.tasks cimport task_start

cdef enum:
    RUN = 1024  # values of a row or a column that are read at a time


cdef vectorised count_rows(
    const floating[:, :] X, int64_t first, int64_t last, int64_t* counts
) noexcept nogil:
    cdef const floating* line
    cdef int64_t start, i, j, n
    if X.strides[1] == sizeof(floating):
        for i in range(first, last):
            line, n = &X[i, 0], 0
            for j in range(X.shape[1]):
                n += line[j] != 0
            counts[i] = n
        return
    for start from first <= start < last by RUN:
        for j in range(X.shape[1]):
            line = &X[0, j]
            for i in range(start, min(start + RUN, last)):
                counts[i] += line[i] != 0


def count_nonzeros(const floating[:, :] X, int64_t n_chunks, int n_threads):
    """Return a 0, and then each row's count."""
    cdef int64_t chunk, task, n = X.shape[0], n_parts = n_chunks * n_threads
    cdef int64_t[::1] counts = np.full(n + 1, 0, np.int64)
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            count_rows(
                X, task_start(n, task, n_parts), task_start(n, task + 1, n_parts), &counts[1]
            )
    return counts.base


cdef inline int64_t find_nonzeros(const floating* line, int64_t n, int32_t* found) noexcept nogil:
    """List their offsets, without a branch to mispredict."""
    cdef int64_t k, count = 0
    for k in range(n):
        found[count] = k
        count += line[k] != 0
    return count


cdef vectorised copy_rows(
    const floating[:, :] X, int64_t first, int64_t last, const int32_t* starts,
    int32_t* columns, floating* values,
) noexcept nogil:
    cdef int32_t found[RUN]
    cdef int64_t ends[RUN]
    cdef const floating* line
    cdef int64_t start, i, j, k, at, n, d = X.shape[1]
    if X.strides[1] == sizeof(floating):
        at = starts[first]
        for i in range(first, last):
            for start from 0 <= start < d by RUN:
                line = &X[i, start]
                n = find_nonzeros(line, min(<int64_t> RUN, d - start), found)
                for k in range(n):
                    columns[at + k], values[at + k] = start + found[k], line[found[k]]
                at += n
        return
    for start from first <= start < last by RUN:
        n = min(<int64_t> RUN, last - start)
        for i in range(n):
            ends[i] = starts[start + i]
        for j in range(d):
            line = &X[start, j]
            for k in range(find_nonzeros(line, n, found)):
                i = found[k]
                columns[ends[i]], values[ends[i]] = j, line[i]
                ends[i] += 1


def copy_nonzeros(
    const floating[:, :] X, const int32_t[::1] starts, int32_t[::1] columns,
    floating[::1] values, int64_t n_chunks, int n_threads,
):
    """Fill the columns and values of the rows that begin at `starts`."""
    cdef int64_t chunk, task, n = X.shape[0], n_parts = n_chunks * n_threads
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(chunk, chunk + n_threads, nogil=True, num_threads=n_threads):
            copy_rows(
                X, task_start(n, task, n_parts), task_start(n, task + 1, n_parts), &starts[0],
                &columns[0], &values[0],
            )
