/* The few primitives that Cython cannot spell. */
#ifndef SKLEARN_ASVRG_SIMD_H
#define SKLEARN_ASVRG_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define INSTRUCTION_SET "avx512"
#elif defined(__AVX2__)
#define INSTRUCTION_SET "avx2"
#else
#define INSTRUCTION_SET "baseline"
#endif

#ifdef __GNUC__
#define VECTORISED __attribute__((flatten, noinline))
#define ALWAYS_INLINE __attribute__((always_inline)) inline
/* GCC takes a function that only prefetches for one without effect, and drops the calls to it. */
#define PREFETCH(...) do { __builtin_prefetch(__VA_ARGS__); __asm__ volatile(""); } while (0)
#define prefetch(address) PREFETCH(address)
#define prefetch_far(address) PREFETCH(address, 0, 2) /* to the second-level cache */
#define SIMD_SUM _Pragma("omp simd reduction(+ : sum)")
#else
#include <intrin.h>
#define VECTORISED __declspec(noinline)
#define ALWAYS_INLINE __forceinline
#ifdef _M_X64
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define prefetch_far(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define prefetch(address) __prefetch(address)
#define prefetch_far(address) __prefetch(address)
#endif
#define SIMD_SUM
#endif

/* Sums of products in float64. The pragma alone allows the compiler to reorder a sum. */
#define DEFINE_DOT(name, type)                                           \
    static inline double name(const type *a, const type *b, int64_t n) { \
        double sum = 0;                                                  \
        SIMD_SUM                                                         \
        for (int64_t i = 0; i < n; i++) sum += (double)a[i] * b[i];      \
        return sum;                                                      \
    }
DEFINE_DOT(dot_doubles, double)
DEFINE_DOT(dot_floats, float)

static inline double sum_doubles(const double *a, int64_t n) {
    double sum = 0;
    SIMD_SUM
    for (int64_t i = 0; i < n; i++) sum += a[i];
    return sum;
}

#endif
