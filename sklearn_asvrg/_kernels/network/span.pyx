"""A classifier network within the span of a few directions.

The first layer's sums, before its activation, are linear in its weights. So `sums` keeps them for
each direction and `point` for the point, and only `first_sums` and `differentiate` read X. `upper`
is the network without its columns: its first layer is one row of biases, which counts for nothing.
A fixed thread count repeats bit for bit.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from .features cimport BLOCK, Entry, Features, Inputs, block_width, gather, most_entries, places_in
from .layers cimport (
    Layer, Network, Shape, backward, forward, layer_gradients, row_loss, start_forward, target_width
)
from .ramps cimport add_interpolated, add_to_knots, aligned, fill_knots, knots_size, ramps_gradient
from ..simd.machine cimport flush_denormals, restore_denormals
from ..linalg.products cimport NEITHER, multiply
from ..simd cimport vectorised
from ..simd.tasks cimport task_start

import numpy as np

from .features import ENTRY

cdef enum:
    CHUNK = 512  # values that stay in the first-level cache


cdef void sum_block(
    const Inputs* inputs, const Shape* shape, const floating* parameters, const int64_t* rows,
    int64_t n_rows, floating* records, Entry* entries, const floating* knots, floating* sums,
) noexcept nogil:
    cdef Layer first = shape.layers[0]
    cdef floating* frequent = records + BLOCK * shape.record
    cdef unsigned mode = flush_denormals()
    cdef int64_t n_entries = gather(inputs, rows, n_rows, frequent, entries), n = first.n_outputs
    if n_entries:
        start_forward(shape, parameters, n_rows, entries, n_entries, records)
        copy_rows(n_rows, n, records, shape.record, sums, n)
    multiply(
        NEITHER, n_rows, n, first.n_inputs, 1, frequent, first.n_inputs,
        parameters + first.weights, n, n_entries > 0, sums, n, NULL,
    )
    add_interpolated(&inputs.ramps, n, knots, n_rows, places_in(inputs, n_rows, frequent), sums, n)
    restore_denormals(mode)


def first_sums(
    Features features, Network network, const floating[::1] parameters, const int64_t[::1] rows,
    floating[:, ::1] sums, int n_threads,
):
    """Write the first layer's sums for these rows."""
    cdef const Shape* shape = &network.shape
    cdef int64_t n = rows.shape[0], task, start, end
    cdef floating[:, ::1] scratch = np.empty(
        (n_threads, BLOCK * (shape.record + block_width(&features.inputs))), sums.base.dtype
    )
    cdef int64_t width = shape.layers[0].n_outputs
    cdef floating[::1] knots = np.empty(knots_size(&features.inputs.ramps, width), sums.base.dtype)
    fill_knots(&features.inputs.ramps, width, &parameters[0], aligned(&knots[0]))
    cdef Entry[:, ::1] entries = np.empty(
        (n_threads, 2 * most_entries(&features.inputs, &rows[0], n, BLOCK)), ENTRY
    )  # A task's block may lie across two of those that were counted.
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        end = task_start(n, task + 1, n_threads)
        for start from task_start(n, task, n_threads) <= start < end by BLOCK:
            sum_block(
                &features.inputs, shape, &parameters[0], &rows[start],
                min(<int64_t> BLOCK, end - start), &scratch[task, 0], &entries[task, 0],
                aligned(&knots[0]), &sums[start, 0],
            )


cdef inline void combine(
    const floating* sums, Slots slots, const double* step, int64_t n, floating* combined
) noexcept nogil:
    cdef int64_t a, j
    cdef floating length
    cdef const floating* along
    for j in range(n):
        combined[j] = 0
    for a in range(slots.n):
        length, along = <floating> step[a], sums + slots.numbers[a] * slots.stride
        for j in range(n):
            combined[j] += length * along[j]


cdef vectorised start_records(
    const Shape* shape, const floating* sums, const floating* point, Slots slots,
    const double* step, int64_t n_rows, floating* records,
) noexcept nogil:
    cdef int64_t i, j, n = shape.layers[0].n_outputs
    for i in range(n_rows):
        combine(sums + i * n, slots, step, n, records)
        for j in range(n):
            records[j] += point[i * n + j]
        records += shape.record


cdef double finish_records(
    const Shape* shape, const floating* parameters, const floating* targets,
    const double* weights, int64_t n_rows, const floating* zeros, floating* records,
) noexcept nogil:
    cdef unsigned mode = flush_denormals()
    cdef double loss = 0
    cdef int64_t i
    forward(shape, parameters, n_rows, zeros, records, NULL)
    for i in range(n_rows):
        loss += weights[i] * row_loss(
            shape, records + i * shape.record, targets + i * target_width(shape)
        )
    restore_denormals(mode)
    return loss


