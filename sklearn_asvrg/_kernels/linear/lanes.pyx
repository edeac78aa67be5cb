"""Several problems of one output each, on the same rows and under the same loss. Each is a lane.

What belongs to rows is (n_lanes, n_rows), and a vector is (n_columns + 1, n_lanes), as a pass over
X takes them. A lane steps within three directions: a new one, its last step, and its intercept.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t

from ..loss.row_losses cimport BLOCK, Directions, Loss, State, along
from ..simd cimport dot_doubles, sum_doubles, vectorised

cdef enum:
    SPAN = 3
    MAX_NEWTON_STEPS = 5
    MAX_HALVINGS = 40

# Newton's steps within the span end once the next would gain this fraction of what the first did.
cdef double LEAST_GAIN = 0.02
# A direction depends on the earlier ones if they leave under this fraction of its curvature.
cdef double DEPENDENT = 1e-10
# A sum over the rows is exact to this fraction.
cdef double ROUNDING = 1e-14


cdef struct Quadratic:  # As `Loss.add_curvature` writes it.
    double hessian[SPAN][SPAN]  # a lower triangle
    double slopes[SPAN]


cdef double newton_step(Quadratic q, double* step) noexcept nogil:
    """Write the quadratic's minimiser, by Gaussian elimination. Return twice what it gains."""
    cdef int a, b, c
    cdef double gain = 0, factor
    cdef double diagonal[SPAN]
    for a in range(SPAN):
        diagonal[a], step[a] = q.hessian[a][a], 0
    for a in range(SPAN):
        if q.hessian[a][a] > DEPENDENT * diagonal[a]:
            for b in range(a + 1, SPAN):
                factor = q.hessian[b][a] / q.hessian[a][a]
                q.slopes[b] -= factor * q.slopes[a]
                for c in range(a + 1, b + 1):
                    q.hessian[b][c] -= factor * q.hessian[c][a]
    for a in reversed(range(<int> SPAN)):
        if q.hessian[a][a] > DEPENDENT * diagonal[a]:
            gain += q.slopes[a] * q.slopes[a] / q.hessian[a][a]
            step[a] = -q.slopes[a]
            for b in range(a + 1, SPAN):
                step[a] -= q.hessian[b][a] * step[b]
            step[a] /= q.hessian[a][a]
    return gain


cdef double add_penalty(const Quadratic* penalty, const double* step, Quadratic* to) noexcept nogil:
    """Add the penalty's derivatives after a step. Return how much it has changed by then."""
    cdef int a, b
    cdef double slope, change = 0
    for a in range(SPAN):
        slope = penalty.slopes[a]
        for b in range(SPAN):
            slope += penalty.hessian[max(a, b)][min(a, b)] * step[b]
            to.hessian[a][b] += penalty.hessian[a][b]
        to.slopes[a] += slope
        change += (slope + penalty.slopes[a]) / 2 * step[a]
    return change


cdef vectorised combine(
    const State* state, Directions span, const double* step, int64_t first, int64_t n, bint adds,
    double* out,
) noexcept nogil:
    cdef const double* new = along(state, span, 0, 0, first)
    cdef const double* last = along(state, span, 1, 0, first)
    cdef double a = step[0], b = step[1], c = step[2]
    cdef int64_t i
    if adds:
        for i in range(n):
            out[i] += a * new[i] + b * last[i] + c
    else:
        for i in range(n):
            out[i] = a * new[i] + b * last[i] + c


