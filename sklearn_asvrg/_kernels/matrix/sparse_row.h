/* The inner loops over one row of a CSR matrix. They branch on its types once, outside the loop. */
#ifndef SKLEARN_ASVRG_SPARSE_ROW_H
#define SKLEARN_ASVRG_SPARSE_ROW_H

#include "simd.h"

/* Several outputs are handled this many at a time: a cache line, and a vector register. */
#define LANES 8
#define MAX_LANES (3 * LANES)

/* The row's values are factor * values[k]. Where they are all equal, as in one-hot data, `values`
   is NULL and stands for ones, which saves reading most of the matrix. */
typedef struct {
    const void *values, *columns;
    int64_t length;
    double factor;
    int single, wide; /* float32 values; 64-bit columns */
} Row;

#define WITH_VALUES(row, LOOP)                                            \
    if (!row.values) { LOOP(ONE) }                                        \
    else if (row.single) { const float *x = row.values; LOOP(STORED) }    \
    else { const double *x = row.values; LOOP(STORED) }
#define WITH_TYPES(row, LOOP)                                             \
    if (row.wide) { const int64_t *j = row.columns; WITH_VALUES(row, LOOP) } \
    else { const int32_t *j = row.columns; WITH_VALUES(row, LOOP) }
#define ONE(k) 1.0
#define STORED(k) (double)x[k]

#if defined(__clang__) /* It keeps an array in registers only if its loops are unrolled. */
#define EACH_LANE _Pragma("clang loop unroll(full)") for (int lane = 0; lane < n; lane++)
#elif defined(__GNUC__)
#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < n; lane++)
#else
#define EACH_LANE for (int lane = 0; lane < n; lane++)
#endif

static inline double row_dot(Row row, const double *v) {
    double a = 0, b = 0, c = 0, d = 0; /* independent sums hide the adder's latency */
    int64_t k = 0;
#define LOOP(VALUE)                       \
    for (; k + 4 <= row.length; k += 4) { \
        a += VALUE(k) * v[j[k]];          \
        b += VALUE(k + 1) * v[j[k + 1]];  \
        c += VALUE(k + 2) * v[j[k + 2]];  \
        d += VALUE(k + 3) * v[j[k + 3]];  \
    }                                     \
    for (; k < row.length; k++) a += VALUE(k) * v[j[k]];
    WITH_TYPES(row, LOOP)
#undef LOOP
    return row.factor * ((a + b) + (c + d));
}

/* v += scale * row */
static inline void row_add(Row row, double scale, double *v) {
    int64_t k = 0;
    scale *= row.factor;
#define LOOP(VALUE)                          \
    for (; k + 4 <= row.length; k += 4) {    \
        v[j[k]] += VALUE(k) * scale;         \
        v[j[k + 1]] += VALUE(k + 1) * scale; \
        v[j[k + 2]] += VALUE(k + 2) * scale; \
        v[j[k + 3]] += VALUE(k + 3) * scale; \
    }                                        \
    for (; k < row.length; k++) v[j[k]] += VALUE(k) * scale;
    WITH_TYPES(row, LOOP)
#undef LOOP
}

/* v += scale * (row - origin)^2 in the row's columns, of which none repeats. NULL stands for 0. */
static inline void row_add_squares(Row row, double scale, const double *origin, double *v) {
#define LOOP(VALUE)                                                               \
    for (int64_t k = 0; k < row.length; k++) {                                    \
        const double value = row.factor * VALUE(k) - (origin ? origin[j[k]] : 0); \
        v[j[k]] += value * value * scale;                                         \
    }
    WITH_TYPES(row, LOOP)
#undef LOOP
}

/* Ask memory for the entries of v that the row will need. */
static inline void row_prefetch(Row row, const double *v) {
    int64_t k = 0;
#define LOOP                                                    \
    for (; k + 4 <= row.length; k += 4) {                       \
        prefetch_far(v + j[k]); prefetch_far(v + j[k + 1]);     \
        prefetch_far(v + j[k + 2]); prefetch_far(v + j[k + 3]); \
    }                                                           \
    for (; k < row.length; k++) prefetch_far(v + j[k]);
    if (row.wide) { const int64_t *j = row.columns; LOOP }
    else { const int32_t *j = row.columns; LOOP }
#undef LOOP
}

/* Add 1 to the bytes of the row's columns. A byte wraps to 1, so that 0 still means none. List
   the columns whose bytes wrap, and return how many did. */
