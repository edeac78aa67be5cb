"""The ramps' part of a first layer, at the cost of two rows of weights for each column.

A column's ramps times their weights are a piecewise-linear function of the column. So a table of
that function's values at the knots gives a row's sums from its two nearest knots alone. In the same
way a row's deltas go to those two knots, and one sweep turns the knots' sums into the ramps'
gradient. A table has a row of `width` values for each knot, column after column.

`places` has `n_rows` values for each column. A value of 2.25 is a quarter of the way from the
column's third knot to its fourth.
"""

from ..simd cimport vectorised

cdef enum:
    STRIP = 64  # values that stay in registers


cdef struct Neighbours:
    int64_t knot  # the lower one, in the whole table
    int before  # how many of the column's ramps lie below it


cdef inline Neighbours neighbours(
    const Ramps* ramps, int64_t column, floating place
) noexcept nogil:
    """NaN takes the first ramp, so no place reads outside the table."""
    cdef int last = ramps.starts[column + 1] - ramps.starts[column] - 1
    cdef int before = min(<int> place, last) if place > 0 else 0
    return Neighbours(ramps.starts[column] + column + before, before)


cdef vectorised locate_strip(
    const Ramps* ramps, int64_t column, int64_t n_rows, floating* places
) noexcept nogil:
    cdef floating[STRIP] values, sums
    cdef floating low, high, steepness
    cdef int64_t i, k
    for i in range(STRIP):
        values[i] = sums[i] = 0
    for i in range(n_rows):
        values[i] = places[i]
    for k in range(ramps.starts[column], ramps.starts[column + 1]):
        low, high = ramps.lows[k], ramps.highs[k]
        steepness = (<floating> 1) / (high - low)
        for i in range(STRIP):
            sums[i] += (min(max(values[i], low), high) - low) * steepness
    for i in range(n_rows):
        places[i] = sums[i]


cdef void locate(const Ramps* ramps, int64_t n_rows, floating* places) noexcept nogil:
    """Replace the columns' own inputs by their places. Adding up the ramps needs no branch."""
    cdef int64_t column, start
    for column in range(ramps.n_columns):
        for start from 0 <= start < n_rows by STRIP:
            locate_strip(
                ramps, column, min(<int64_t> STRIP, n_rows - start),
                places + column * n_rows + start,
            )


cdef inline double rise(const Ramps* ramps, int64_t k) noexcept nogil:
    """How much higher a ramp's input is at its end than at its start."""
    return (<double> ramps.highs[k] - ramps.lows[k]) * ramps.slopes[k]


cdef inline double foot(const Ramps* ramps, int64_t k) noexcept nogil:
    """A ramp's input at its start."""
    return <double> ramps.lows[k] * ramps.slopes[k] - ramps.shifts[k]


cdef inline void fill_strip(
    const Ramps* ramps, int64_t column, int64_t width, int64_t n, const floating* weights,
    floating* knots,
) noexcept nogil:
    cdef int64_t j, k, first = ramps.starts[column], end = ramps.starts[column + 1]
    cdef floating[STRIP] value
    cdef floating factor
    for j in range(n):
        value[j] = 0
    for k in range(first, end):
        factor = <floating> foot(ramps, k)
        for j in range(n):
            value[j] += factor * weights[k * width + j]
    knots += column * width
    for j in range(n):
        knots[first * width + j] = value[j]
    for k in range(first, end):
        factor = <floating> rise(ramps, k)
        for j in range(n):
            value[j] += factor * weights[k * width + j]
        for j in range(n):
            knots[(k + 1) * width + j] = value[j]


cdef inline void interpolate_strip(
    const Ramps* ramps, int64_t width, int64_t n, const floating* knots, int64_t n_rows,
    const floating* places, floating* sums,
) noexcept nogil:
    cdef floating[STRIP] total, part
    cdef const floating* lower
    cdef floating fraction
    cdef Neighbours near
    cdef int64_t column, j
    for j in range(n):
        total[j] = sums[j]
    for column in range(ramps.n_columns):
        near = neighbours(ramps, column, places[column * n_rows])
        lower, fraction = knots + near.knot * width, places[column * n_rows] - near.before
        # Around one loop alone, GCC would interleave two columns, and then not vectorise it.
        for j in range(n):
            part[j] = lower[j] + fraction * (lower[width + j] - lower[j])
        for j in range(n):
            total[j] += part[j]
    for j in range(n):
        sums[j] = total[j]


cdef inline void spread_strip(
    const Ramps* ramps, int64_t width, int64_t n, floating* knots, int64_t n_rows,
    const floating* places, const floating* deltas,
) noexcept nogil:
    cdef floating[STRIP] delta
    cdef floating* lower
    cdef floating fraction, rest
    cdef Neighbours near
    cdef int64_t column, j
    for j in range(n):
        delta[j] = deltas[j]
    for column in range(ramps.n_columns):
        near = neighbours(ramps, column, places[column * n_rows])
        lower, fraction = knots + near.knot * width, places[column * n_rows] - near.before
        rest = (<floating> 1) - fraction
        for j in range(n):
            lower[j] += rest * delta[j]
        for j in range(n):
            lower[width + j] += fraction * delta[j]