cdef class LaneLosses:
    """Call `update` once `margins` are written. Before `descend`, write the `new` directions'.

    `losses` are each lane's, `totals` the sum of its rows' curvatures, and `squares` of their
    squares.
    """

    cdef readonly Loss loss
    cdef int n_threads
    cdef readonly const double[:, ::1] targets, weights
    cdef double[:, :, ::1] lines, cache
    cdef double[:, ::1] directions, sums
    cdef readonly object margins, residuals, new, losses, totals, squares

    def __init__(self, Loss loss, targets, weights, bint fit_intercept, int n_threads):
        n_lanes, n_rows = targets.shape
        self.loss, self.n_threads = loss, n_threads
        self.targets, self.weights = targets, weights
        self.cache = np.empty((n_lanes, loss.n_cached, n_rows))
        self.lines = lines = np.empty((2, n_lanes, n_rows))
        self.sums = sums = np.zeros((3, n_lanes))
        # Each lane's new direction, then each lane's last step, and then the intercept's.
        self.directions = directions = np.zeros((2 * n_lanes + 1, n_rows))
        directions[2 * n_lanes] = fit_intercept
        self.margins, self.residuals = lines
        self.losses, self.totals, self.squares = sums
        self.new = directions[:n_lanes]

    def update(self):
        """Return the sum of the `losses`."""
        cdef int64_t lane
        for lane in prange(self.targets.shape[0], nogil=True, num_threads=self.n_threads):
            self.update_lane(lane)
        return self.losses.sum()

    def second_derivatives(self):
        """Return those of the last `update`, before any `new` directions are written."""
        return self.new.copy()

    def descend(self, const uint8_t[::1] moving, const double[:, :, ::1] penalties):
        """Minimise the `moving` lanes' objectives within their spans, and return the steps.

        Each lane's penalty is a lower triangle of its Hessian in the span, above a row of slopes.
        """
        cdef int64_t lane
        cdef double[:, ::1] steps = np.zeros((moving.shape[0], SPAN))
        for lane in prange(
            moving.shape[0], nogil=True, num_threads=self.n_threads, schedule="dynamic"
        ):
            if moving[lane]:
                self.descend_lane(lane, <const Quadratic*> &penalties[lane, 0, 0], &steps[lane, 0])
        return steps.base

    def tangent_residuals(self, const double[::1] shifts):
        """As `RowLosses` does, for a shift of each intercept. It writes over `residuals`."""
        cdef int64_t lane
        cdef double[::1] divergences = np.empty(shifts.shape[0])
        for lane in prange(shifts.shape[0], nogil=True, num_threads=self.n_threads):
            divergences[lane] = self.tangent_lane(lane, shifts[lane])
        return divergences.base

    cdef State state_of(self, int64_t lane) noexcept nogil:
        return State(
            self.targets.shape[1], 1, &self.targets[lane, 0], &self.weights[lane, 0],
            &self.lines[0, lane, 0], &self.lines[1, lane, 0], &self.cache[lane, 0, 0],
        )

    cdef void update_lane(self, int64_t lane) noexcept nogil:
        cdef State state = self.state_of(lane)
        cdef int64_t first
        cdef double loss = 0
        for first from 0 <= first < state.n_rows by BLOCK:
            loss += self.loss.update(&state, first, min(<int64_t> BLOCK, state.n_rows - first))
        self.arrive(lane, loss)

    cdef void arrive(self, int64_t lane, double loss) noexcept nogil:
        """The lane's new direction is spent, so its line has room for the curvatures."""
        cdef State state = self.state_of(lane)
        cdef double* curvatures = &self.directions[lane, 0]
        self.loss.second_derivatives(&state, 0, state.n_rows, curvatures)
        self.sums[0, lane], self.sums[1, lane] = loss, sum_doubles(curvatures, state.n_rows)
        self.sums[2, lane] = dot_doubles(curvatures, curvatures, state.n_rows)

    cdef double measure(
        self, const State* state, Directions span, const double* move, Quadratic* out
    ) noexcept nogil:
        """Write the loss's derivatives in the span. With a `move`, return the loss after it."""
        cdef int64_t first, n
        cdef double loss = 0
        for n in range(SPAN * (SPAN + 1)):
            (<double*> out)[n] = 0
        for first from 0 <= first < state.n_rows by BLOCK:
            n = min(<int64_t> BLOCK, state.n_rows - first)
            if move:
                combine(state, span, move, first, n, True, state.margins + first)
                loss += self.loss.update(state, first, n)
            self.loss.add_curvature(state, first, n, span, <double*> out, NULL)
        return loss

    cdef void descend_lane(
        self, int64_t lane, const Quadratic* penalty, double* step
    ) noexcept nogil:
        cdef State state = self.state_of(lane)
        cdef int64_t a, turn, attempt, n_lanes = self.targets.shape[0]
        cdef int64_t[SPAN] slots = [lane, n_lanes + lane, 2 * n_lanes]
        cdef Directions span = Directions(&self.directions[0, 0], &slots[0], SPAN)
        cdef Quadratic here
        cdef double move[SPAN]
        cdef double loss = self.sums[0, lane], value = loss, before, gain, first_gain = 0
        self.measure(&state, span, NULL, &here)
        add_penalty(penalty, step, &here)
        for turn in range(MAX_NEWTON_STEPS):
            gain = newton_step(here, move)
            if not turn:
                first_gain = gain
            if not gain > LEAST_GAIN * first_gain:
                break
            before = value
            for attempt in range(MAX_HALVINGS):
                for a in range(SPAN):
                    step[a] += move[a]
                loss = self.measure(&state, span, move, &here)
                value = loss + add_penalty(penalty, step, &here)
                if value <= before + ROUNDING * fabs(before):
                    break
                for a in range(SPAN):  # Go half of the way back to where the turn began.
                    move[a] *= 0.5 if attempt else -0.5
        combine(&state, span, step, 0, state.n_rows, False, &self.directions[n_lanes + lane, 0])
        self.arrive(lane, loss)

    cdef double tangent_lane(self, int64_t lane, double shift) noexcept nogil:
        cdef State state = self.state_of(lane)
        cdef double* shifts = &self.directions[lane, 0]
        cdef int64_t first, n
        cdef double divergence = 0
        for n in range(state.n_rows):
            shifts[n] = shift
        for first from 0 <= first < state.n_rows by BLOCK:
            n = min(<int64_t> BLOCK, state.n_rows - first)
            divergence += self.loss.tangent(&state, first, n, shifts, state.residuals)
        return divergence


