from libc.stdint cimport int64_t


cdef extern from "machine.h" nogil:
    void prefetch_bytes(const void* start, int64_t size)

    ctypedef struct Lookahead:
        const char* values
        const int64_t* rows
        int64_t n_rows, row_bytes, fetched

    ctypedef struct omp_lock_t:
        pass
    void omp_init_lock(omp_lock_t* lock)
    void omp_destroy_lock(omp_lock_t* lock)
    void omp_set_lock(omp_lock_t* lock)
    void omp_unset_lock(omp_lock_t* lock)

    unsigned flush_denormals()  # returns the thread's mode, for `restore_denormals`
    void restore_denormals(unsigned mode)