cdef inline void gradient_strip(
    const Ramps* ramps, int64_t column, int64_t width, int64_t n, floating* knots, floating factor,
    bint add, floating* gradient,
) noexcept nogil:
    """A ramp's input is its foot at every knot, and more by its rise at the knots above it."""
    cdef int64_t j, k, first = ramps.starts[column], end = ramps.starts[column + 1]
    cdef floating[STRIP] everywhere, above, term
    cdef floating of_everywhere, of_above
    knots += column * width
    for j in range(n):
        everywhere[j] = above[j] = 0
    for k in range(first, end + 1):
        for j in range(n):
            everywhere[j] += knots[k * width + j]
    for k in range(end - 1, first - 1, -1):
        of_everywhere = factor * <floating> foot(ramps, k)
        of_above = factor * <floating> rise(ramps, k)
        for j in range(n):
            above[j] += knots[(k + 1) * width + j]
            term[j] = of_everywhere * everywhere[j] + of_above * above[j]
        if add:
            for j in range(n):
                gradient[k * width + j] += term[j]
        else:
            for j in range(n):
                gradient[k * width + j] = term[j]


# Each of these calls a whole strip apart, so that the compiler knows its length.

cdef vectorised fill_all(
    const Ramps* ramps, int64_t width, const floating* weights, floating* knots
) noexcept nogil:
    cdef int64_t column, j
    for column in range(ramps.n_columns):
        for j from 0 <= j < width by STRIP:
            if width - j >= STRIP:
                fill_strip(ramps, column, width, STRIP, weights + j, knots + j)
            else:
                fill_strip(ramps, column, width, width - j, weights + j, knots + j)


cdef vectorised interpolate_all(
    Ramps ramps, int64_t width, const floating* knots, int64_t n_rows, const floating* places,
    floating* sums, int64_t stride,
) noexcept nogil:
    cdef int64_t i, j
    cdef floating* row
    for i in range(n_rows):
        for j from 0 <= j < width by STRIP:
            row = sums + i * stride + j
            if width - j >= STRIP:
                interpolate_strip(&ramps, width, STRIP, knots + j, n_rows, places + i, row)
            else:
                interpolate_strip(&ramps, width, width - j, knots + j, n_rows, places + i, row)


cdef vectorised spread_all(
    Ramps ramps, int64_t width, floating* knots, int64_t n_rows, const floating* places,
    const floating* deltas, int64_t stride,
) noexcept nogil:
    cdef int64_t i, j
    cdef const floating* row
    for i in range(n_rows):
        for j from 0 <= j < width by STRIP:
            row = deltas + i * stride + j
            if width - j >= STRIP:
                spread_strip(&ramps, width, STRIP, knots + j, n_rows, places + i, row)
            else:
                spread_strip(&ramps, width, width - j, knots + j, n_rows, places + i, row)


cdef vectorised gradient_all(
    const Ramps* ramps, int64_t width, floating* knots, floating factor, bint add,
    floating* gradient,
) noexcept nogil:
    cdef int64_t column, j
    for column in range(ramps.n_columns):
        for j from 0 <= j < width by STRIP:
            if width - j >= STRIP:
                gradient_strip(ramps, column, width, STRIP, knots + j, factor, add, gradient + j)
            else:
                gradient_strip(
                    ramps, column, width, width - j, knots + j, factor, add, gradient + j
                )


cdef void fill_knots(
    const Ramps* ramps, int64_t width, const floating* weights, floating* knots
) noexcept nogil:
    """Write each column's part of the first layer's sums, at each of its knots."""
    fill_all(ramps, width, weights, knots)


cdef void add_interpolated(
    const Ramps* ramps, int64_t width, const floating* knots, int64_t n_rows,
    const floating* places, floating* sums, int64_t stride,
) noexcept nogil:
    """Add the ramps' part to each row's sums, from the table that `fill_knots` wrote."""
    if ramps.n:
        interpolate_all(ramps[0], width, knots, n_rows, places, sums, stride)


cdef void add_to_knots(
    const Ramps* ramps, int64_t width, floating* knots, int64_t n_rows, const floating* places,
    const floating* deltas, int64_t stride,
) noexcept nogil:
    """Share each row's deltas between its two nearest knots, in a table that began as zeros."""
    if ramps.n:
        spread_all(ramps[0], width, knots, n_rows, places, deltas, stride)


cdef void ramps_gradient(
    const Ramps* ramps, int64_t width, floating* knots, double factor, bint add, floating* gradient
) noexcept nogil:
    """Set the ramps' gradient to `factor` times what `add_to_knots` summed, or add that to it."""
    gradient_all(ramps, width, knots, <floating> factor, add, gradient)
