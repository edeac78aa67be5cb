from libc.stdint cimport int64_t


cdef extern from "phases.h" nogil:
    ctypedef struct Task:
        pass

    int64_t next_task(Task* tasks, int64_t n_tasks, int64_t phase, int64_t own, int64_t* patience)
    void end_task(Task* task, int64_t phase)
    bint is_simulated()
    void report_phase(int64_t bytes_received, int64_t n_tasks)
    void publish(Task* task, int64_t phase)
