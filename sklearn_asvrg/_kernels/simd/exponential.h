/* exp and log in float64 without branches or tables, so that loops over them vectorise.
   Each is within a few units in the last place. */
#ifndef SKLEARN_ASVRG_EXPONENTIAL_H
#define SKLEARN_ASVRG_EXPONENTIAL_H

#include <stdint.h>
#include <string.h>

#define LN2_HIGH 6.93147180369123816490e-01 /* its multiples are exact */
#define LN2_LOW 1.90821492927058770002e-10
#define ROUNDER 6755399441055744.0 /* 1.5 * 2^52: adding it leaves an integer in the low bits */

static inline uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Write exp(x) as power * (1 + fraction), and return the fraction. Needs |x| <= 708. */
static inline double split_exp(double x, double *power) {
    double shifted = x * 1.44269504088896340736 + ROUNDER, k = shifted - ROUNDER;
    double r = x - k * LN2_HIGH - k * LN2_LOW, r2 = r * r, r4 = r2 * r2;
    /* Taylor's series, in independent groups that the processor overlaps. */
    double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    double high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
    *power = from_bits((bits_of(shifted) + 1023) << 52);
    return r + r2 * (low + r4 * (middle + r4 * high));
}

/* exp(x), held within exp(-300) and exp(300): a product of two is never denormal or infinite. */
static inline double bounded_exp(double x) {
    double power, fraction = split_exp(x < -300 ? -300 : x > 300 ? 300 : x, &power);
    return power + power * fraction;
}

static inline double bounded_expm1(double x) {
    double power, fraction = split_exp(x < -300 ? -300 : x > 300 ? 300 : x, &power);
    return (power - 1) + power * fraction;
}

/* log(y + lost) for a finite y above 0, where `lost` is what rounding took from y. */
static inline double log_of_sum(double y, double lost) {
    /* y = 2^k * m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh(s). */
    uint64_t exponent = (bits_of(y) + (bits_of(1.0) - bits_of(0.70710678118654752440))) >> 52;
    double k = from_bits(bits_of(ROUNDER) + exponent) - (ROUNDER + 1023);
    double scale = from_bits((2046 - exponent) << 52);
    double f = (y * scale - 1) + lost * scale; /* m - 1 */
    double s = f / (2 + f), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
    double low = (1. / 3 + s2 * (1. / 5)) + s4 * (1. / 7 + s2 * (1. / 9));
    double high = (1. / 11 + s2 * (1. / 13)) + s4 * (1. / 15 + s2 * (1. / 17)) + s8 * (1. / 19);
    return k * LN2_HIGH + (2 * s + (2 * s * s2 * (low + s8 * high) + k * LN2_LOW));
}

/* log(x) for a finite x above 0 that is not denormal. */
static inline double simd_log(double x) { return log_of_sum(x, 0); }

/* log(1 + x) for a finite x above -1. */
static inline double simd_log1p(double x) {
    double y = 1 + x;
    return log_of_sum(y, x - (y - 1));
}

#endif
