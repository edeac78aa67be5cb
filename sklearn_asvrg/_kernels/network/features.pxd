from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from .ramps cimport Ramps
from ..simd.machine cimport Lookahead, prefetch_bytes
from ..simd cimport prefetch
from ..matrix.rows cimport DENSE, Matrix

cdef enum:
    BLOCK = 96  # rows: a whole number of the products' tiles, and few enough to stay in the cache
    # The rare columns' rows of weights are scattered, so they are fetched some entries early.
    FEWEST_AHEAD = 8
    MOST_AHEAD = 48
    WEIGHTS_AHEAD = 768

# What a step needs of one rare column, side by side so that one cache line holds it.
cdef struct RareColumn:
    float factor  # a stored value times this is the input
    float rarity  # 1 over the fraction of rows that hold the column

cdef struct Inputs:
    Matrix X
    int64_t n_frequent
    const int32_t* slots  # each column's place, the frequent first; -1 for none
    const int32_t* columns  # dense X: each place's column, or NULL if all are frequent and in order
    const double* centres  # of the frequent columns
    const double* factors  # of the frequent columns
    const RareColumn* rare
    double constant  # the input that the first layer's biases multiply
    double limit  # rare inputs are cut to this size
    const float* lowest  # and the frequent ones to these bounds, unless they are NULL
    const float* highest
    Ramps ramps

# A non-zero input in the rare columns.
cdef struct Entry:
    int32_t row  # in the block
    int32_t column  # in the rare columns
    double value


cdef class Features:
    cdef Inputs inputs
    cdef list arrays


cdef int64_t gather(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows, floating* frequent, Entry* entries
) noexcept nogil
cdef int64_t most_entries(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows, int64_t block
) noexcept nogil


cdef inline int64_t entries_ahead(int64_t width) noexcept nogil:
    """Narrow rows of weights take little time each, so more of them must be on their way."""
    return min(max(WEIGHTS_AHEAD // width, <int64_t> FEWEST_AHEAD), <int64_t> MOST_AHEAD)


cdef inline void prefetch_weights(const floating* row, int64_t width) noexcept nogil:
    """A row need not start a cache line, so its last weight may lie in one more."""
    prefetch_bytes(row, width * sizeof(floating))
    prefetch(row + width - 1)


cdef inline int64_t block_width(const Inputs* inputs) noexcept nogil:
    """The values that `gather` writes for each row: its frequent inputs, a constant and places."""
    return inputs.n_frequent + 1 + inputs.ramps.n_columns


cdef inline floating* places_in(
    const Inputs* inputs, int64_t n_rows, floating* frequent
) noexcept nogil:
    """The rows' places among the knots, which follow the dense block that `gather` wrote."""
    return frequent + n_rows * (inputs.n_frequent + 1)


cdef inline Lookahead lookahead(
    const Inputs* inputs, const int64_t* rows, int64_t n_rows
) noexcept nogil:
    """Only dense rows are long enough to be worth it."""
    return Lookahead(
        <const char*> inputs.X.values, rows, n_rows if inputs.X.layout == DENSE else 0,
        inputs.X.n_columns * (4 if inputs.X.single else 8), 0,
    )
