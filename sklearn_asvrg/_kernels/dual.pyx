"""Coordinate ascent on the dual of two-class logistic regression with a proximal term.

Each row has a share in (0, 1), the sigmoid of minus its logit. The shares' own weights are
sum_i cost_i * share_i * x_i, where a cost has its label's sign. The weights that the rows see are
`pull` times those plus 1 - `pull` times a centre.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .exponential cimport bounded_exp, simd_log1p, softplus
from .rows cimport Matrix, row_start
from .simd cimport dot_doubles, prefetch, sum_doubles, vectorised
from .sparse_rows cimport (
    Row,
    SparseRows,
    Surveyed,
    merged_row,
    row_add,
    row_at,
    row_dot,
    row_from,
    row_prefetch,
)
from .tasks cimport scramble, task_start

cdef enum:
    BLOCK = 256
    RECORDS_AHEAD = 12  # rows between asking memory for something and needing it
    VALUES_AHEAD = 4
    PREFETCHED_BYTES = 1024  # the processor finds the rest of a longer row by itself
    NEWTON_STEPS = 60  # enough for any cost below 1e25

# A logit this close to its root is as good as exact: the other rows will move the root further.
cdef double CLOSE_ENOUGH = 0.05
cdef double ALMOST_ONE = 1 - 2.0**-53


cdef struct Record:  # one cache line, since rows are visited in a random order
    int64_t start
    int32_t length
    float norm  # squared
    double common
    double cost
    double logit
    double share
    double margin  # at the last visit, before its update
    double share_before

RECORD = np.dtype(
    [("start", "i8"), ("length", "i4"), ("norm", "f4")]
    + [(name, "f8") for name in ("common", "cost", "logit", "share", "margin", "share_before")]
)


cdef vectorised describe_rows(
    const Surveyed* X, const int32_t* labels, const double* weights, double C, int64_t first,
    int64_t last, Record* records, int64_t* scratch,
) noexcept nogil:
    cdef int64_t i
    cdef Row row, merged
    cdef double norm
    for i in range(first, last):
        row = row_at(X, i)
        if X.ordered and not row.values:
            norm = row.length * row.factor * row.factor
        else:
            merged = merged_row(X, i, scratch)
            norm = dot_doubles(<double*> merged.values, <double*> merged.values, merged.length)
        records[i] = Record(
            row_start(&X.matrix, i), row.length, norm, X.common[i],
            C * weights[i] * (2 * labels[i] - 1), 300, 0, 0, 0,
        )


def describe(
    SparseRows X, const int32_t[::1] labels, const double[::1] weights, double C,
    Record[::1] records, int n_threads,
):
    """Fill in each row's record, with a share of 0."""
    cdef int64_t task, n = records.shape[0]
    cdef int64_t[:, ::1] scratch = X.scratch(n_threads)
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        describe_rows(
            &X.surveyed, &labels[0], &weights[0], C, task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &records[0], &scratch[task, 0],
        )


def shuffle(uint32_t[::1] order, uint64_t seed):
    cdef int64_t i, other
    with nogil:
        for i in range(order.shape[0]):
            other = (scramble((seed << 32) + i) >> 32) * (i + 1) >> 32
            order[i], order[other] = order[other], order[i]


cdef inline Row row_of(const Matrix* X, const Record* record) noexcept nogil:
    return row_from(X, record.start, record.length, record.common)


cdef inline void prefetch_bytes(const void* start, int64_t size) noexcept nogil:
    cdef int64_t offset
    for offset in range(0, min(size + 63, <int64_t> PREFETCHED_BYTES), 64):
        prefetch(<const char*> start + offset)


cdef inline void solve_row(Record* record, double stiffness) noexcept nogil:
    """Newton's method on logit = margin + stiffness * (share - share_before)."""
    cdef double logit = record.logit, share = record.share, before = share
    cdef double rest = record.margin - logit, slope = 1 + stiffness * share * (1 - share)
    # The equation bends one way on each side of 0, so steps on the root's side always converge.
    cdef double side = record.margin + stiffness * (0.5 - before)
    cdef int _
    for _ in range(NEWTON_STEPS):
        logit += rest / slope
        logit = logit if logit * side > 0 else 0
        share = 1 / (1 + bounded_exp(logit))
        rest = record.margin + stiffness * (share - before) - logit
        slope = 1 + stiffness * share * (1 - share)
        if fabs(rest) <= CLOSE_ENOUGH * slope:
            break
    record.logit, record.share = logit, share


cdef vectorised visit_rows(
    const Matrix* X, Record* records, const uint32_t* order, int64_t n, double pull,
    double intercept_pull, double* weights,
) noexcept nogil:
    cdef double intercept = weights[X.n_columns], change
    cdef Record* record
    cdef Row row
    cdef int64_t i
    for i in range(n):
        if i + RECORDS_AHEAD < n:
            prefetch(records + order[i + RECORDS_AHEAD])
            row = row_of(X, records + order[i + VALUES_AHEAD])
            prefetch_bytes(row.columns, row.length * (8 if row.wide else 4))
            if row.values:
                prefetch_bytes(row.values, row.length * (4 if row.single else 8))
        record = records + order[i]
        row = row_of(X, record)
        record.margin = (row_dot(row, weights) + intercept) * (1 if record.cost > 0 else -1)
        record.share_before = record.share
        if i + 1 < n:
            row_prefetch(row_of(X, records + order[i + 1]), weights)
        solve_row(record, fabs(record.cost) * (pull * record.norm + intercept_pull))
        change = record.cost * (record.share - record.share_before)
        row_add(row, pull * change, weights)
        intercept += intercept_pull * change
    weights[X.n_columns] = intercept


