# Products with the lines of a dense matrix, which are its rows or its columns as it is stored.

from libc.stdint cimport int64_t

from ..linalg.products cimport LEFT, NEITHER, multiply
from ..simd cimport prefetch_far


cdef extern from "lines.h" nogil:
    ctypedef struct Lines:
        const void* values
        int64_t count, length, stride
        int single

    void dot_lines(Lines lines, const double* vector, const double* origin, double* out)
    void add_lines(Lines lines, const double* vector, const double* origin, double* out)


# For several vectors in float32 the lines are read where they lie. BLAS would repack them, which
# for ten vectors takes as long as the arithmetic.
cdef enum:
    SHORT_LINE = 256  # The processor cannot follow several such lines side by side.
    DOTTED_LINES = 8
    ADDED_LINES = 128
    STRIP = 64  # values of each line that are added at a time


cdef inline void fetch(const float* values, int64_t n) noexcept nogil:
    cdef int64_t i
    for i from 0 <= i < n by 16:
        prefetch_far(values + i)


cdef inline void dot_lines_with_columns(
    Lines lines, const float* B, int64_t width, float* out
) noexcept nogil:
    """out = lines B"""
    cdef const float* A = <const float*> lines.values
    cdef bint short_ = lines.length == lines.stride and lines.length < SHORT_LINE
    cdef int64_t first, step = DOTTED_LINES if short_ and width <= 32 else lines.count
    for first from 0 <= first < lines.count by step:
        if step < lines.count:
            fetch(A + (first + 2 * step) * lines.stride, step * lines.stride)
        multiply(
            NEITHER, min(step, lines.count - first), width, lines.length, 1,
            A + first * lines.stride, lines.stride, B, width, False, out + first * width, width,
            NULL,
        )


cdef inline void add_lines_by_columns(
    Lines lines, const float* B, int64_t width, float* out
) noexcept nogil:
    """out = B' lines"""
    cdef const float* A = <const float*> lines.values
    cdef int64_t first, at, n, strip
    for first from 0 <= first < lines.count by ADDED_LINES:
        n = min(<int64_t> ADDED_LINES, lines.count - first)
        for at from 0 <= at < lines.length by STRIP:
            strip = min(<int64_t> STRIP, lines.length - at)
            if lines.length == lines.stride:  # The next lines are fetched in their order.
                fetch(A + (first + n) * lines.stride + at * n, strip * n)
            multiply(
                LEFT, width, strip, n, 1, B + first * width, width, A + first * lines.stride + at,
                lines.stride, first > 0, out + at, lines.length, NULL,
            )
