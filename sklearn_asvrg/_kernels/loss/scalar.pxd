from libc.stdint cimport int64_t

from .row_losses cimport Loss


cdef class ScalarLoss(Loss):
    cdef void evaluate(
        self, const double* targets, const double* margins, int64_t n, double* values,
        double* slopes, double* curvatures,
    ) noexcept nogil