static inline int64_t row_count(Row row, uint8_t *counts, int64_t *wrapped) {
    int64_t n = 0;
#define LOOP                                 \
    for (int64_t k = 0; k < row.length; k++) \
        if (!++counts[j[k]]) counts[wrapped[n++] = j[k]] = 1;
    if (row.wide) { const int64_t *j = row.columns; LOOP }
    else { const int32_t *j = row.columns; LOOP }
#undef LOOP
    return n;
}

/* The sum of the row's squares, with column j's times scales[numbers[j]]. NULL stands for zeros. */
static inline double row_scaled_norm(Row row, const uint16_t *numbers, const double *scales) {
    double a = 0, b = 0;
    int64_t k = 0;
    if (!numbers && !row.values) return row.factor * row.factor * (double)row.length * scales[0];
#define TERM(VALUE, k) VALUE(k) * VALUE(k) * scales[numbers ? numbers[j[k]] : 0]
#define LOOP(VALUE)                       \
    for (; k + 2 <= row.length; k += 2) { \
        a += TERM(VALUE, k);              \
        b += TERM(VALUE, k + 1);          \
    }                                     \
    if (k < row.length) a += TERM(VALUE, k);
    WITH_TYPES(row, LOOP)
#undef LOOP
#undef TERM
    return row.factor * row.factor * (a + b);
}

/* row_dot and row_add for `n` columns of a matrix v, in which column j has the row slots[j]. Once
   inlined, `n` is a constant of up to MAX_LANES, so that the sums stay in registers. */
static ALWAYS_INLINE void dot_some_lanes(
    Row row, const double *v, const int32_t *slots, int64_t stride, const int n, double *out
) {
    double a[MAX_LANES], b[MAX_LANES];
    EACH_LANE a[lane] = b[lane] = 0;
    int64_t k = 0;
#define LOOP(VALUE)                                                                     \
    for (; k + 2 <= row.length; k += 2) {                                               \
        const double *first = v + slots[j[k]] * stride, *second = v + slots[j[k + 1]] * stride; \
        EACH_LANE a[lane] += VALUE(k) * first[lane];                                    \
        EACH_LANE b[lane] += VALUE(k + 1) * second[lane];                               \
    }                                                                                   \
    if (k < row.length) { EACH_LANE a[lane] += VALUE(k) * v[slots[j[k]] * stride + lane]; }
    WITH_TYPES(row, LOOP)
#undef LOOP
    EACH_LANE out[lane] = row.factor * (a[lane] + b[lane]);
}

static ALWAYS_INLINE void add_some_lanes(
    Row row, const double *scales, double *v, const int32_t *slots, int64_t stride, const int n
) {
    double a[MAX_LANES];
    EACH_LANE a[lane] = row.factor * scales[lane];
    /* The places of some values are found before any is written to, so that their reads overlap. */
#define LOOP(VALUE)                                                  \
    int64_t k = 0;                                                   \
    for (; k + 8 <= row.length; k += 8) {                            \
        double *to[8];                                               \
        for (int i = 0; i < 8; i++) {                                \
            to[i] = v + slots[j[k + i]] * stride;                    \
            prefetch(to[i]);                                         \
        }                                                            \
        for (int i = 0; i < 8; i++) {                                \
            double value = VALUE(k + i), *own = to[i];               \
            EACH_LANE own[lane] += value * a[lane];                  \
        }                                                            \
    }                                                                \
    for (; k < row.length; k++) {                                    \
        double value = VALUE(k), *own = v + slots[j[k]] * stride;    \
        EACH_LANE own[lane] += value * a[lane];                      \
    }
    WITH_TYPES(row, LOOP)
#undef LOOP
}

/* The same for all of v's `width` columns, which is a multiple of LANES. */
#define IN_LANES(CALL)                                      \
    for (int64_t at = 0; at < width; at += MAX_LANES) {     \
        if (width - at == LANES) CALL(LANES);               \
        else if (width - at == 2 * LANES) CALL(2 * LANES);  \
        else CALL(MAX_LANES);                               \
    }

static inline void row_dot_lanes(
    Row row, const double *v, const int32_t *slots, int64_t width, double *out
) {
#define CALL(n) dot_some_lanes(row, v + at, slots, width, n, out + at)
    IN_LANES(CALL)
#undef CALL
}

static inline void row_add_lanes(
    Row row, const double *scales, double *v, const int32_t *slots, int64_t width
) {
#define CALL(n) add_some_lanes(row, scales + at, v + at, slots, width, n)
    IN_LANES(CALL)
#undef CALL
}

