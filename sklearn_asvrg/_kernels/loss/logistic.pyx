"""The loss of logistic regression with two classes."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..simd.exponential cimport bounded_exp, simd_log1p
from .scalar cimport ScalarLoss


cdef inline void log_loss(
    const double* targets, const double* margins, int64_t n, double* values, double* slopes,
    double* curvatures,
) noexcept nogil:
    cdef double sign, against, odds, likelier
    cdef int64_t i
    for i in range(n):
        sign = 1 - 2 * targets[i]
        against = sign * margins[i]  # the log-odds of the class that the row does not have
        odds = bounded_exp(-fabs(against))
        likelier = 1 / (1 + odds)
        slopes[i] = sign * likelier * (1 if against > 0 else odds)
        curvatures[i] = odds * likelier * likelier
        if values:
            values[i] = max(against, 0) + simd_log1p(odds)


cdef class LogLoss(ScalarLoss):
    """log(1 + exp(z)) - y z, for a target y of 0 or 1."""

    saturates = True

    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        # Each call is inlined, so that neither loop has a branch.
        if values:
            log_loss(targets, margins, n, values, slopes, curvatures)
        else:
            log_loss(targets, margins, n, NULL, slopes, curvatures)

    def best_intercepts(self, targets, weights):
        return np.log([weights @ targets / (weights @ (1 - targets))])
