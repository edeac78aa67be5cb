"""A network's forward and backward passes over a block of rows."""

from libc.math cimport exp, log

from ..simd.exponential cimport bounded_exp, softplus
from .features cimport entries_ahead, prefetch_weights
from ..linalg.products cimport LEFT, NEITHER, RIGHT, multiply
from ..simd cimport vectorised


cdef extern from "exponential_float.h" nogil:
    float exp_float(float x)

cdef enum:
    LANES = 16

ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "softmax", "exp")


cdef class Network:
    """The shape of a network. `table` has a `Layer` in each row."""

    def __init__(self, const int64_t[:, ::1] table, str hidden, str output):
        cdef const Layer* layers = <const Layer*> &table[0, 0]
        cdef Layer last = layers[table.shape[0] - 1]
        self.table = table
        self.shape = Shape(
            table.shape[0],
            layers,
            last.weights + last.n_inputs * last.n_outputs,
            last.first_row + last.n_inputs,
            last.deltas + last.n_outputs,
            ACTIVATIONS.index(hidden),
            ACTIVATIONS.index(output),
        )


cdef inline floating exponential(floating x) noexcept nogil:
    if floating is float:
        return exp_float(x)
    else:
        return bounded_exp(x)


cdef inline floating sigmoid(floating x) noexcept nogil:
    cdef floating one = 1
    return one / (one + exponential(-x))


cdef vectorised activate(
    Activation activation, int64_t n_rows, int64_t n, floating* z, int64_t stride
) noexcept nogil:
    cdef floating zero = 0, one = 1, two = 2
    cdef int64_t _, j
    for _ in range(n_rows):
        if activation == RELU:
            for j in range(n):
                z[j] = zero if z[j] < zero else z[j]  # NaN stays NaN
        elif activation == LOGISTIC:
            for j in range(n):
                z[j] = sigmoid(z[j])
        elif activation == TANH:
            for j in range(n):
                z[j] = two * sigmoid(two * z[j]) - one
        z[n] = one
        z += stride


cdef vectorised times_slope(
    Activation activation, int64_t n_rows, int64_t n, const floating* a, floating* delta,
    int64_t stride,
) noexcept nogil:
    cdef floating zero = 0, one = 1
    cdef int64_t _, j
    for _ in range(n_rows):
        if activation == RELU:
            for j in range(n):
                delta[j] = delta[j] if a[j] > zero else zero
        elif activation == LOGISTIC:
            for j in range(n):
                delta[j] *= a[j] * (one - a[j])
        elif activation == TANH:
            for j in range(n):
                delta[j] *= one - a[j] * a[j]
        a += stride
        delta += stride


cdef vectorised add_rare(
    const floating* rare, int64_t n, const Entry* entries, int64_t n_entries, floating* z,
    int64_t stride,
) noexcept nogil:
    cdef int64_t e, j, ahead = entries_ahead(n)
    cdef floating value
    cdef const floating* weights
    cdef floating* sums
    for e in range(n_entries):
        if e + ahead < n_entries:
            prefetch_weights(rare + entries[e + ahead].column * n, n)
        value = <floating> entries[e].value
        weights, sums = rare + entries[e].column * n, z + entries[e].row * stride
        for j in range(n):
            sums[j] += value * weights[j]


cdef void start_forward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const Entry* entries,
    int64_t n_entries, floating* records,
) noexcept nogil:
    """Set the first layer's outputs to the rare columns' part of them."""
    cdef int64_t i, j, n = shape.layers[0].n_outputs
    for i in range(n_rows):
        for j in range(n):
            records[i * shape.record + j] = 0
    add_rare(parameters + shape.n_dense, n, entries, n_entries, records, shape.record)


cdef void forward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const floating* frequent,
    floating* records, Lookahead* ahead,
) noexcept nogil:
    """Finish the outputs that `start_forward` began. The last layer's are not activated."""
    cdef const floating* inputs = frequent
    cdef int64_t stride = shape.layers[0].n_inputs
    cdef Layer layer
    cdef int i
    for i in range(shape.n_layers):
        layer = shape.layers[i]
        multiply(
            NEITHER, n_rows, layer.n_outputs, layer.n_inputs, 1, inputs, stride,
            parameters + layer.weights, layer.n_outputs, i == 0, records + layer.outputs,
            shape.record, ahead,
        )
        if i < shape.n_layers - 1:
            activate(shape.hidden, n_rows, layer.n_outputs, records + layer.outputs, shape.record)
        inputs, stride = records + layer.outputs, shape.record


cdef void push_forward(
    const Shape* shape, const floating* parameters, const floating* direction, int64_t n_rows,
    const floating* records, floating* rates,
) noexcept nogil:
    """Write how fast each layer's outputs change along a direction, into records of `rates`.

    They start with how fast the first layer's sums do.
    """
    cdef Layer layer, below
    cdef int64_t stride = shape.record
    cdef int i
    for i in range(1, shape.n_layers):
        layer, below = shape.layers[i], shape.layers[i - 1]
        times_slope(
            shape.hidden, n_rows, below.n_outputs, records + below.outputs, rates + below.outputs,
            stride,
        )
        multiply(
            NEITHER, n_rows, layer.n_outputs, below.n_outputs, 1, rates + below.outputs, stride,
            parameters + layer.weights, layer.n_outputs, False, rates + layer.outputs, stride, NULL,
        )
        multiply(
            NEITHER, n_rows, layer.n_outputs, layer.n_inputs, 1, records + below.outputs, stride,
            direction + layer.weights, layer.n_outputs, True, rates + layer.outputs, stride, NULL,
        )


