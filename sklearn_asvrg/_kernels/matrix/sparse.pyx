"""Passes over a CSR matrix with a column of ones appended.

Weights are (n_columns + 1, n_outputs), the last row being the intercept, and whatever belongs to
rows is (n_outputs, n_rows). Inside a pass, weights are packed as (n_panels, n_places, width). For
one output the width is 1, each column has its own place, and `kept` lists those that the weights
stand for, or is None for all. For more the width is LANES, and column j is at place slots[j].
`bounds` splits the rows into groups with equal work. Sums over a large X go one chunk of rows at a
time, and answer Ctrl-C between chunks.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..simd cimport vectorised
from .sparse_rows cimport (
    LANES,
    Row,
    SparseRows,
    Surveyed,
    distinct_row,
    merged_row,
    row_add,
    row_add_lanes,
    row_add_squares,
    row_between,
    row_in_turn,
    row_dot,
    row_dot_lanes,
)
from ..simd.tasks cimport task_start

WIDTH = LANES

cdef enum:
    RUN = 1024  # sums that stay in the first-level cache while every group adds to them
    TILE = 64  # rows whose lanes are transposed together


cdef struct Packing:
    const int64_t* kept
    int64_t n_kept
    int64_t n_columns
    int64_t n_outputs
    int64_t n_groups
    int64_t group_size
    bint in_place


cdef Packing packing(const double[:, ::1] weights, const int64_t[::1] kept, int64_t n_columns):
    cdef const int64_t* columns = NULL if kept is None else <int64_t*> &kept[0]
    return Packing(columns, weights.shape[0] - 1, n_columns, weights.shape[1], 1, 0, False)


cdef vectorised pack_range(
    const Packing* shape, const double* weights, double* packed, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t j, panel, lane, n_outputs = shape.n_outputs
    cdef const double* source
    cdef double* to
    if n_outputs == 1:
        for j in range(first, last):
            packed[shape.kept[j] if shape.kept else j] = weights[j]
        return
    for j in range(first, last):
        for panel in range((n_outputs + LANES - 1) // LANES):
            source = weights + j * n_outputs + panel * LANES
            to = packed + (panel * shape.n_columns + j) * LANES
            for lane in range(min(<int64_t> LANES, n_outputs - panel * LANES)):
                to[lane] = source[lane]


def pack(
    const double[:, ::1] weights, const int64_t[::1] kept, double[:, :, ::1] packed, int n_threads
):
    """Copy the weights, but for the intercept, into `packed`."""
    cdef Packing shape = packing(weights, kept, packed.shape[1])
    cdef int64_t task
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        pack_range(
            &shape, &weights[0, 0], &packed[0, 0, 0],
            task_start(shape.n_kept, task, n_threads),
            task_start(shape.n_kept, task + 1, n_threads),
        )


cdef vectorised multiply(
    const Surveyed* X, const double* packed, const int32_t* slots, const double* intercepts,
    int64_t width, int64_t n_lanes, int64_t first, int64_t last, double* out,
) noexcept nogil:
    cdef int64_t i, lane, start, n
    cdef double tile[TILE][LANES]
    if width == 1:
        for i in range(first, last):
            out[i] = row_dot(row_in_turn(X, i), packed) + intercepts[0]
        return
    for start from first <= start < last by TILE:
        n = min(<int64_t> TILE, last - start)
        for i in range(n):
            row_dot_lanes(row_in_turn(X, start + i), packed, slots, LANES, tile[i])
        for lane in range(n_lanes):
            for i in range(n):
                out[lane * X.matrix.n_rows + start + i] = tile[i][lane] + intercepts[lane]


def product(
    SparseRows X, const double[:, :, ::1] packed, const int32_t[::1] slots,
    const double[::1] intercepts, const int64_t[::1] bounds, double[:, ::1] out, int n_threads,
):
    """out = (X W + intercepts)'"""
    cdef int64_t task, group, output, n_groups = bounds.shape[0] - 1, width = packed.shape[2]
    for task in prange(
        packed.shape[0] * n_groups, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        group, output = task % n_groups, task // n_groups * width
        multiply(
            &X.surveyed, &packed[task // n_groups, 0, 0], &slots[0], &intercepts[output],
            width, min(width, out.shape[0] - output), bounds[group], bounds[group + 1],
            &out[output, 0],
        )


cdef inline Row powered_row(
    const Surveyed* X, int64_t i, int power, const double* origin, int64_t* scratch
) noexcept nogil:
    """A row's stored values, or their squared distances from `origin`."""
    cdef Row row = row_in_turn(X, i)
    cdef double* values
    cdef int64_t k
    if power == 1:
        return row
    if X.ordered and not row.values and not origin:
        row.factor *= row.factor
    else:
        row = merged_row(X, i, scratch)
        values = <double*> row.values
        if origin:
            for k in range(row.length):
                values[k] -= origin[(<const int64_t*> row.columns)[k]]
        for k in range(row.length):
            values[k] *= values[k]
    return row


cdef inline Row part_of(Row row, const int64_t* columns) noexcept nogil:
    """`columns` points to the two bounds of a range, or is NULL for all."""
    return row_between(row, columns[0], columns[1]) if columns else row


cdef vectorised scatter(
    const Surveyed* X, const int64_t* columns, const double* factors, int power,
    const double* origin, const int32_t* slots, int64_t width, int64_t n_lanes, int64_t first,
    int64_t last, double* sums, double* totals, int64_t* scratch,
) noexcept nogil:
    cdef Row row
    cdef int64_t i, lane
    cdef double scales[LANES]
    cdef double running[LANES]
    cdef double total = 0
    if width == 1:
        for i in range(first, last):
            if not factors[i]:
                continue
            total += factors[i]
            if power == 1:
                row_add(part_of(row_in_turn(X, i), columns), factors[i], sums)
            else:
                row = part_of(distinct_row(X, i, scratch), columns)
                row_add_squares(row, factors[i], origin, sums)
        totals[0] += total
        return
    for lane in range(LANES):
        scales[lane] = running[lane] = 0
    for i in range(first, last):
        for lane in range(n_lanes):
            scales[lane] = factors[lane * X.matrix.n_rows + i]
        for lane in range(LANES):
            running[lane] += scales[lane]
        row = part_of(powered_row(X, i, power, origin, scratch), columns)
        row_add_lanes(row, scales, sums, slots, LANES)
    for lane in range(n_lanes):
        totals[lane] += running[lane]


cdef vectorised drain_one(
    const Packing* shape, double* buffers, double* out, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t j, group, start, stop
    cdef double* sums
    for start from first <= start < last by RUN:
        stop = min(start + RUN, last)
        for j in range(start, start if shape.in_place else stop):
            out[j] = 0
        for group in range(shape.n_groups):
            sums = buffers + group * shape.group_size
            if shape.kept:
                for j in range(start, stop):
                    out[j] += sums[shape.kept[j]]
            else:
                for j in range(start, stop):
                    out[j] += sums[j]


cdef vectorised drain_lanes(
    const Packing* shape, double* buffers, double* out, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t j, panel, group, lane
    cdef double total[LANES]
    cdef double* sums
    for j in range(first, last):
        for panel in range((shape.n_outputs + LANES - 1) // LANES):
            for lane in range(LANES):
                total[lane] = 0
            for group in range(shape.n_groups):
                sums = buffers + group * shape.group_size
                sums += (panel * shape.n_columns + j) * LANES
                for lane in range(LANES):
                    total[lane] += sums[lane]
            for lane in range(min(<int64_t> LANES, shape.n_outputs - panel * LANES)):
                out[j * shape.n_outputs + panel * LANES + lane] = total[lane]


def add_transposed_product(
    SparseRows X, const double[:, ::1] factors, int power, const double[::1] origin,
    const int32_t[::1] slots, const int64_t[::1] bounds, const int64_t[::1] column_bounds,
    double[:, :, :, ::1] buffers, double[:, ::1] last, bint fresh, int n_threads,
):
    """Add (factors X)' to `buffers`, with X's stored values raised to the power 1 or 2.

    For the power 2 they are first measured from `origin`, unless that is None. `buffers` holds
    packed sums for each group of rows in a chunk, and any `last` those of one more group. If
    `fresh`, they are cleared first. Tasks share a buffer by ranges of the columns, of which there
    may be several if the rows are ordered. Return the sums for the column of ones.
    """
    cdef int64_t chunk, task, group, panel, part, first, n_ranges = column_bounds.shape[0] - 1
    cdef int64_t n_groups = buffers.shape[0] + (last is not None), width = buffers.shape[3]
    cdef int64_t n_outputs = factors.shape[0], n_panels = (n_outputs + width - 1) // width
    cdef int64_t n_tasks = n_ranges * n_groups * n_panels, size = buffers.shape[2] * width
    cdef const double* centre = NULL if origin is None else <double*> &origin[0]
    cdef double[:, :, ::1] totals = np.zeros((n_ranges, n_groups, n_outputs))
    cdef double* in_place = NULL if last is None else &last[0, 0]
    cdef double* sums
    cdef int64_t[:, ::1] scratch = X.scratch(n_tasks) if power != 1 else None
    # The schedules are static, so that a buffer stays in the cache of the core that cleared it.
    if fresh:
        for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="static"):
            part, group = task % n_ranges, task // n_ranges % n_groups
            panel, first = task // (n_ranges * n_groups), task_start(size, part, n_ranges)
            sums = &buffers[group, panel, 0, 0] if group < buffers.shape[0] else in_place
            memset(sums + first, 0, 8 * (task_start(size, part + 1, n_ranges) - first))
    for chunk in range(0, bounds.shape[0] - 1, n_groups):
        PyErr_CheckSignals()
        for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="static"):
            part, group = task % n_ranges, task // n_ranges % n_groups
            panel = task // (n_ranges * n_groups)
            sums = &buffers[group, panel, 0, 0] if group < buffers.shape[0] else in_place
            scatter(
                &X.surveyed, &column_bounds[part] if n_ranges > 1 else NULL,
                &factors[panel * width, 0], power, centre, &slots[0], width,
                min(width, n_outputs - panel * width), bounds[chunk + group],
                bounds[chunk + group + 1], sums, &totals[part, group, panel * width],
                &scratch[task, 0] if power != 1 else NULL,
            )
    return np.sum(totals[0], axis=0)


def drain(
    double[:, :, :, ::1] buffers, const int64_t[::1] kept, double[:, ::1] out, bint in_place,
    int n_threads,
):
    """Write the groups' total to all of `out` but the intercept.

    If `in_place`, `out` is itself the last group's buffer.
    """
    cdef int64_t task, first, last
    cdef Packing shape = packing(out, kept, buffers.shape[2])
    shape.n_groups, shape.group_size = buffers.shape[0], buffers.strides[0] // sizeof(double)
    shape.in_place = in_place
    for task in prange(n_threads if shape.n_groups else 0, nogil=True, num_threads=n_threads):
        first = task_start(shape.n_kept, task, n_threads)
        last = task_start(shape.n_kept, task + 1, n_threads)
        if buffers.shape[3] == 1:
            drain_one(&shape, &buffers[0, 0, 0, 0], &out[0, 0], first, last)
        else:
            drain_lanes(&shape, &buffers[0, 0, 0, 0], &out[0, 0], first, last)
