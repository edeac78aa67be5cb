"""What the dual stage needs between batches: the rows' records, their sums, and the centre."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t, uint16_t

from ..loss.scalar cimport ScalarLoss
from ..matrix.rows cimport row_start
from ..matrix.sparse_rows cimport (
    Row,
    SparseRows,
    Surveyed,
    distinct_row,
    row_count_below,
    row_from,
    row_scaled_norm,
)
from ..simd cimport dot_doubles, sum_doubles, vectorised
from ..simd.tasks cimport PADDING, task_start

cdef enum:
    BLOCK = 256  # entries that stay in the first-level cache

RECORD = np.dtype(
    [(name, "f8") for name in ("cost", "margin", "slope")]
    + [(name, "f4") for name in ("norm", "gap", "curvature", "extra_visits")]
)


cdef struct Description:
    const double* targets
    const double* weights  # a line for each lane
    double C
    const uint16_t* numbers
    const double* scales
    double intercept_scale
    const int64_t* bounds
    int64_t n_parts, n_lanes, n_outputs


cdef vectorised describe_rows(
    const Surveyed* X, Description by, int64_t first, int64_t last, Record* records, double* state,
    int64_t* cuts, int64_t* scratch,
) noexcept nogil:
    cdef int64_t i, k, start, n = by.n_outputs
    cdef double norm, cost
    cdef Row row
    for i in range(first, last):
        row = distinct_row(X, i, scratch)
        norm = row_scaled_norm(row, by.numbers, by.scales) + by.intercept_scale
        for k in range(by.n_lanes):
            cost = by.C * by.weights[k * X.matrix.n_rows + i]
            records[i * by.n_lanes + k] = Record(cost, 0, 0, norm, 0, 0, 0)
        start = cuts[i * by.n_parts] = row_start(&X.matrix, i)
        for k in range(1, by.n_parts):
            row = row_from(&X.matrix, start, row_start(&X.matrix, i + 1) - start, 1)
            start += row_count_below(row, by.bounds[k])
            cuts[i * by.n_parts + k] = start
        if n > 1:
            for k in range(n):
                state[2 * i * n + k] = 0 if k == by.targets[i] else -CERTAIN
                state[(2 * i + 1) * n + k] = 1 if k == by.targets[i] else 0


def describe(
    SparseRows X, const double[:, ::1] targets, const double[:, ::1] weights, double C,
    const uint16_t[::1] numbers, const double[::1] scales, double intercept_scale,
    const int64_t[::1] bounds, Record[:, ::1] records, double[:, :, ::1] state, int64_t[::1] cuts,
    int64_t n_chunks, int n_threads,
):
    """Start each row with a slope of 0, and note in `cuts` where it reaches each bound.

    Column j has the scale scales[numbers[j]], and the first of those is 1.
    """
    cdef Description by = Description(
        &targets[0, 0], &weights[0, 0], C, NULL, &scales[0], intercept_scale, &bounds[0],
        bounds.shape[0], records.shape[1], state.shape[2],
    )
    if scales.shape[0] > 1:
        by.numbers = &numbers[0]
    cdef int64_t chunk, task, n = X.matrix.n_rows, n_parts = n_chunks * n_threads
    cdef int64_t[:, ::1] scratch = X.scratch(n_threads)
    for chunk in range(0, n_parts, n_threads):
        PyErr_CheckSignals()
        for task in prange(n_threads, nogil=True, num_threads=n_threads):
            describe_rows(
                &X.surveyed, by, task_start(n, chunk + task, n_parts),
                task_start(n, chunk + task + 1, n_parts), &records[0, 0], &state[0, 0, 0],
                &cuts[0], &scratch[task, 0],
            )


cdef vectorised split_range(
    const double* squares, const double* counts, double least, int64_t first, int64_t last,
    uint8_t* above, double* sums,
) noexcept nogil:
    cdef double others[BLOCK]
    cdef int64_t start, j, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for j in range(n):
            others[j] = 0 if squares[start + j] > least else squares[start + j]
        for j in range(n):
            above[start + j] = squares[start + j] > least
        sums[0] += sum_doubles(others, n)
        sums[1] += dot_doubles(others, counts + start, n)


def split_sizes(const double[::1] squares, const double[::1] counts, double least, int n_threads):
    """Return the columns whose squares are above `least`, and for the others the sum of their
    squares, and of their squares times their counts."""
    cdef int64_t task, n = squares.shape[0]
    cdef double[:, ::1] parts = np.zeros((n_threads, 2 + PADDING))
    marks = np.empty(n, np.uint8)
    cdef uint8_t[::1] above = marks
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        split_range(
            &squares[0], &counts[0], least, task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &above[0], &parts[task, 0],
        )
    return np.flatnonzero(marks.view(bool)), sum(parts[:, 0]), sum(parts[:, 1])


def responses(
    const Record[:, ::1] records, const double[:, :, ::1] state, double step, double[:, ::1] out,
    int n_threads,
):
    """Write d / (1 + d * step * norm) for each output and row, with d = cost * curvature."""
    cdef int64_t i, k
    cdef double d
    for i in prange(out.shape[1], nogil=True, num_threads=n_threads, schedule="static"):
        for k in range(out.shape[0]):
            if state.shape[2] == 1:
                d = records[i, k].curvature * records[i, k].cost
            else:
                d = state[i, 1, k] * (1 - state[i, 1, k]) * records[i, 0].cost
            out[k, i] = d / (1 + d * step * records[i, 0].norm)


def margins(
    const Record[:, ::1] records, const double[:, :, ::1] state, double[:, ::1] out, int n_threads
):
    """Write the rows' own margins."""
    cdef int64_t i, k
    for i in prange(out.shape[1], nogil=True, num_threads=n_threads, schedule="static"):
        for k in range(out.shape[0]):
            out[k, i] = records[i, k].margin if state.shape[2] == 1 else state[i, 0, k]


