from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..simd cimport prefetch
from ..simd.machine cimport prefetch_bytes
from .rows cimport CSR64, Matrix, Rows, row_start


cdef extern from "sparse_row.h" nogil:
    enum:
        LANES
        OVERREAD

    ctypedef struct Row:
        const void* values
        const void* columns
        int64_t length
        double factor
        int single
        int wide

    double row_dot(Row row, const double* v)
    void row_add(Row row, double scale, double* v)
    void row_add_squares(Row row, double scale, const double* origin, double* v)
    double row_scaled_norm(Row row, const uint16_t* numbers, const double* scales)
    int64_t row_count(Row row, uint8_t* counts, int64_t* wrapped)
    int64_t row_count_below(Row row, int64_t bound)
    Row row_between(Row row, int64_t low, int64_t high)
    void row_prefetch(Row row, const double* v)
    Row row_within(Row row, int64_t low, int64_t high, char** scratch)
    void row_dot_lanes(Row row, const double* v, const int32_t* slots, int64_t width, double* out)
    void row_add_lanes(
        Row row, const double* scales, double* v, const int32_t* slots, int64_t width
    )
    void row_copy(Row row, double* values, int64_t* columns)
    void row_copy_quads(
        Row row, uint32_t number, uint32_t spare, uint32_t* columns, double* values,
        uint32_t* numbers,
    )
    bint row_is_ordered(Row row)
    double row_common_value(Row row)


cdef struct Surveyed:
    Matrix matrix
    const double* common  # each row's one value, or 0
    int64_t longest
    bint ordered  # columns increase along every row, so none repeats


cdef class SparseRows(Rows):
    cdef Surveyed surveyed
    cdef readonly bint plain  # whether every row has a common value
    cdef readonly object common


cdef inline Row row_from(
    const Matrix* X, int64_t start, int64_t length, double common
) noexcept nogil:
    cdef Row row
    row.single, row.wide, row.length = X.single, X.layout == CSR64, length
    row.columns = <const char*> X.columns + start * (8 if row.wide else 4)
    if common:
        row.values, row.factor = NULL, common
    else:
        row.values, row.factor = <const char*> X.values + start * (4 if X.single else 8), 1
    return row


cdef inline Row row_at(const Surveyed* X, int64_t i) noexcept nogil:
    cdef int64_t start = row_start(&X.matrix, i)
    return row_from(&X.matrix, start, row_start(&X.matrix, i + 1) - start, X.common[i])


cdef inline void prefetch_array(const void* start, int64_t size) noexcept nogil:
    """Up to 128 bytes cost no branch."""
    cdef const char* first = <const char*> start
    prefetch(first)
    prefetch(first + min(size - 1, <int64_t> 64))
    prefetch_bytes(first + 128, size - 128)
    prefetch(first + size - 1)


cdef inline void prefetch_values(Row row, int64_t n_columns, int64_t n_values) noexcept nogil:
    prefetch_array(row.columns, n_columns * (8 if row.wide else 4))
    if row.values:
        prefetch_array(row.values, n_values * (4 if row.single else 8))


cdef inline Row row_in_turn(const Surveyed* X, int64_t i) noexcept nogil:
    """A row of a pass. Busy with random reads, the processor would fetch the next ones late."""
    cdef Row row = row_at(X, i)
    cdef int64_t size = 8 if row.wide else 4
    prefetch_bytes(<const char*> row.columns + 512 * size, min(row.length, <int64_t> 512) * size)
    return row


cdef inline Row merged_row(const Surveyed* X, int64_t i, int64_t* scratch) noexcept nogil:
    """A writable copy of a row, with repeated columns summed, in one row of `X.scratch()`."""
    cdef Row row = row_at(X, i)
    cdef int64_t* columns = scratch
    cdef double* values = <double*> (scratch + X.longest)
    cdef int64_t* seen_at = scratch + 2 * X.longest  # may be stale, so it is verified
    cdef int64_t k, j, length = row.length
    row_copy(row, values, columns)
    if not X.ordered:
        length = 0
        for k in range(row.length):
            j = columns[k]
            if seen_at[j] < length and columns[seen_at[j]] == j:
                values[seen_at[j]] += values[k]
            else:
                seen_at[j], columns[length], values[length] = length, j, values[k]
                length += 1
    row.values, row.columns, row.length = values, columns, length
    row.factor, row.single, row.wide = 1, False, True
    return row


cdef inline Row distinct_row(const Surveyed* X, int64_t i, int64_t* scratch) noexcept nogil:
    """A row of a pass in which no column repeats. It is copied only if one might."""
    return row_in_turn(X, i) if X.ordered else merged_row(X, i, scratch)