/* Copy the row out as float64 values and 64-bit columns. */
static inline void row_copy(Row row, double *values, int64_t *columns) {
#define LOOP(VALUE)                            \
    for (int64_t k = 0; k < row.length; k++) { \
        values[k] = row.factor * VALUE(k);     \
        columns[k] = j[k];                     \
    }
    WITH_TYPES(row, LOOP)
#undef LOOP
}

/* Copy the row without its factor, padded to whole quads with the columns from `spare` on, and
   write its `number` for each quad. This reads and writes up to OVERREAD entries past their ends. */
#define OVERREAD 16
static ALWAYS_INLINE void row_copy_quads(
    Row row, uint32_t number, uint32_t spare, uint32_t *columns, double *values, uint32_t *numbers
) {
    int64_t k = 0;
    /* Each goes through a local array, which no compiler takes to overlap the others. */
#define LOOP                                                                \
    do {                                                                    \
        uint32_t some[OVERREAD];                                            \
        for (int i = 0; i < OVERREAD; i++) some[i] = (uint32_t)j[k + i];    \
        memcpy(columns + k, some, sizeof some);                             \
        for (int i = 0; i < OVERREAD / 4; i++) numbers[k / 4 + i] = number; \
    } while ((k += OVERREAD) < row.length);
    if (row.wide) { const int64_t *j = row.columns; LOOP }
    else { const int32_t *j = row.columns; LOOP }
#undef LOOP
    for (int i = 0; i < 4; i++) columns[row.length + i] = spare + i;
    if (!values) return;
#define LOOP(VALUE)                                                    \
    for (k = 0; k < row.length; k += OVERREAD / 2) {                   \
        double some[OVERREAD / 2];                                     \
        for (int i = 0; i < OVERREAD / 2; i++) some[i] = VALUE(k + i); \
        memcpy(values + k, some, sizeof some);                         \
    }
    WITH_VALUES(row, LOOP)
#undef LOOP
    for (int i = 0; i < 4; i++) values[row.length + i] = 0;
}

/* Copy to `*scratch` the entries whose columns are in [low, high), and move it past them. */
static inline Row row_within(Row row, int64_t low, int64_t high, char **scratch) {
    double *values = (double *)*scratch;
    int64_t *columns = (int64_t *)(values + (row.values ? row.length : 0)), n = 0;
#define LOOP(VALUE)                                         \
    for (int64_t k = 0; k < row.length; k++) {              \
        if (row.values) values[n] = VALUE(k);               \
        columns[n] = j[k];                                  \
        n += (uint64_t)(j[k] - low) < (uint64_t)(high - low); \
    }
    WITH_TYPES(row, LOOP)
#undef LOOP
    *scratch = (char *)(columns + n);
    return (Row){row.values ? values : NULL, columns, n, row.factor, 0, 1};
}

/* For an ordered row. A scan is quicker than bisection, whose reads wait for each other. */
static inline int64_t row_count_below(Row row, int64_t bound) {
    int64_t k = 0;
#define LOOP(type)                                                     \
    const type *j = row.columns, last = (type)(bound - 1);             \
    while (k + 16 < row.length && j[k + 15] <= last) k += 16;          \
    const int64_t n_left = k + 16 < row.length ? 16 : row.length - k;  \
    type n = 0;                                                        \
    for (int64_t i = 0; i < n_left; i++) n += j[k + i] <= last;        \
    return k + n;
    if (row.wide) { LOOP(int64_t) }
    else { LOOP(int32_t) }
#undef LOOP
}

/* The part of an ordered row whose columns are in [low, high), where it lies. */
static inline Row row_between(Row row, int64_t low, int64_t high) {
    const int64_t skipped = row_count_below(row, low);
    row.columns = (const char *)row.columns + skipped * (row.wide ? 8 : 4);
    if (row.values) row.values = (const char *)row.values + skipped * (row.single ? 4 : 8);
    row.length -= skipped;
    row.length = row_count_below(row, high);
    return row;
}

static inline int row_is_ordered(Row row) {
    int falls = 0;
#define LOOP(VALUE) for (int64_t k = 1; k < row.length; k++) falls |= j[k] <= j[k - 1];
    if (row.wide) { const int64_t *j = row.columns; LOOP() }
    else { const int32_t *j = row.columns; LOOP() }
#undef LOOP
    return !falls;
}

/* The value that all of the row's entries share, or 0 if they differ. */
static inline double row_common_value(Row row) {
    int differs = 0;
    double first = 0;
#define LOOP(VALUE)                    \
    first = row.length ? VALUE(0) : 1; \
    for (int64_t k = 1; k < row.length; k++) differs |= VALUE(k) != first;
    WITH_VALUES(row, LOOP)
#undef LOOP
    return differs ? 0 : row.factor * first;
}

#endif
