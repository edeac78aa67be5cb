from cython cimport floating
from libc.stdint cimport int64_t

from ..simd.machine cimport Lookahead

# Which operand of a product is stored transposed.
cdef enum Transposed:
    NEITHER
    LEFT
    RIGHT

cdef void multiply(
    Transposed transposed, int64_t m, int64_t n, int64_t k, double alpha,
    const floating* a, int64_t a_row, const floating* b, int64_t b_row,
    bint add, floating* c, int64_t c_row, Lookahead* ahead,
) noexcept nogil

cdef void add_column_products(
    const floating* a, int n_rows, int n_columns, int a_row, floating* c
) noexcept nogil
