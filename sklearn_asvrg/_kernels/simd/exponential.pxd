from libc.math cimport fabs


cdef extern from "exponential.h" nogil:
    double bounded_exp(double x)
    double bounded_expm1(double x)
    double simd_log(double x)
    double simd_log1p(double x)


cdef inline double softplus(double x) noexcept nogil:
    """log(1 + exp(x))"""
    return (x if x > 0 else 0) + simd_log1p(bounded_exp(-fabs(x)))
