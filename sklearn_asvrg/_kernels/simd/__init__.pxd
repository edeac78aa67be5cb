from libc.stdint cimport int64_t


cdef extern from "simd.h" nogil:
    # The return type of a void function that holds hot loops. All that it calls is inlined.
    ctypedef void vectorised "VECTORISED void"

    const char* INSTRUCTION_SET  # that this copy of the module was compiled for
    void prefetch(const void* address)
    void prefetch_far(const void* address)
    double dot_doubles(const double* a, const double* b, int64_t n)
    double dot_floats(const float* a, const float* b, int64_t n)
    double sum_doubles(const double* a, int64_t n)