def visit(
    SparseRows X, Record[::1] records, const uint32_t[::1] order, double pull,
    double intercept_pull, double[::1] weights,
):
    """Maximise over the shares of some rows in turn, and keep the weights up to date."""
    with nogil:
        visit_rows(
            &X.matrix, &records[0], &order[0], order.shape[0], pull, intercept_pull, &weights[0]
        )


cdef enum:
    ENTROPY, LAGRANGIAN, POSITIVE_SHARES, NEGATIVE_SHARES, CURVATURE, STIFFNESS, N_TOTALS


cdef vectorised total_rows(
    const Record* records, int64_t first, int64_t last, double* totals
) noexcept nogil:
    cdef double terms[N_TOTALS][BLOCK]
    cdef double cost, share, curvature
    cdef const Record* record
    cdef int64_t start, i, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for i in range(n):
            record = records + start + i
            terms[ENTROPY][i], terms[LAGRANGIAN][i] = record.logit, record.margin
            terms[POSITIVE_SHARES][i], terms[NEGATIVE_SHARES][i] = record.cost, record.share
            terms[CURVATURE][i], terms[STIFFNESS][i] = record.share_before, record.norm
        for i in range(n):
            cost, share = fabs(terms[POSITIVE_SHARES][i]), terms[NEGATIVE_SHARES][i]
            curvature = cost * share * (1 - share)
            terms[ENTROPY][i] = cost * (softplus(-terms[ENTROPY][i]) + share * terms[ENTROPY][i])
            terms[LAGRANGIAN][i] = cost * (
                softplus(-terms[LAGRANGIAN][i]) + terms[CURVATURE][i] * terms[LAGRANGIAN][i]
            )
            terms[POSITIVE_SHARES][i] = cost * share if terms[POSITIVE_SHARES][i] > 0 else 0
            terms[NEGATIVE_SHARES][i] = cost * share - terms[POSITIVE_SHARES][i]
            terms[CURVATURE][i] = curvature
            terms[STIFFNESS][i] *= curvature * curvature
        for i in range(N_TOTALS):
            totals[i] += sum_doubles(terms[i], n)


def totals(const Record[::1] records, int n_threads):
    """Return sums over the rows, each weighted by its cost.

    They are: the shares' entropy; loss + share * margin at the last visit; each class's shares; the
    curvatures d = share * (1 - share); and d * (cost * d * norm).
    """
    cdef int64_t task, n = records.shape[0]
    cdef double[:, ::1] parts = np.zeros((n_threads, N_TOTALS))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        total_rows(
            &records[0], task_start(n, task, n_threads), task_start(n, task + 1, n_threads),
            &parts[task, 0],
        )
    return np.sum(parts, axis=0).tolist()


cdef vectorised scale_rows(
    const Record* records, double negative, double positive, int64_t first, int64_t last,
    double* out, double* entropy,
) noexcept nogil:
    cdef double shares[BLOCK]
    cdef double share, total = 0
    cdef int64_t start, i, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for i in range(n):
            out[start + i], shares[i] = records[start + i].cost, records[start + i].share
        for i in range(n):
            share = min(shares[i] * (positive if out[start + i] > 0 else negative), ALMOST_ONE)
            shares[i] = -fabs(out[start + i]) * (
                share * simd_log1p(max(share - 1, -ALMOST_ONE)) + (1 - share) * simd_log1p(-share)
            )
            out[start + i] *= share
        total += sum_doubles(shares, n)
    entropy[0] = total


def scaled_shares(
    const Record[::1] records, double negative, double positive, double[::1] out, int n_threads
):
    """Write cost * share with each class's shares scaled, and return those shares' entropy."""
    cdef int64_t task, n = records.shape[0]
    cdef double[::1] parts = np.empty(n_threads)
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        scale_rows(
            &records[0], negative, positive, task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &out[0], &parts[task],
        )
    return sum(parts)


cdef struct Move:
    double pull
    double next_pull
    double momentum


cdef vectorised recentre_range(
    Move move, double* weights, double* centre, double* previous, int64_t first, int64_t last,
    double* norms,
) noexcept nogil:
    cdef double own[BLOCK]
    cdef double apart[BLOCK]
    cdef double weight, lead, stretch = 1 / move.pull - 1
    cdef int64_t start, i, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for i in range(n):
            weight = weights[start + i]
            apart[i] = stretch * (weight - centre[start + i])
            own[i] = weight + apart[i]
            centre[start + i] = lead = weight + move.momentum * (weight - previous[start + i])
            previous[start + i] = weight
            weights[start + i] = lead + move.next_pull * (own[i] - lead)
        norms[0] += dot_doubles(own, own, n)
        norms[1] += dot_doubles(apart, apart, n)


def recentre(
    double[::1] weights, double[::1] centre, double[::1] previous, double pull, double next_pull,
    double momentum, int n_threads,
):
    """Move the centre past the weights, which become `previous`, and change the pull.

    Return the squared norm of the shares' own weights, and their squared distance from `previous`.
    """
    cdef int64_t task, n = centre.shape[0]
    cdef Move move = Move(pull, next_pull, momentum)
    cdef double[:, ::1] parts = np.zeros((n_threads, 16))  # wide, to keep tasks off one cache line
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        recentre_range(
            move, &weights[0], &centre[0], &previous[0], task_start(n, task, n_threads),
            task_start(n, task + 1, n_threads), &parts[task, 0],
        )
    return sum(parts[:, 0]), sum(parts[:, 1])
