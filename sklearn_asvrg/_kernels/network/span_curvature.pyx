"""A classifier network's Gauss-Newton matrix within a few directions. See `span` for the terms."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int64_t

from .features cimport BLOCK
from .layers cimport SOFTMAX, Layer, Network, Shape, push_forward, target_width
from ..simd.machine cimport flush_denormals, restore_denormals
from .span cimport Slots, copy_rows
from ..simd.tasks cimport PADDING, task_start

import numpy as np


cdef inline void add_row_curvature(
    bint softmax, int64_t label, double weight, const floating* deltas, const floating* rates,
    int64_t n, int64_t m, double* slopes, double* out,
) noexcept nogil:
    """`rates` is (m, n). A delta's size is the weight times the chance of a wrong outcome."""
    cdef int64_t a, b, j
    cdef double rate, second
    for a in range(m):
        slopes[a] = 0
    for j in range(n):
        second = fabs(deltas[j])
        if not softmax:
            second *= max(1 - second / weight, 0)
        for a in range(m):
            # Softmax ignores what the classes share, and without the label's term nothing cancels.
            rate = rates[a * n + j] - (rates[a * n + label] if softmax else 0)
            slopes[a] += deltas[j] * rate
            for b in range(a + 1):
                out[a * m + b] += (
                    second * rate * (rates[b * n + j] - (rates[b * n + label] if softmax else 0))
                )
    for a in range(m):
        out[m * m + a] += slopes[a]
        if softmax:
            for b in range(a + 1):
                out[a * m + b] -= slopes[a] * slopes[b] / weight


cdef void curvature_block(
    const Shape* shape, const floating* parameters, const floating* directions,
    const floating* sums, Slots slots, const floating* targets, const double* weights,
    int64_t n_rows, const floating* records, floating* rates, double* out,
) noexcept nogil:
    cdef Layer last = shape.layers[shape.n_layers - 1]
    cdef int64_t a, i, n = last.n_outputs, m = slots.n, width = shape.layers[0].n_outputs
    cdef floating* outputs = rates + BLOCK * shape.record
    cdef unsigned mode = flush_denormals()
    for a in range(m):
        copy_rows(n_rows, width, sums + slots.numbers[a] * slots.stride, width, rates, shape.record)
        push_forward(
            shape, parameters, directions + slots.numbers[a] * shape.n_dense, n_rows, records, rates
        )
        copy_rows(n_rows, n, rates + last.outputs, shape.record, outputs + a * n, m * n)
    for i in range(n_rows):
        add_row_curvature(
            shape.output == SOFTMAX, <int64_t> targets[i * target_width(shape)], weights[i],
            records + i * shape.record + last.deltas, outputs + i * m * n, n, m,
            out + (m + 1) * m, out,
        )
    restore_denormals(mode)


def curvature(
    Network upper, const floating[::1] parameters, const floating[:, ::1] directions,
    const floating[:, :, :] sums, const int64_t[::1] slots, const floating[:, ::1] targets,
    const double[::1] weights, const floating[:, ::1] records, int n_threads,
):
    """Return the lower triangle of the slots' Gauss-Newton matrix, above a row of their slopes."""
    cdef const Shape* shape = &upper.shape
    cdef int64_t n = weights.shape[0], m = slots.shape[0], task, start, end
    cdef Slots chosen = Slots(&slots[0], m, sums.strides[0] // sizeof(floating))
    cdef floating[:, ::1] rates = np.empty(
        (n_threads, BLOCK * (shape.record + m * shape.layers[shape.n_layers - 1].n_outputs)),
        records.base.dtype,
    )
    # The rows beyond the answer's are scratch, and keep two tasks off one cache line.
    result = np.zeros((n_threads, m + 2 + PADDING, m))
    cdef double[:, :, ::1] parts = result
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        end = task_start(n, task + 1, n_threads)
        for start from task_start(n, task, n_threads) <= start < end by BLOCK:
            curvature_block(
                shape, &parameters[0], &directions[0, 0], &sums[0, start, 0], chosen,
                &targets[start, 0], &weights[start], min(<int64_t> BLOCK, end - start),
                &records[start, 0], &rates[task, 0], &parts[task, 0, 0],
            )
    return result[:, : m + 1].sum(axis=0)