cdef inline floating largest(const floating* z, int64_t n) noexcept nogil:
    cdef floating top = z[0]
    cdef int64_t j
    for j in range(1, n):
        top = max(top, z[j])
    return top


cdef double row_loss(
    const Shape* shape, const floating* record, const floating* target
) noexcept nogil:
    """Cross-entropy, half the squared error or half Poisson's deviance, summed over the outputs."""
    cdef Layer last = shape.layers[shape.n_layers - 1]
    cdef const floating* z = record + last.outputs
    cdef double total = 0, y
    cdef floating top
    cdef int64_t j
    if shape.output == SOFTMAX:
        top = largest(z, last.n_outputs)
        for j in range(last.n_outputs):
            total += exponential(z[j] - top)
        return log(total) + (top - z[<int64_t> target[0]])
    for j in range(last.n_outputs):
        y = target[j]
        if shape.output == LOGISTIC:
            total += softplus(-z[j] if y else z[j])
        elif shape.output == EXPONENTIAL:
            total += exp(z[j]) - y + (y * (log(y) - z[j]) if y > 0 else 0)
        else:
            total += (z[j] - y) * (z[j] - y) / 2
    return total


cdef inline void softmax_delta(
    const floating* z, int64_t n, int64_t label, floating* delta
) noexcept nogil:
    cdef floating top = largest(z, n), others = 0, own
    cdef int64_t j
    for j in range(n):
        delta[j] = exponential(z[j] - top)
    own, delta[label] = delta[label], 0
    for j in range(n):
        others += delta[j]
    delta[label] = -others  # A probability near 1, less 1, would lose its digits.
    for j in range(n):
        delta[j] /= own + others


cdef inline floating logistic_delta(floating z, floating target) noexcept nogil:
    """A probability near 1, less 1, would lose its digits."""
    cdef floating sign = 1 - 2 * target
    return sign * sigmoid(sign * z)


cdef inline void binary_deltas(
    int64_t n_rows, const floating* targets, const int64_t* rows, const floating* z,
    floating* delta, int64_t stride,
) noexcept nogil:
    """One output fills no vector, so take those of several rows together."""
    cdef floating[LANES] values, labels
    cdef int64_t start, i, row
    for start from 0 <= start < n_rows by LANES:
        for i in range(LANES):
            row = min(start + i, n_rows - 1)
            values[i], labels[i] = z[row * stride], targets[rows[row]]
        for i in range(LANES):
            values[i] = logistic_delta(values[i], labels[i])
        for i in range(min(<int64_t> LANES, n_rows - start)):
            delta[(start + i) * stride] = values[i]


cdef vectorised output_deltas(
    const Shape* shape, int64_t n_rows, const floating* targets, const int64_t* rows,
    floating* records,
) noexcept nogil:
    """Each loss is paired with its activation, so its slope is the prediction less the target."""
    cdef Layer last = shape.layers[shape.n_layers - 1]
    cdef int64_t i, j, n = last.n_outputs
    cdef const floating* target
    cdef floating* z
    cdef floating* delta
    if shape.output == LOGISTIC and n == 1:
        binary_deltas(
            n_rows, targets, rows, records + last.outputs, records + last.deltas, shape.record
        )
        return
    for i in range(n_rows):
        target = targets + rows[i] * target_width(shape)
        z = records + i * shape.record + last.outputs
        delta = records + i * shape.record + last.deltas
        if shape.output == SOFTMAX:
            softmax_delta(z, n, <int64_t> target[0], delta)
        elif shape.output == LOGISTIC:
            for j in range(n):
                delta[j] = logistic_delta(z[j], target[j])
        elif shape.output == EXPONENTIAL:
            for j in range(n):
                delta[j] = exponential(z[j]) - target[j]
        else:
            for j in range(n):
                delta[j] = z[j] - target[j]


cdef void backward(
    const Shape* shape, const floating* parameters, int64_t n_rows, const floating* targets,
    const int64_t* rows, floating* records,
) noexcept nogil:
    """Fill the deltas of records that have their outputs. `rows` index the targets."""
    cdef Layer layer, below
    cdef int i
    output_deltas(shape, n_rows, targets, rows, records)
    for i in range(shape.n_layers - 1, 0, -1):
        layer, below = shape.layers[i], shape.layers[i - 1]
        # The transpose of one column of weights lies in memory as it is, and needs no repacking.
        multiply(
            NEITHER if layer.n_outputs == 1 else RIGHT, n_rows, below.n_outputs, layer.n_outputs,
            1, records + layer.deltas, shape.record, parameters + layer.weights,
            below.n_outputs if layer.n_outputs == 1 else layer.n_outputs, False,
            records + below.deltas, shape.record, NULL,
        )
        times_slope(
            shape.hidden, n_rows, below.n_outputs, records + below.outputs, records + below.deltas,
            shape.record,
        )


cdef void layer_gradients(
    const Shape* shape, double factor, int64_t n_rows, const floating* frequent, int64_t n_records,
    const floating* records, bint add, floating* gradient, Lookahead* ahead,
) noexcept nogil:
    """Sum inputs times deltas: over `n_rows` in the first layer, and `n_records` in the others."""
    cdef const floating* inputs = frequent
    cdef int64_t stride = shape.layers[0].n_inputs, depth = n_rows
    cdef Layer layer
    cdef int i
    for i in range(shape.n_layers):
        layer = shape.layers[i]
        multiply(
            LEFT, layer.n_inputs, layer.n_outputs, depth, factor, inputs, stride,
            records + layer.deltas, shape.record, add, gradient + layer.weights, layer.n_outputs,
            ahead,
        )
        inputs, stride, depth = records + layer.outputs, shape.record, n_records
