"""The losses of regression: half the deviance of a target y from its mean."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..simd.exponential cimport bounded_exp, bounded_expm1, simd_log
from .row_losses cimport BLOCK
from .scalar cimport ScalarLoss


cdef class SquaredError(ScalarLoss):
    """(z - y)^2 / 2"""

    is_quadratic = True

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef int64_t i
        for i in range(n):
            slopes[i], curvatures[i] = margins[i] - targets[i], 1
        if values:
            for i in range(n):
                values[i] = slopes[i] * slopes[i] / 2

    def best_intercepts(self, targets, weights):
        return np.array([weights @ targets / weights.sum()])


cdef inline void tweedie(
    double power, const double* targets, const double* margins, int64_t n, double* values,
    double* slopes, double* curvatures,
) noexcept nogil:
    """With a = 2 - power, b = 1 - power and d = z - log(y), the loss is

        y^a (expm1(a d) / a - expm1(b d) / b),

    which keeps its digits near its minimum. A term whose a or b is 0 is d.
    """
    cdef double a = 2 - power, b = 1 - power
    cdef double log_target, distance, scale, mean_power, rise, fall
    cdef bint is_positive
    cdef int64_t i
    for i in range(n):
        is_positive = targets[i] > 0
        log_target = simd_log(targets[i] if is_positive else 1)
        distance = margins[i] - log_target
        if power == 2:
            scale, mean_power, rise = 1, 1, 0
        else:
            scale = targets[i] if power == 1 else bounded_exp(a * log_target)
            scale = scale if is_positive else 0
            mean_power = bounded_exp(a * margins[i])
            rise = scale * bounded_expm1(a * distance)
            rise = rise if is_positive & (fabs(a * distance) < 1) else mean_power - scale
        if power == 1:
            fall, curvatures[i] = 0, mean_power
        else:
            fall = scale * bounded_expm1(b * distance)
            curvatures[i] = a * mean_power - b * scale * bounded_exp(b * distance)
        slopes[i] = rise - fall
        rise = distance if power == 2 else rise / a
        fall = scale * distance if power == 1 else fall / b
        values[i] = max(rise - fall, 0)


cdef class Tweedie(ScalarLoss):
    """The mean is exp(z), and the variance goes with its `power`, which is from 1 to 2.

    A power of 1 is Poisson's loss, and 2 is the Gamma loss, whose y must be above 0. Beyond that
    range the loss would not be convex in z (Jorgensen, JRSS B 1987).
    """

    cdef readonly double power

    def __init__(self, power):
        super().__init__()
        self.power = power

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef double unwanted[BLOCK]
        if not values:
            values = unwanted
        # Each call is inlined, so that no loop has a branch.
        if self.power == 1:
            tweedie(1, targets, margins, n, values, slopes, curvatures)
        elif self.power == 2:
            tweedie(2, targets, margins, n, values, slopes, curvatures)
        else:
            tweedie(self.power, targets, margins, n, values, slopes, curvatures)

    def best_intercepts(self, targets, weights):
        return np.log([weights @ targets / weights.sum()])

    def usual_curvature(self, targets):
        return targets.mean() ** (2 - self.power)
