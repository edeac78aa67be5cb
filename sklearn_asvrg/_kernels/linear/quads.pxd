# Short rows, copied end to end and padded to whole quads of entries.
#
# A loop over one short row ends in a mispredicted branch, which costs more than its values do.
# One loop over all the quads has no such branch.

from libc.stdint cimport int64_t, uint32_t

from ..simd cimport prefetch_far


cdef struct Quads:
    uint32_t* columns
    double* values  # or NULL for ones
    uint32_t* rows  # of each quad
    int64_t n


cdef inline void quads_dot(Quads quads, const double* v, double* out) noexcept nogil:
    """Write the product with v, which is 0 in the spare columns, of each row that has a quad."""
    cdef double[2] kept = [0, 1]  # Compilers would make a branch of anything but a table.
    cdef double total = 0, own
    cdef const uint32_t* j
    cdef const double* x
    cdef uint32_t row = 0
    cdef int64_t q
    for q in range(quads.n):
        j = quads.columns + 4 * q
        if quads.values:
            x = quads.values + 4 * q
            own = (x[0] * v[j[0]] + x[1] * v[j[1]]) + (x[2] * v[j[2]] + x[3] * v[j[3]])
        else:
            own = (v[j[0]] + v[j[1]]) + (v[j[2]] + v[j[3]])
        total, row = total * kept[quads.rows[q] == row] + own, quads.rows[q]
        out[row] = total


cdef inline void quads_add(
    Quads quads, int64_t first, int64_t last, const double* scales, double* v
) noexcept nogil:
    """Add some of the quads to v, each times its row's scale."""
    cdef double scale
    cdef int64_t q, k
    for q in range(first, min(last, quads.n)):
        scale = scales[quads.rows[q]]
        for k in range(4):
            v[quads.columns[4 * q + k]] += scale * (quads.values[4 * q + k] if quads.values else 1)


cdef inline void quads_prefetch(
    Quads quads, int64_t first, int64_t last, const double* v
) noexcept nogil:
    cdef int64_t q, k
    for q in range(first, min(last, quads.n)):
        for k in range(4):
            prefetch_far(v + quads.columns[4 * q + k])
