"""The arithmetic of the centred preconditioner."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ..linalg.cholesky cimport factor_unit, solve_unit
from ..simd cimport dot_doubles, vectorised
from ..simd.tasks cimport PADDING, task_start

# Below this fraction of a sum of squares, what a subtraction leaves is rounding.
cdef double VARIANCE_NOISE = 1e-13
NOISE = VARIANCE_NOISE

cdef enum:
    BLOCK = 512  # entries that stay in the first-level cache


def centre_squares(
    double[:, ::1] squares, const double[:, ::1] means, const double[::1] origin,
    const double[::1] totals, int n_threads,
):
    """Turn weighted sums of squares about `origin` into sums of squares about the means."""
    cdef int64_t j, k
    cdef double offset, centred
    for j in prange(origin.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for k in range(squares.shape[1]):
            offset = means[j, k] - origin[j]
            centred = max(squares[j, k] - totals[k] * offset * offset, 0)
            # Products with a column are only as exact as its size allows, however little it varies.
            squares[j, k] = centred + VARIANCE_NOISE * (
                squares[j, k] + VARIANCE_NOISE * totals[k] * origin[j] * origin[j]
            )


cdef vectorised factor_block(
    double* block, int size, const double* offsets, const double* variances, double ridge,
    double* scales, int n_threads,
) noexcept nogil:
    cdef int64_t a, b, stride = size + 1
    cdef const double* sums = block + size * stride
    for a in range(size):
        for b in range(a + 1):
            block[a * stride + b] += offsets[a] * (sums[size] * offsets[b] - sums[b])
            block[a * stride + b] -= sums[a] * offsets[b]
        # A sample of rows misses rare columns. It is trusted within a factor of 2 of the truth.
        scales[a] = max(block[a * stride + a], variances[a] / 2) + ridge
    factor_unit(block, size, stride, scales, n_threads)


def factor_blocks(
    double[:, :, ::1] blocks, const double[:, ::1] offsets, const double[:, ::1] variances,
    double ridge, int n_threads,
):
    """Factor each output's centred block plus `ridge` in place; return the scales of its diagonal.

    A block comes as weighted products about an origin that lies `offsets` from the means, with the
    column of ones last. `variances` is its exact centred diagonal.
    """
    result = np.empty((offsets.shape[0], offsets.shape[1]))
    cdef double[:, ::1] scales = result
    cdef int64_t k, size = offsets.shape[1]
    if blocks.shape[0] == 1:
        with nogil:
            factor_block(
                &blocks[0, 0, 0], size, &offsets[0, 0], &variances[0, 0], ridge, &scales[0, 0],
                n_threads,
            )
        return result
    for k in prange(blocks.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        factor_block(
            &blocks[k, 0, 0], size, &offsets[k, 0], &variances[k, 0], ridge, &scales[k, 0], 1
        )
    return result


def solve_blocks(
    const double[:, :, ::1] factors, const double[:, ::1] scales,
    const double[:, ::1] gradient, const double[:, ::1] means, int n_threads,
):
    """Return each output's factored block, solved for the centred gradient.

    That has the block's rows and the intercept's.
    """
    result = np.empty((scales.shape[0], scales.shape[1]))
    cdef double[:, ::1] out = result
    cdef int size = scales.shape[1]
    cdef int64_t k, a, last = gradient.shape[0] - 1
    for k in prange(scales.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for a in range(size):
            out[k, a] = gradient[a, k] - means[a, k] * gradient[last, k]
        solve_unit(&factors[k, 0, 0], size, size + 1, &scales[k, 0], &out[k, 0])
    return result


cdef struct Diagonal:
    const double* gradient
    const double* intercept_gradient
    const double* means
    const double* variances
    double ridge
    int64_t n_outputs
    # The block's columns, in increasing order, and its solution for each output.
    const int64_t* columns
    const double* solved
    int64_t size


cdef inline void remove_class_mean(double* values, int64_t n_outputs) noexcept nogil:
    cdef double total = 0
    cdef int64_t k
    for k in range(n_outputs):
        total += values[k]
    for k in range(n_outputs):
        values[k] -= total / n_outputs


cdef vectorised precondition_range(
    const Diagonal* by, int64_t first, int64_t last, double* out, double* sums, double* work
) noexcept nogil:
    """`sums` gets the centred gradient's squared norm, then means'out for each output."""
    cdef int64_t width = by.n_outputs, height = BLOCK // width + 1
    cdef double* repeated = work  # the intercept's gradient, for each of `height` columns
    cdef double* along_means = work + height * width
    cdef int64_t place = 0, i, k, n, offset, stop
    cdef double entry
    for i in range(height * width):
        repeated[i], along_means[i] = by.intercept_gradient[i % width], 0
    while place < by.size and by.columns[place] < first:
        place += 1
    while first < last:
        stop = min(first + height, last)
        offset, n = first * width, (stop - first) * width
        for i in range(n):
            out[offset + i] = by.gradient[offset + i] - by.means[offset + i] * repeated[i]
        sums[0] += dot_doubles(out + offset, out + offset, n)
        for i in range(offset, offset + n):
            entry = by.ridge + by.variances[i]
            out[i] = out[i] / entry if entry > 0 else 0
        while place < by.size and by.columns[place] < stop:
            for k in range(width):
                out[by.columns[place] * width + k] = by.solved[k * by.size + place]
            place += 1
        for i in range(n):
            along_means[i] += by.means[offset + i] * out[offset + i]
        # Any earlier, the classes' different means could turn this into a direction of ascent.
        for i in range(first, stop if width > 1 else first):
            remove_class_mean(out + i * width, width)
        first = stop
    for i in range(height * width):
        sums[1 + i % width] += along_means[i]


def precondition(
    const double[:, ::1] gradient, const double[:, ::1] means, const double[:, ::1] variances,
    double ridge, const int64_t[::1] columns, const double[:, ::1] solved, double[:, ::1] out,
    bint steps_intercept, int n_threads,
):
    """Divide the centred gradient by ridge + variances, but take any `solved` for `columns`.

    Arrays are (n_columns + 1, n_outputs), the last row being the intercept's. An intercept of
    variance 0 stays where it is. It undoes the columns' shift of the means, and only if
    `steps_intercept` follows its own gradient too. Return the centred gradient's squared norm.
    """
    cdef int64_t task, k, n = gradient.shape[0] - 1, width = gradient.shape[1]
    cdef Diagonal by = Diagonal(
        &gradient[0, 0], &gradient[n, 0], &means[0, 0], &variances[0, 0], ridge, width,
        &columns[0], NULL, 0,
    )
    if solved is not None:
        by.solved, by.size = &solved[0, 0], columns.shape[0]
    cdef double[:, ::1] work = np.zeros((n_threads, 1 + width + 2 * (BLOCK + width) + PADDING))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        precondition_range(
            &by, task_start(n, task, n_threads), task_start(n, task + 1, n_threads), &out[0, 0],
            &work[task, 0], &work[task, 1 + width],
        )
    for k in range(width):
        out[n, k] = 0
        if steps_intercept and variances[n, k] > 0:
            out[n, k] = gradient[n, k] / variances[n, k]
        for task in range(n_threads):
            out[n, k] -= work[task, 1 + k]
    if width > 1:
        remove_class_mean(&out[n, 0], width)
    return sum(work[:, 0])
