from libc.stdint cimport int32_t, int64_t

from .sparse_rows cimport Row


cdef struct Stored:
    const int64_t* starts
    int32_t* rows
    void* values  # NULL if all are 1
    bint single


cdef class ColumnMajor:
    cdef Stored stored
    cdef const int64_t[::1] lengths
    cdef object arrays
    cdef readonly object order
    cdef readonly int64_t n_rows
    cdef readonly int n_threads

    cdef Row column(self, int64_t j) noexcept


cdef inline double value_in(Row row, int64_t k) noexcept nogil:
    if not row.values:
        return row.factor
    return (<const float*> row.values)[k] if row.single else (<const double*> row.values)[k]
