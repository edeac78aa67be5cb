from cython cimport floating
from libc.stdint cimport int32_t, int64_t

# A ramp's input is clip(u, low, high) * slope - shift, where u is a frequent column's own input.
# Each of a column's ramps starts where the one before ends, so m ramps have m + 1 knots.
cdef struct Ramps:
    int64_t n
    int64_t n_columns  # that have ramps
    const int32_t* columns  # their places among the frequent columns
    const int32_t* starts  # where each one's ramps start, and where the last one's end
    const float* lows
    const float* highs
    const float* slopes
    const float* shifts

cdef enum:
    CACHE_LINE = 64  # bytes


cdef void locate(const Ramps* ramps, int64_t n_rows, floating* places) noexcept nogil
cdef void fill_knots(
    const Ramps* ramps, int64_t width, const floating* weights, floating* knots
) noexcept nogil
cdef void add_interpolated(
    const Ramps* ramps, int64_t width, const floating* knots, int64_t n_rows,
    const floating* places, floating* sums, int64_t stride,
) noexcept nogil
cdef void add_to_knots(
    const Ramps* ramps, int64_t width, floating* knots, int64_t n_rows, const floating* places,
    const floating* deltas, int64_t stride,
) noexcept nogil
cdef void ramps_gradient(
    const Ramps* ramps, int64_t width, floating* knots, double factor, bint add, floating* gradient
) noexcept nogil


cdef inline int64_t knots_size(const Ramps* ramps, int64_t width) noexcept nogil:
    """How many values a table of knots needs, with room for `aligned` to move it."""
    return (ramps.n + ramps.n_columns) * width + CACHE_LINE


cdef inline floating* aligned(floating* memory) noexcept nogil:
    """A vector that lies across two cache lines takes twice as long to load."""
    return <floating*> ((<size_t> memory + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
