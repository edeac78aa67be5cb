cdef extern from "openmp.h" nogil:
    int OPENMP_VERSION
    bint can_release_threads()
    int omp_get_max_threads()
    int omp_get_num_threads()
    int omp_get_thread_limit()
    int omp_get_thread_num()
    void release_idle_threads()

cdef enum:
    MAX_THREADS = 64  # SciPy's OpenBLAS has buffers for this many callers at once.
