# A sum is split into as many tasks as threads were asked for, and the tasks' parts are added in
# order. So its rounding depends neither on timing nor on how many threads OpenMP grants.

from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    PADDING = 8  # doubles that keep two tasks' sums off one cache line


cdef inline int64_t task_start(int64_t n, int64_t task, int64_t n_tasks) noexcept nogil:
    """Where a task's part of n items starts. It ends where the next task's starts."""
    return n * task // n_tasks


cdef inline uint32_t task_of(uint32_t item, uint32_t n_tasks) noexcept nogil:
    """Deal items out evenly among up to 256 tasks, with no division (Fibonacci hashing)."""
    return (item * <uint32_t> 0x9E3779B1U >> 8) * n_tasks >> 24


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """Random bits that depend on x alone (SplitMix64)."""
    x = (x + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline double sampled_weight(double weight, double least, int64_t row) noexcept nogil:
    """An unbiased stand-in for a row's weight: one below `least` becomes either that or 0."""
    cdef double threshold = <int64_t> (scramble(row) >> 11) * (least / 9007199254740992.0)
    return max(weight, least) * (threshold < weight)
