"""The arithmetic of the centred preconditioner."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..simd cimport vectorised
from ..simd.tasks cimport PADDING, task_start

# Below this fraction of a sum of squares, what a subtraction leaves is rounding.
cdef double VARIANCE_NOISE = 1e-13
NOISE = VARIANCE_NOISE

cdef enum:
    BLOCK = 512  # entries that stay in the first-level cache


def choose_origin(
    const double[:, ::1] squares, const double[:, ::1] means, const double[::1] guess,
    const double[::1] totals, const int64_t[::1] columns, double factor,
):
    """Return an origin near the means of some `columns`, which is 0 for the others.

    Also tell whether any of the `squares` about `guess` would be `factor` times smaller about it.
    """
    result = np.zeros(guess.shape[0])
    cdef double[::1] origin = result
    cdef int64_t place, j, k
    cdef double before, after, about_origin
    cdef bint is_far = False
    for place in range(columns.shape[0]):
        j = columns[place]
        # The smallest of the classes' means is the least likely to be an outlier's doing.
        origin[j] = means[j, 0]
        for k in range(1, means.shape[1]):
            if fabs(means[j, k]) < fabs(origin[j]):
                origin[j] = means[j, k]
        for k in range(means.shape[1]):
            before, after = means[j, k] - guess[j], means[j, k] - origin[j]
            about_origin = squares[j, k] - totals[k] * before * before + totals[k] * after * after
            is_far |= not squares[j, k] <= factor * about_origin
    return result, is_far


def couple_classes(const double[:, :, ::1] pairs, int64_t n_classes):
    """Return softmax's Hessian over (class, column), from each pair of classes' lower triangle.

    The Hessian is a sum over the pairs, each of which resists only its own difference.
    """
    if n_classes == 1:
        return pairs.base[0]
    cdef int64_t first, second, a, b, pair = 0, size = pairs.shape[1]
    cdef double value
    result = np.zeros((n_classes, size, n_classes, size))
    cdef double[:, :, :, ::1] blocks = result
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for a in range(size):
                for b in range(size):
                    value = pairs[pair, max(a, b), min(a, b)]
                    blocks[first, a, second, b] = blocks[second, a, first, b] = -value
                    blocks[first, a, first, b] += value
                    blocks[second, a, second, b] += value
            pair += 1
    return result.reshape(n_classes * size, -1)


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
    """`sums` gets means'out for each output."""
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
        if width > 1:
            for i in range(first, stop):
                remove_class_mean(out + i * width, width)
        first = stop
    for i in range(height * width):
        sums[i % width] += along_means[i]


def precondition(
    const double[:, ::1] gradient, const double[:, ::1] means, const double[:, ::1] variances,
    double ridge, const int64_t[::1] columns, const double[:, ::1] solved, double[:, ::1] out,
    bint steps_intercept, int n_threads,
):
    """Divide the centred gradient by ridge + variances, but take `solved` for `columns`.

    Arrays are (n_columns + 1, n_outputs), the last row being the intercept's. An intercept of
    variance 0 stays where it is. It undoes the columns' shift of the means, and only if
    `steps_intercept` follows its own gradient too.
    """
    cdef int64_t task, k, n = gradient.shape[0] - 1, width = gradient.shape[1]
    cdef Diagonal by = Diagonal(
        &gradient[0, 0], &gradient[n, 0], &means[0, 0], &variances[0, 0], ridge, width,
        &columns[0], &solved[0, 0], columns.shape[0],
    )
    cdef double[:, ::1] work = np.zeros((n_threads, width + 2 * (BLOCK + width) + PADDING))
    for task in prange(n_threads, nogil=True, num_threads=n_threads):
        precondition_range(
            &by, task_start(n, task, n_threads), task_start(n, task + 1, n_threads), &out[0, 0],
            &work[task, 0], &work[task, width],
        )
    for k in range(width):
        out[n, k] = 0
        if steps_intercept and variances[n, k] > 0:
            out[n, k] = gradient[n, k] / variances[n, k]
        for task in range(n_threads):
            out[n, k] -= work[task, k]
    if width > 1:
        remove_class_mean(&out[n, 0], width)
