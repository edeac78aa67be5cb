"""The loss of a support vector machine."""

import numpy as np

from libc.stdint cimport int64_t

from .scalar cimport ScalarLoss


cdef class SquaredHinge(ScalarLoss):
    """max(0, 1 - sign z)^2, where the sign is -1 for a target of 0, and 1 for a target of 1.

    Its second derivative jumps at the kink. This is Mangasarian's generalised one (2002).
    """

    saturates = True

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef double sign, shortfall
        cdef int64_t i
        for i in range(n):
            sign = 2 * targets[i] - 1
            shortfall = max(1 - sign * margins[i], 0)
            slopes[i] = -2 * sign * shortfall
            curvatures[i] = 2 if shortfall > 0 else 0
        if values:
            for i in range(n):
                values[i] = slopes[i] * slopes[i] / 4

    def best_intercepts(self, targets, weights):
        return np.array([2 * (weights @ targets) / weights.sum() - 1])