cdef enum:
    ENTROPY, GAP, CURVATURE, CONDITION, N_TOTALS


cdef vectorised total_rows(
    ScalarLoss loss, const double* targets, const double* offsets, const Record* records,
    const double* state, int64_t n_outputs, int64_t first, int64_t last, double* totals,
) noexcept nogil:
    cdef double terms[N_TOTALS][BLOCK]
    cdef double costs[BLOCK]
    cdef double margins[BLOCK]
    cdef double slopes[BLOCK]
    cdef double curvatures[BLOCK]
    cdef double squares
    cdef const double* q
    cdef const double* own
    cdef const Record* record
    cdef int64_t start, i, k, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for i in range(n):
            record = records + start + i
            costs[i], margins[i] = record.cost, record.margin
            terms[GAP][i], terms[CURVATURE][i] = record.gap, record.curvature
            terms[CONDITION][i] = record.norm * costs[i]
        if n_outputs == 1:
            loss.evaluate(targets + start, margins, n, terms[ENTROPY], slopes, curvatures)
            for i in range(n):
                terms[ENTROPY][i] -= margins[i] * slopes[i]
                terms[CONDITION][i] *= terms[CURVATURE][i] * terms[CURVATURE][i]
            for i in range(n if offsets else 0):
                terms[ENTROPY][i] += offsets[start + i] * slopes[i]
        else:
            for i in range(n):
                q, squares = state + (2 * (start + i) + 1) * n_outputs, 0
                for k in range(n_outputs):
                    squares += q[k] * q[k] * (1 - q[k]) * (1 - q[k])
                terms[ENTROPY][i] = -dot_doubles(q, q - n_outputs, n_outputs)
                terms[CONDITION][i] *= squares
                if offsets:
                    own, k = offsets + (start + i) * n_outputs, <int64_t> targets[start + i]
                    terms[ENTROPY][i] += dot_doubles(q, own, n_outputs) - own[k]
        for i in range(N_TOTALS):
            totals[i] += dot_doubles(terms[i], costs, n)


def totals(
    loss, const double[:, ::1] targets, const double[:, ::1] offsets, const Record[:, ::1] records,
    const double[:, :, ::1] state, int64_t stripe, int n_threads,
):
    """Return the sums of the records' entropies, gaps, curvatures d, and d^2 times the norm.

    An entropy is l(t) - (t - offset) l'(t). Each sum is weighted by the costs, and so is d. Tasks
    take stripes of the rows in turn.
    """
    cdef ScalarLoss scalar = loss if state.shape[2] == 1 else None
    cdef const double* fixed = NULL if offsets is None else <double*> &offsets[0, 0]
    cdef int64_t task, first, n = targets.shape[0], n_lanes = targets.shape[1]
    cdef double[:, ::1] parts = np.zeros((n_threads, N_TOTALS + PADDING))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        first = task * stripe
        while first < n:
            total_rows(
                scalar, &targets[0, 0], fixed, &records[0, 0], &state[0, 0, 0], state.shape[2],
                first * n_lanes, min(first + stripe, n) * n_lanes, &parts[task, 0],
            )
            first = first + n_threads * stripe
    return np.sum(parts[:, :N_TOTALS], axis=0)


