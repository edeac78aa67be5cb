"""Any convex loss l(z) of one margin, from its value and two derivatives.

Its least value must not be negative, as `tol` is relative to the objective.
"""

import numpy as np

from .row_losses import RowLosses

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..simd cimport dot_doubles, sum_doubles
from .row_losses cimport BLOCK, Directions, State, along

cdef enum:
    VALUES, CURVATURES, N_CACHED  # The cache's lines. Both are weighted.

cdef enum:
    N_REACHES = 4

# How far a margin is followed, in multiples of its shift, to find the slope that the tangent gives.
cdef double[N_REACHES] REACHES = [1.06, 1.5, 4, 64]
# A value or a slope is exact to within this fraction of its terms.
cdef double ROUNDING = 4 * DBL_EPSILON


cdef struct Block:  # A loss at some rows' margins, times their weights.
    double margins[BLOCK]
    double values[BLOCK]
    double slopes[BLOCK]
    double curvatures[BLOCK]


cdef inline void evaluate_moved(
    ScalarLoss loss, const State* state, int64_t first, int64_t n, const double* shifts,
    double reach, Block* moved,
) noexcept nogil:
    cdef const double* weights = state.weights + first
    cdef int64_t i
    for i in range(n):
        moved.margins[i] = state.margins[first + i] + reach * shifts[i]
    loss.evaluate(
        state.targets + first, moved.margins, n, moved.values, moved.slopes, moved.curvatures
    )
    for i in range(n):
        moved.values[i] *= weights[i]
        moved.slopes[i] *= weights[i]
        moved.curvatures[i] *= weights[i]