def try_step(
    Network upper, const floating[::1] parameters, const floating[:, ::1] point,
    const floating[:, :, :] sums, const int64_t[::1] slots, const double[::1] step,
    const floating[:, ::1] targets, const double[::1] weights, floating[:, ::1] records,
    int n_threads,
):
    """Return the loss after a step, and write its outputs. `parameters` have taken the step."""
    cdef int64_t n = weights.shape[0], task, start, end, size
    cdef Slots chosen = Slots(&slots[0], slots.shape[0], sums.strides[0] // sizeof(floating))
    cdef floating[::1] zeros = np.zeros(BLOCK, records.base.dtype)
    cdef double[::1] losses = np.zeros(n_threads)
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        end = task_start(n, task + 1, n_threads)
        for start from task_start(n, task, n_threads) <= start < end by BLOCK:
            size = min(<int64_t> BLOCK, end - start)
            start_records(
                &upper.shape, &sums[0, start, 0], &point[start, 0], chosen, &step[0], size,
                &records[start, 0],
            )
            losses[task] += finish_records(
                &upper.shape, &parameters[0], &targets[start, 0], &weights[start], size, &zeros[0],
                &records[start, 0],
            )
    return sum(losses)


cdef vectorised step_chunk(
    const floating* sums, Slots slots, const double* step, int64_t n, floating* kept,
    floating* point,
) noexcept nogil:
    cdef floating combined[CHUNK]
    cdef int64_t j
    combine(sums, slots, step, n, combined)
    for j in range(n):
        kept[j] = combined[j]
        point[j] += combined[j]


def keep_step(
    floating[::1] point, floating[:, ::1] sums, const int64_t[::1] slots, const double[::1] step,
    int64_t into, int n_threads,
):
    """Move the point's flattened sums by a step, which becomes slot `into`."""
    cdef int64_t n = sums.shape[1], start
    cdef Slots chosen = Slots(&slots[0], slots.shape[0], n)
    for start in prange(0, n, CHUNK, nogil=True, num_threads=n_threads, schedule="static"):
        step_chunk(
            &sums[0, start], chosen, &step[0], min(<int64_t> CHUNK, n - start),
            &sums[into, start], &point[start],
        )


cdef vectorised weigh_deltas(
    const Shape* shape, int64_t n_rows, const double* weights, floating* records, double* errors
) noexcept nogil:
    cdef int64_t i, j, last = shape.layers[shape.n_layers - 1].deltas
    cdef floating weight, error
    for i in range(n_rows):
        weight, error = <floating> weights[i], 0
        for j in range(last, shape.record):
            error += records[j] if records[j] > 0 else -records[j]
        errors[i] = error
        for j in range(shape.layers[0].deltas, shape.record):
            records[j] *= weight
        records += shape.record


cdef void differentiate_block(
    const Inputs* inputs, const Shape* shape, const Shape* upper, const floating* parameters,
    const floating* targets, const int64_t* rows, const double* weights, int64_t n_rows,
    floating* frequent, floating* records, double* errors, floating* gradient,
    floating* knot_deltas,
) noexcept nogil:
    cdef Layer first = shape.layers[0]
    cdef unsigned mode = flush_denormals()
    backward(upper, parameters, n_rows, targets, rows, records)
    weigh_deltas(upper, n_rows, weights, records, errors)
    gather(inputs, rows, n_rows, frequent, <Entry*> NULL)
    layer_gradients(shape, 1, n_rows, frequent, n_rows, records, True, gradient, NULL)
    add_to_knots(
        &inputs.ramps, first.n_outputs, knot_deltas, n_rows, places_in(inputs, n_rows, frequent),
        records + first.deltas, shape.record,
    )
    restore_denormals(mode)


def differentiate(
    Features features, Network network, Network upper, const floating[::1] parameters,
    const floating[:, ::1] targets, const int64_t[::1] rows, const double[::1] weights,
    floating[:, ::1] records, double[::1] errors, floating[:, ::1] gradients,
):
    """Add the gradient, short of the rare columns', to each thread's row of `gradients`.

    The records get deltas times their row's weight, and `errors` the sum of the last deltas' sizes.
    `parameters` are `upper`'s, and `rows` index X and the targets.
    """
    cdef const Shape* shape = &network.shape
    cdef int64_t n = rows.shape[0], task, start, end
    cdef int n_threads = gradients.shape[0]
    cdef floating[:, ::1] heads = np.empty(
        (n_threads, BLOCK * block_width(&features.inputs)), records.base.dtype
    )
    cdef int64_t width = shape.layers[0].n_outputs
    cdef floating[:, ::1] knot_deltas = np.zeros(
        (n_threads, knots_size(&features.inputs.ramps, width)), records.base.dtype
    )
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        end = task_start(n, task + 1, n_threads)
        for start from task_start(n, task, n_threads) <= start < end by BLOCK:
            differentiate_block(
                &features.inputs, shape, &upper.shape, &parameters[0], &targets[0, 0],
                &rows[start], &weights[start], min(<int64_t> BLOCK, end - start), &heads[task, 0],
                &records[start, 0], &errors[start], &gradients[task, 0],
                aligned(&knot_deltas[task, 0]),
            )
        ramps_gradient(
            &features.inputs.ramps, width, aligned(&knot_deltas[task, 0]), 1, True,
            &gradients[task, 0],
        )