cdef enum:
    OWN_SQUARES, APART_SQUARES, PROXIMAL, N_NORMS


cdef struct Move:
    double step
    double next_step
    double most_momentum
    const int64_t* places  # or NULL for all
    const float* shares  # or NULL for ones
    int64_t width  # of the weights
    int64_t n_outputs


cpdef inline double momentum(double step, double most) noexcept nogil:
    """Nesterov's, for a proximal term of 1 / step - 1."""
    cdef double root = sqrt(min(step, 1))
    return min((1 - root) / (1 + root), most)


cdef struct Rates:  # of a run of weights
    double proximities[BLOCK]  # kappa = 1 / step - 1, in the last epoch
    double steps[BLOCK]
    double momenta[BLOCK]


cdef inline void set_rates(Move move, const double* shares, int64_t n, Rates* out) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        out.proximities[i] = 1 / min(move.step * shares[i], 1) - 1
        out.steps[i] = min(move.next_step * shares[i], 1)
        out.momenta[i] = momentum(out.steps[i], move.most_momentum)


cdef inline void recentre_run(
    const Rates* rates, double* weights, double* centre, double* previous, int64_t n, double* norms
) noexcept nogil:
    cdef double own[BLOCK]
    cdef double apart[BLOCK]
    cdef double moved[BLOCK]
    cdef double weight
    cdef int64_t i
    for i in range(n):
        weight = weights[i]
        moved[i] = weight - centre[i]
        apart[i] = rates.proximities[i] * moved[i]
        own[i] = weight + apart[i]
        centre[i] = weight + rates.momenta[i] * (weight - previous[i])
        previous[i] = weight
        weights[i] = centre[i] + rates.steps[i] * (own[i] - centre[i])
    norms[<int> OWN_SQUARES] += dot_doubles(own, own, n)
    norms[<int> APART_SQUARES] += dot_doubles(apart, apart, n)
    norms[<int> PROXIMAL] += dot_doubles(apart, moved, n) / 2


cdef vectorised recentre_range(
    Move move, double* weights, double* centre, double* previous, int64_t first, int64_t last,
    double* norms,
) noexcept nogil:
    cdef double gathered[BLOCK]
    cdef double shares[BLOCK]
    cdef Rates rates
    cdef int64_t start, i, j, n, k = move.n_outputs
    for i in range(BLOCK):
        shares[i] = 1
    set_rates(move, shares, BLOCK, &rates)
    if k > 1:
        for j in range(first, last):
            for start from 0 <= start < k by BLOCK:
                recentre_run(
                    &rates, weights + j * move.width + start, centre + j * k + start,
                    previous + j * k + start, min(<int64_t> BLOCK, k - start), norms,
                )
        return
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        if move.shares:
            for i in range(n):
                shares[i] = move.shares[move.places[start + i] if move.places else start + i]
            set_rates(move, shares, n, &rates)
        if not move.places:
            recentre_run(&rates, weights + start, centre + start, previous + start, n, norms)
            continue
        for i in range(n):
            gathered[i] = weights[move.places[start + i]]
        recentre_run(&rates, gathered, centre + start, previous + start, n, norms)
        for i in range(n):
            weights[move.places[start + i]] = gathered[i]


def recentre(
    double[:, ::1] weights, const float[::1] shares, const int64_t[::1] places,
    double[:, ::1] centre, double[:, ::1] previous, double step, double next_step,
    double most_momentum, int n_threads,
):
    """Move the centre past the weights, which become `previous`, and change the step.

    The weights are centre + min(step * shares, 1) * (w(u) - centre), where no `shares` stand for
    ones. Only one output may have shares, or its centre's columns at `places` among the weights.
    Return ||w(u)||^2, ||w(u) - previous||^2, and the proximal term about the old centre.
    """
    cdef int64_t task, n = centre.shape[0]
    cdef Move move = Move(
        step, next_step, most_momentum, NULL, NULL, weights.shape[1], centre.shape[1]
    )
    if places is not None:
        move.places = &places[0]
    if shares is not None:
        move.shares = &shares[0]
    cdef double[:, ::1] parts = np.zeros((n_threads, N_NORMS + PADDING))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        recentre_range(
            move, &weights[0, 0], &centre[0, 0], &previous[0, 0], task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &parts[task, 0],
        )
    return np.sum(parts[:, :N_NORMS], axis=0)
