"""The column-by-column arithmetic of a penalty that has an L1 term or bounds.

Vectors are (n_columns + 1, n_outputs), and the intercepts' row is left alone.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY, copysign, fabs, isfinite
from libc.stdint cimport int64_t, uint8_t

from ..simd.tasks cimport task_start

cdef enum:
    WEIGHTS_PER_TASK = 8192  # Fewer take no longer than it takes to start a thread.


cdef struct Term:  # Its value for (column, output) is at column * by_column + output * by_output.
    const double* values
    int64_t by_column
    int64_t by_output


cdef inline double at(Term term, int64_t column, int64_t output) noexcept nogil:
    return term.values[column * term.by_column + output * term.by_output]


cdef inline double clip(double value, double least, double most) noexcept nogil:
    return min(max(value, least), most)


@cython.final
cdef class Shrinkage:
    """Each term is a number, or an array with a row for each column, as `Penalty` has them.

    An l2 counts as at least `least_l2` where it divides.
    """

    cdef Term l1, l2, centre, lower, upper
    cdef double least_l2
    cdef int n_threads
    cdef bint is_bare  # whether there is neither a centre nor a bound
    cdef double numbers[5]
    cdef list arrays

    def __init__(self, l1, l2, centre, lower, upper, double least_l2, bint is_bare, int n_threads):
        self.arrays, self.least_l2, self.is_bare, self.n_threads = [], least_l2, is_bare, n_threads
        self.l1, self.l2, self.centre = self.term(l1, 0), self.term(l2, 1), self.term(centre, 2)
        self.lower, self.upper = self.term(lower, 3), self.term(upper, 4)

    cdef Term term(self, given, int slot):
        cdef const double[:, ::1] view
        if not (isinstance(given, np.ndarray) and given.ndim):
            self.numbers[slot] = given
            return Term(&self.numbers[slot], 0, 0)
        view = np.ascontiguousarray(given, float)
        self.arrays.append(view)
        if not view.shape[0]:
            return Term(NULL, 0, 0)
        cdef const double* values = &view[0, 0]
        return Term(values, view.shape[1], view.shape[1] > 1)

    def l1_change(self, const double[:, :] point, const double[:, :] step):
        """|w + d| - |w| = sign(w + d) d, less 2 |w| where the sign changes, so nothing cancels."""
        cdef int64_t j, k
        cdef double slope, total = 0
        for k in range(point.shape[1]):
            for j in range(point.shape[0] - 1):
                slope = copysign(at(self.l1, j, k), point[j, k] + step[j, k])
                total += slope * step[j, k] + 2 * min(slope * point[j, k], 0)
        return total

    def diagonal_step(
        self, const double[:, :] slopes, const double[:, :] point, const double[:, :] diagonal,
        double length, double[:, :] out,
    ):
        """Write the d that minimises slope d + diagonal d^2 / 2 + length l1 |w + d| in bounds."""
        cdef int64_t j, k
        cdef double w, pull, threshold, free, step
        for k in range(point.shape[1]):
            for j in range(point.shape[0] - 1):
                w, threshold = point[j, k], length * at(self.l1, j, k)
                pull = diagonal[j, k] * w - slopes[j, k]
                free = -(slopes[j, k] + copysign(threshold, pull)) / diagonal[j, k]
                step = free if fabs(pull) > threshold else -w
                out[j, k] = clip(step, at(self.lower, j, k) - w, at(self.upper, j, k) - w)

    # Each of these takes the loss's gradient, `products`, which pulls a weight the other way.

    def pulls_from_zero(self, const double[:, ::1] products):
        """Return by how much the gradient overcomes the penalty, for each column at 0."""
        cdef int64_t j, n = products.shape[0] - 1
        cdef int _n_tasks = self.tasks_for(products)
        cdef double[::1] pulls = np.empty(n)
        for j in prange(n, nogil=True, num_threads=_n_tasks, schedule="static"):
            pulls[j] = self.largest_pull(j, &products[j, 0], products.shape[1]) - at(self.l1, j, 0)
        return pulls.base

    def is_pulled(self, const double[:, ::1] products, double fraction):
        """Mark the columns whose pull at 0 is beyond this fraction of their l1.

        If there is no centre, the products may be those of several points, side by side.
        """
        cdef int64_t j, n = products.shape[0] - 1
        cdef int _n_tasks = self.tasks_for(products)
        cdef uint8_t[::1] marks = np.empty(n, np.uint8)
        cdef double pull
        for j in prange(n, nogil=True, num_threads=_n_tasks, schedule="static"):
            pull = self.largest_pull(j, &products[j, 0], products.shape[1])
            marks[j] = pull > fraction * at(self.l1, j, 0)
        return marks.base.view(bool)

    def forgive(self, double[:, ::1] products, const double[:, ::1] point, const double[::1] noise):
        """Move each product by up to its column's `noise`, toward cancelling the penalty's slope.

        Return by how much that lowers products'w at the point.
        """
        cdef int64_t task, n = noise.shape[0], n_tasks = self.tasks_for(products)
        cdef double[::1] parts = np.empty(n_tasks)
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            parts[task] = self.forgive_range(
                products, point, noise, task_start(n, task, n_tasks),
                task_start(n, task + 1, n_tasks),
            )
        return sum(parts)

    def largest_scale(self, const double[:, ::1] products):
        """Return the factor, up to 1, that leaves no pull beyond l1 unless a bound stops it."""
        cdef int64_t task, n = products.shape[0] - 1, n_tasks = self.tasks_for(products)
        cdef double[::1] scales = np.empty(n_tasks)
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            scales[task] = self.scale_of_range(
                products, task_start(n, task, n_tasks), task_start(n, task + 1, n_tasks)
            )
        return min(scales)

    def least_tilted(self, const double[:, ::1] products, double scale):
        """Return the minimum over w of the penalty plus scale * products'w. NaN is passed on."""
        cdef int64_t task, n = products.shape[0] - 1, n_tasks = self.tasks_for(products)
        cdef double[::1] parts = np.empty(n_tasks)
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            parts[task] = self.tilted_range(
                products, scale, task_start(n, task, n_tasks), task_start(n, task + 1, n_tasks)
            )
        return sum(parts)

    cdef int tasks_for(self, const double[:, ::1] vector) noexcept:
        return max(1, min(self.n_threads, vector.shape[0] * vector.shape[1] // WEIGHTS_PER_TASK))

    cdef inline double largest_pull(
        self, int64_t j, const double* products, int64_t n_outputs
    ) noexcept nogil:
        """Of a column's weights at 0, but for those that a bound holds there."""
        cdef int64_t k
        cdef double pull, largest = 0
        for k in range(n_outputs):
            pull = -products[k]
            if not self.is_bare:
                pull += at(self.l2, j, k) * at(self.centre, j, k)
                if at(self.upper if pull > 0 else self.lower, j, k) == 0:
                    continue
            largest = max(largest, fabs(pull))
        return largest

    cdef double forgive_range(
        self, double[:, ::1] products, const double[:, ::1] point, const double[::1] noise,
        int64_t first, int64_t last,
    ) noexcept nogil:
        cdef int64_t j, k
        cdef double w, slope, moved, total = 0
        for j in range(first, last):
            if not noise[j]:
                continue
            for k in range(products.shape[1]):
                w = point[j, k]
                slope = at(self.l2, j, k) * (w - at(self.centre, j, k))
                if w:
                    slope += copysign(at(self.l1, j, k), w)
                moved = clip(-slope, products[j, k] - noise[j], products[j, k] + noise[j])
                if isfinite(products[j, k]):
                    total += (products[j, k] - moved) * w
                    products[j, k] = moved
        return total

    cdef double scale_of_range(
        self, const double[:, ::1] products, int64_t first, int64_t last
    ) noexcept nogil:
        cdef int64_t j, k
        cdef double l1, pull, scale = 1
        for k in range(products.shape[1]):
            for j in range(first, last):
                l1, pull = at(self.l1, j, k), -products[j, k]
                if scale * fabs(pull) > l1 > 0:
                    if fabs(at(self.upper if pull > 0 else self.lower, j, k)) == INFINITY:
                        scale = l1 / fabs(pull)
        return scale

    cdef double tilted_range(
        self, const double[:, ::1] products, double scale, int64_t first, int64_t last
    ) noexcept nogil:
        cdef int64_t j, k
        cdef double l1, l2, centre, pull, shrunk, w, total = 0
        for k in range(products.shape[1]):
            for j in range(first, last):
                l1, pull = at(self.l1, j, k), -scale * products[j, k]
                if self.is_bare and fabs(pull) <= l1:
                    continue
                l2, centre = at(self.l2, j, k), at(self.centre, j, k)
                shrunk = pull + l2 * centre
                shrunk -= clip(shrunk, -l1, l1)
                if shrunk != shrunk:
                    return shrunk
                w = shrunk / max(l2, self.least_l2) if shrunk else 0
                w = clip(w, at(self.lower, j, k), at(self.upper, j, k))
                total += (l1 - copysign(1, w) * pull) * fabs(w)
                total += l2 * (w - centre) * (w - centre) / 2
        return total
