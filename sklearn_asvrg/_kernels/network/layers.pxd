from cython cimport floating
from libc.stdint cimport int64_t

from .features cimport Entry
from ..simd.machine cimport Lookahead

cdef enum Activation:
    IDENTITY
    LOGISTIC
    TANH
    RELU
    SOFTMAX
    EXPONENTIAL

# The parameters are one vector: each layer's (n_inputs, n_outputs) matrix, whose last row is the
# biases, then the first layer's rows for the rare columns. A row of X has a record: each layer's
# outputs, with a 1 after a hidden layer's, then each layer's deltas.
# The first layer's matrix begins with the rows of any ramps. `layers[0]` is the rest of it.
cdef struct Layer:
    int64_t n_inputs  # with the constant
    int64_t n_outputs
    int64_t weights  # offset in the parameters
    int64_t first_row  # how many rows the layers before have
    int64_t outputs  # offset in a record
    int64_t deltas  # offset in a record

cdef struct Shape:
    int n_layers
    const Layer* layers
    int64_t n_dense  # parameters before the rare columns'
    int64_t n_dense_rows
    int64_t record
    Activation hidden
    Activation output


cdef class Network:
    cdef Shape shape
    cdef object table


cdef void forward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const floating* frequent,
    floating* records, Lookahead* ahead,
) noexcept nogil
cdef void start_forward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const Entry* entries,
    int64_t n_entries, floating* records,
) noexcept nogil
cdef void push_forward(
    const Shape* shape, const floating* parameters, const floating* direction, int64_t n_rows,
    const floating* records, floating* rates,
) noexcept nogil
cdef double row_loss(
    const Shape* shape, const floating* record, const floating* target
) noexcept nogil
cdef void backward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const floating* targets,
    const int64_t* rows, floating* records,
) noexcept nogil
cdef void layer_gradients(
    const Shape* shape, double factor, int64_t n_rows, const floating* frequent, int64_t n_records,
    const floating* records, bint add, floating* gradient, Lookahead* ahead,
) noexcept nogil


cdef inline int64_t target_width(const Shape* shape) noexcept nogil:
    """A softmax's target is the class's number, and any other has a value for each output."""
    return 1 if shape.output == SOFTMAX else shape.layers[shape.n_layers - 1].n_outputs
