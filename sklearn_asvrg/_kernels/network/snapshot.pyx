"""A network's loss and gradient over many rows. A fixed thread count repeats bit for bit."""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from .features cimport (
    BLOCK, Entry, Features, Inputs, block_width, entries_ahead, gather, lookahead, most_entries,
    places_in, prefetch_weights,
)
from .layers cimport (
    Network, Shape, backward, forward, layer_gradients, row_loss, start_forward, target_width
)
from .ramps cimport add_interpolated, add_to_knots, aligned, fill_knots, knots_size, ramps_gradient
from ..simd.machine cimport Lookahead, flush_denormals, restore_denormals
from ..simd cimport vectorised

import numpy as np

from .features import ENTRY


cdef vectorised weigh_deltas(
    const Shape* shape, int64_t n_rows, const double* weights, const floating* records,
    floating* weighted,
) noexcept nogil:
    cdef int64_t i, j, first = shape.layers[0].deltas
    cdef floating weight
    for i in range(n_rows):
        weight = <floating> weights[i]
        for j in range(i * shape.record, i * shape.record + first):
            weighted[j] = records[j]
        for j in range(i * shape.record + first, (i + 1) * shape.record):
            weighted[j] = weight * records[j]


cdef double evaluate_block(
    const Inputs* inputs, const Shape* shape, const floating* parameters, const floating* targets,
    const int64_t* rows, const double* weights, int64_t n_left,
    floating* scratch, Entry* entries, floating* records, floating* gradient,
    const floating* knots, floating* knot_deltas,
) noexcept nogil:
    """Evaluate the first block of the `n_left` rows."""
    cdef int64_t n_rows = min(<int64_t> BLOCK, n_left)
    cdef Lookahead ahead = lookahead(inputs, rows + n_rows, min(n_rows, n_left - n_rows))
    cdef floating* frequent = scratch + BLOCK * shape.record
    cdef unsigned mode = flush_denormals()
    cdef int64_t i, n_entries = gather(inputs, rows, n_rows, frequent, entries)
    cdef const floating* places = places_in(inputs, n_rows, frequent)
    cdef int64_t width = shape.layers[0].n_outputs
    cdef double loss = 0
    if records == NULL:
        records = scratch
    start_forward(shape, parameters, n_rows, entries, n_entries, records)
    add_interpolated(&inputs.ramps, width, knots, n_rows, places, records, shape.record)
    forward(shape, parameters, n_rows, frequent, records, &ahead)
    for i in range(n_rows):
        loss += weights[i] * row_loss(
            shape, records + i * shape.record, targets + rows[i] * target_width(shape)
        )
    if gradient != NULL:
        backward(shape, parameters, n_rows, targets, rows, records)
        weigh_deltas(shape, n_rows, weights, records, scratch)
        layer_gradients(shape, 1, n_rows, frequent, n_rows, scratch, True, gradient, &ahead)
        add_to_knots(
            &inputs.ramps, width, knot_deltas, n_rows, places, scratch + shape.layers[0].deltas,
            shape.record,
        )
    restore_denormals(mode)
    return loss


def evaluate(
    Features features,
    Network network,
    const floating[::1] parameters,
    const floating[:, ::1] targets,
    const int64_t[::1] rows,
    const double[::1] weights,
    floating[:, ::1] records,
    floating[:, ::1] gradients,
    int n_threads,
):
    """Return the weighted sum of these rows' losses. `weights` and `records` go with `rows`.

    Unless it is None, `gradients` has a row for each thread, and their sum grows by the gradient of
    the parameters before the rare columns'. Unless it is None, `records` gets the outputs, and with
    `gradients` the deltas.
    """
    cdef const Shape* shape = &network.shape
    cdef int64_t n = rows.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK, block, start
    cdef const Inputs* inputs = &features.inputs
    cdef int64_t width = shape.layers[0].n_outputs
    dtype = np.float32 if floating is float else np.float64
    cdef floating[:, ::1] scratch = np.empty(
        (n_threads, BLOCK * (shape.record + block_width(inputs))), dtype
    )
    cdef floating[::1] knots = np.empty(knots_size(&inputs.ramps, width), dtype)
    cdef floating[:, ::1] knot_deltas = np.zeros(
        (n_threads, knots.shape[0] if gradients is not None else 1), dtype
    )
    cdef Entry[:, ::1] entries = np.empty(
        (n_threads, most_entries(&features.inputs, &rows[0], n, BLOCK)), ENTRY
    )
    cdef double[::1] losses = np.zeros(n_blocks)
    cdef bint keep = records is not None, differentiate = gradients is not None
    cdef int part
    fill_knots(&inputs.ramps, width, &parameters[0], aligned(&knots[0]))
    for part in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        for block in range(n_blocks * part // n_threads, n_blocks * (part + 1) // n_threads):
            start = block * BLOCK
            losses[block] = evaluate_block(
                inputs, shape, &parameters[0], &targets[0, 0],
                &rows[start], &weights[start], n - start,
                &scratch[part, 0], &entries[part, 0],
                &records[start, 0] if keep else <floating*> NULL,
                &gradients[part, 0] if differentiate else <floating*> NULL,
                aligned(&knots[0]), aligned(&knot_deltas[part, 0]),
            )
        if differentiate:
            ramps_gradient(
                &inputs.ramps, width, aligned(&knot_deltas[part, 0]), 1, True, &gradients[part, 0]
            )
    return float(losses.base.sum())


cdef vectorised scatter_block(
    const Shape* shape, Entry* entries, int64_t n_entries, const double* weights,
    const floating* records, int part, int n_parts, floating* rare,
) noexcept nogil:
    cdef int64_t e, j, n = shape.layers[0].n_outputs, n_owned = n_entries
    cdef int64_t ahead = entries_ahead(n)
    cdef floating value
    cdef const floating* delta
    cdef floating* sums
    if n_parts > 1:
        n_owned = 0
        for e in range(n_entries):
            entries[n_owned] = entries[e]
            # Runs of 64 columns, so that two threads seldom write to one cache line.
            n_owned += (entries[n_owned].column >> 6) % n_parts == part
    for e in range(n_owned):
        if e + ahead < n_owned:
            prefetch_weights(rare + entries[e + ahead].column * n, n)
        value = <floating> (weights[entries[e].row] * entries[e].value)
        delta = records + entries[e].row * shape.record + shape.layers[0].deltas
        sums = rare + entries[e].column * n
        for j in range(n):
            sums[j] += value * delta[j]


def add_rare_gradient(
    Features features,
    Network network,
    const int64_t[::1] rows,
    const double[::1] weights,
    const floating[:, ::1] records,
    floating[::1] gradient,
    int n_threads,
):
    """Add the rare columns' part of the gradient, from the records that `evaluate` left.

    Every thread reads all the rows and owns some of the columns, so none needs its own gradient.
    """
    cdef const Shape* shape = &network.shape
    cdef int64_t n = rows.shape[0], block, start, n_entries
    cdef Entry[:, ::1] entries = np.empty(
        (n_threads, most_entries(&features.inputs, &rows[0], n, BLOCK)), ENTRY
    )
    cdef int part
    for part in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            n_entries = gather(
                &features.inputs, &rows[start], min(<int64_t> BLOCK, n - start),
                <floating*> NULL, &entries[part, 0],
            )
            scatter_block(
                shape, &entries[part, 0], n_entries, &weights[start], &records[start, 0],
                part, n_threads, &gradient[shape.n_dense],
            )
