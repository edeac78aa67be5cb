cdef void factor_unit(
    double* block, int size, int stride, double* scales, int n_threads
) noexcept nogil
cdef void solve_unit(
    const double* factor, int size, int stride, const double* scales, double* vector
) noexcept nogil
