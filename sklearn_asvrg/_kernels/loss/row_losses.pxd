from libc.stdint cimport int64_t

cdef enum:
    BLOCK = 256  # rows whose temporaries stay in the first-level cache


cdef struct State:  # Arrays of several lines are (n_lines, n_rows), so that loops run along rows.
    int64_t n_rows
    int64_t n_outputs
    const double* targets
    const double* weights
    double* margins  # a line for each output
    double* residuals  # the weighted loss's slopes in the margins
    double* cache  # the loss's own lines


cdef struct Directions:
    const double* margins  # (n_slots, n_outputs, n_rows)
    const int64_t* slots
    int64_t count


cdef inline const double* along(
    const State* state, Directions directions, int64_t index, int64_t output, int64_t row
) noexcept nogil:
    """Return where a direction's margins for one output start, from `row` on."""
    cdef int64_t line = directions.slots[index] * state.n_outputs + output
    return directions.margins + line * state.n_rows + row


# Each method takes the n rows from `first` on, at most BLOCK. `RowLosses` says what it computes.
cdef class Loss:
    cdef readonly int64_t n_outputs
    cdef readonly int64_t n_cached  # lines of `State.cache`

    cdef double update(self, const State* state, int64_t first, int64_t n) noexcept nogil
    cdef void second_derivatives(
        self, const State* state, int64_t first, int64_t n, double* out
    ) noexcept nogil
    cdef void add_curvature(
        self, const State* state, int64_t first, int64_t n, Directions directions, double* out,
        double* work,
    ) noexcept nogil
    cdef double change(
        self, const State* state, int64_t first, int64_t n, const double* shifts
    ) noexcept nogil
    cdef double tangent(
        self, const State* state, int64_t first, int64_t n, const double* shifts, double* out
    ) noexcept nogil