def add_ridge(double[:, ::1] gradients, const double[:, ::1] points, double l2):
    """Add the ridge's gradient in the weights. Return the squared norms of both, there."""
    cdef int64_t j, lane
    cdef double[:, ::1] norms = np.zeros((2, points.shape[1]))
    with nogil:
        for j in range(points.shape[0] - 1):
            for lane in range(points.shape[1]):
                gradients[j, lane] += l2 * points[j, lane]
                norms[0, lane] += gradients[j, lane] * gradients[j, lane]
                norms[1, lane] += points[j, lane] * points[j, lane]
    return norms.base


def scale_centred(
    const double[:, ::1] gradients, const double[::1] means, const double[::1] variances,
    const double[::1] totals, const double[::1] ridges, double[:, ::1] out,
):
    """out = (gradient - mean * the intercept's) / (total * variance + ridge), in the weights."""
    cdef int64_t j, lane, last = gradients.shape[0] - 1
    with nogil:
        for j in range(last):
            for lane in range(gradients.shape[1]):
                out[j, lane] = (
                    (gradients[j, lane] - means[j] * gradients[last, lane])
                    / (totals[lane] * variances[j] + ridges[lane])
                )


def overlaps(const double[:, ::1] new, const double[:, ::1] last, const double[:, ::1] points):
    """Return the weights' inner products: new'new, last'new, last'last, w'new and w'last."""
    cdef int64_t j, lane
    cdef double[:, ::1] sums = np.zeros((5, points.shape[1]))
    with nogil:
        for j in range(points.shape[0] - 1):
            for lane in range(points.shape[1]):
                sums[0, lane] += new[j, lane] * new[j, lane]
                sums[1, lane] += last[j, lane] * new[j, lane]
                sums[2, lane] += last[j, lane] * last[j, lane]
                sums[3, lane] += points[j, lane] * new[j, lane]
                sums[4, lane] += points[j, lane] * last[j, lane]
    return sums.base


def advance(
    const double[:, ::1] new, double[:, ::1] last, double[:, ::1] points,
    const double[:, ::1] steps,
):
    """Take each lane's step, which becomes its `last`. `steps` has a row for each direction."""
    cdef int64_t j, lane, intercept = points.shape[0] - 1
    with nogil:
        for j in range(points.shape[0]):
            for lane in range(points.shape[1]):
                last[j, lane] = steps[0, lane] * new[j, lane] + steps[1, lane] * last[j, lane]
                points[j, lane] += last[j, lane]
        for lane in range(points.shape[1]):
            last[intercept, lane] += steps[2, lane]
            points[intercept, lane] += steps[2, lane]
