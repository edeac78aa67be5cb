from libc.stdint cimport int32_t, int64_t

ctypedef fused index_type:
    int32_t
    int64_t

cdef enum Layout:
    DENSE
    CSR32
    CSR64

cdef struct Matrix:
    Layout layout
    bint single  # the values are float32
    int64_t n_rows
    int64_t n_columns
    const void* values
    const void* columns  # CSR's indices
    const void* starts  # CSR's indptr


cdef class Rows:
    cdef Matrix matrix
    cdef readonly object arrays


cdef inline int64_t row_start(const Matrix* X, int64_t row) noexcept nogil:
    """The offset of a row's first value. The row ends where the next one starts."""
    if X.layout == DENSE:
        return row * X.n_columns
    if X.layout == CSR32:
        return (<const int32_t*> X.starts)[row]
    return (<const int64_t*> X.starts)[row]


cdef inline int64_t column_at(const Matrix* X, int64_t offset) noexcept nogil:
    """The column of a stored value of a CSR matrix."""
    if X.layout == CSR32:
        return (<const int32_t*> X.columns)[offset]
    return (<const int64_t*> X.columns)[offset]


cdef inline double value_at(const Matrix* X, int64_t offset) noexcept nogil:
    if X.single:
        return (<const float*> X.values)[offset]
    return (<const double*> X.values)[offset]
