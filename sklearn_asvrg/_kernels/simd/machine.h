/* What threads that share weights need of the machine: prefetching, a lock, and no denormals. */
#ifndef SKLEARN_ASVRG_MACHINE_H
#define SKLEARN_ASVRG_MACHINE_H

#include "openmp.h"
#include "simd.h"

static inline void prefetch_bytes(const void *start, int64_t size) {
    for (int64_t at = 0; at < size; at += 64) prefetch((const char *)start + at);
}

/* Rows that are needed next. A long product fetches them from memory while it computes. */
typedef struct {
    const char *values;
    const int64_t *rows;
    int64_t n_rows, row_bytes, fetched; /* `fetched` bytes of rows[0] are on their way */
} Lookahead;

/* Return where the next `size` bytes to fetch start, or `idle` if there are none. */
static inline const char *look_ahead(Lookahead *ahead, int64_t size, const void *idle) {
    if (!ahead || ahead->n_rows <= 0) return (const char *)idle;
    const char *start = ahead->values + ahead->rows[0] * ahead->row_bytes + ahead->fetched;
    if ((ahead->fetched += size) >= ahead->row_bytes)
        ahead->rows++, ahead->n_rows--, ahead->fetched = 0;
    return start;
}

#ifndef _OPENMP
typedef int omp_lock_t;
#define omp_init_lock(lock) ((void)0)
#define omp_destroy_lock(lock) ((void)0)
#define omp_set_lock(lock) ((void)0)
#define omp_unset_lock(lock) ((void)0)
#endif

/* Weights that only decay sink into denormal numbers, which many processors are slow on. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
static inline unsigned flush_denormals(void) {
    const unsigned mode = _mm_getcsr(), flush_results = 0x8000, flush_operands = 0x40;
    _mm_setcsr(mode | flush_results | flush_operands);
    return mode;
}
#define restore_denormals(mode) _mm_setcsr(mode)
#elif defined(__aarch64__) && defined(__GNUC__)
static inline void restore_denormals(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
static inline unsigned flush_denormals(void) {
    const uint64_t flush_to_zero = 1 << 24;
    uint64_t mode; /* Its upper half is reserved. */
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_denormals(mode | flush_to_zero);
    return (unsigned)mode;
}
#else
#define flush_denormals() 0u
#define restore_denormals(mode) ((void)(mode))
#endif

#endif