cdef class ScalarLoss(Loss):
    """A subclass defines `evaluate`. Every route of the solver takes the loss from there."""

    def __init__(self):
        self.n_outputs, self.n_cached = 1, N_CACHED

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        """Write l, l' and l'' for n rows. `values` is NULL if they are not wanted."""

    def usual_curvature(self, targets):
        rows = RowLosses(self, targets[:BLOCK], np.ones(len(targets[:BLOCK])), 1)
        rows.margins[:] = 0
        rows.update()
        return rows.second_derivatives().mean()

    cdef double update(self, const State* state, int64_t first, int64_t n) noexcept nogil:
        cdef const double* weights = state.weights + first
        cdef double* values = state.cache + VALUES * state.n_rows + first
        cdef double* curvatures = state.cache + CURVATURES * state.n_rows + first
        cdef double* slopes = state.residuals + first
        cdef int64_t i
        self.evaluate(state.targets + first, state.margins + first, n, values, slopes, curvatures)
        for i in range(n):
            values[i] *= weights[i]
        for i in range(n):
            slopes[i] *= weights[i]
        for i in range(n):
            curvatures[i] *= weights[i]
        return sum_doubles(values, n)

    cdef void second_derivatives(
        self, const State* state, int64_t first, int64_t n, double* out
    ) noexcept nogil:
        memcpy(out + first, state.cache + CURVATURES * state.n_rows + first, 8 * n)

    cdef void add_curvature(
        self, const State* state, int64_t first, int64_t n, Directions directions, double* out,
        double* work,
    ) noexcept nogil:
        cdef const double* curvatures = state.cache + CURVATURES * state.n_rows + first
        cdef const double* margins
        cdef double weighted[BLOCK]
        cdef int64_t a, b, i, m = directions.count
        for a in range(m):
            margins = along(state, directions, a, 0, first)
            for i in range(n):
                weighted[i] = curvatures[i] * margins[i]
            for b in range(a + 1):
                out[a * m + b] += dot_doubles(weighted, along(state, directions, b, 0, first), n)
            out[m * m + a] += dot_doubles(margins, state.residuals + first, n)

    cdef double change(
        self, const State* state, int64_t first, int64_t n, const double* shifts
    ) noexcept nogil:
        """The values' difference loses its digits over a short shift d. Hermite's quadrature,

            d (l'(z) + l'(z + d)) / 2 + d^2 (l''(z) - l''(z + d)) / 12,

        keeps them. It is taken wherever the two agree to within the difference's rounding.
        """
        cdef const double* values = state.cache + VALUES * state.n_rows + first
        cdef const double* curvatures = state.cache + CURVATURES * state.n_rows + first
        cdef const double* slopes = state.residuals + first
        cdef double changes[BLOCK]
        cdef double difference, integral, rounding, bend
        cdef Block moved
        cdef int64_t i
        evaluate_moved(self, state, first, n, shifts, 1, &moved)
        for i in range(n):
            difference = moved.values[i] - values[i]
            bend = shifts[i] * (curvatures[i] - moved.curvatures[i]) * (1.0 / 12)
            integral = shifts[i] * ((slopes[i] + moved.slopes[i]) / 2 + bend)
            rounding = values[i] + moved.values[i] + fabs(moved.margins[i] * moved.slopes[i])
            changes[i] = (
                integral if fabs(integral - difference) <= ROUNDING * rounding else difference
            )
        return sum_doubles(changes, n)

    cdef double tangent(
        self, const State* state, int64_t first, int64_t n, const double* shifts, double* out
    ) noexcept nogil:
        """The tangent gives the slope u = l'(z) + l''(z) d. Its margin t need not be found.

        The divergence is convex in u, and 0 at l'(z). So if a margin beyond t has a slope that is
        1 / f times as far from l'(z), then f times its divergence bounds that of u. If the loss has
        no such slope, the farthest margin's own slope is taken for u.
        """
        cdef const double* values = state.cache + VALUES * state.n_rows + first
        cdef const double* curvatures = state.cache + CURVATURES * state.n_rows + first
        cdef const double* slopes = state.residuals + first
        cdef const double* margins = state.margins + first
        cdef double divergences[BLOCK]
        cdef double residuals[BLOCK]
        cdef double is_open[BLOCK]  # 1 until a margin beyond the row's t is found
        cdef double wanted, reached, distance, rise, divergence, fraction, residual
        cdef double curvature, rounding
        cdef bint is_beyond
        cdef Block moved
        cdef int64_t i, attempt
        for i in range(n):
            is_open[i], divergences[i], residuals[i] = 1, 0, 0
        for attempt in range(N_REACHES):
            evaluate_moved(self, state, first, n, shifts + first, REACHES[attempt], &moved)
            for i in range(n):
                wanted, reached = curvatures[i] * shifts[first + i], moved.slopes[i] - slopes[i]
                distance = moved.margins[i] - margins[i]
                rise = moved.slopes[i] * distance
                divergence = values[i] - moved.values[i] + rise
                divergence += ROUNDING * (values[i] + moved.values[i] + fabs(rise))
                # Convexity keeps it within these limits, which do not cancel.
                divergence = max(min(divergence, reached * distance), 0)
                # Past a kink the slope is exact, and u must not overshoot it.
                curvature = min(curvatures[i], moved.curvatures[i])
                rounding = ROUNDING * (fabs(slopes[i]) + fabs(curvature * margins[i]))
                is_beyond = fabs(wanted) <= fabs(reached) + rounding
                fraction = min(fabs(wanted) / (fabs(reached) + 1e-300), 1)
                residual = slopes[i] + wanted if is_beyond else moved.slopes[i]
                divergences[i] = fraction * divergence if is_open[i] else divergences[i]
                residuals[i] = residual if is_open[i] else residuals[i]
                is_open[i] = 0 if is_beyond else is_open[i]
            if not sum_doubles(is_open, n):
                break
        memcpy(out + first, residuals, 8 * n)
        return sum_doubles(divergences, n)


cdef class PythonLoss(ScalarLoss):
    """A loss in NumPy, for trying one out without a compiler. It holds the GIL, and so is slow.

    A subclass defines `derivatives(targets, margins)`, which returns l, l' and l'' as arrays.
    """

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        with gil:
            write_derivatives(self, targets, margins, n, values, slopes, curvatures)


cdef write_derivatives(
    loss, const double* targets, const double* margins, int64_t n, double* values, double* slopes,
    double* curvatures,
):
    cdef double[:, ::1] given = np.empty((2, n))
    memcpy(&given[0, 0], targets, 8 * n)
    memcpy(&given[1, 0], margins, 8 * n)
    cdef double[:, ::1] lines = np.array(loss.derivatives(*np.asarray(given)), float)
    if values:
        memcpy(values, &lines[0, 0], 8 * n)
    memcpy(slopes, &lines[1, 0], 8 * n)
    memcpy(curvatures, &lines[2, 0], 8 * n)
