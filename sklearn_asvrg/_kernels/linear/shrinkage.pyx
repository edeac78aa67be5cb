"""The column-by-column arithmetic of a penalty that has an L1 term or bounds.

Vectors are (n_columns + 1, n_outputs), and the intercepts' row is left alone.
"""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int64_t


cdef struct Term:  # Its value for (column, output) is at column * by_column + output * by_output.
    const double* values
    int64_t by_column
    int64_t by_output


cdef inline double at(Term term, int64_t column, int64_t output) noexcept nogil:
    return term.values[column * term.by_column + output * term.by_output]


cdef inline double clip(double value, double least, double most) noexcept nogil:
    return min(max(value, least), most)


cdef class Shrinkage:
    """Each term is a number, or an array with a row for each column, as `Penalty` has them.

    An l2 counts as at least `least_l2` where it divides.
    """

    cdef Term l1, l2, centre, lower, upper
    cdef double least_l2
    cdef double numbers[5]
    cdef list arrays

    def __init__(self, l1, l2, centre, lower, upper, double least_l2):
        self.arrays, self.least_l2 = [], least_l2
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

    def pulled_columns(self, const double[:, ::1] products):
        """Return the columns in which any of the products, of however many points, is beyond l1."""
        cdef int64_t j, k, count = 0
        cdef int64_t[::1] found = np.empty(products.shape[0], np.int64)
        cdef double largest
        for j in range(products.shape[0] - 1):
            largest = 0
            for k in range(products.shape[1]):
                largest = max(largest, fabs(products[j, k]))
            found[count] = j
            count += largest > at(self.l1, j, 0)
        return found.base[:count]

    def largest_scale(self, const double[:, :] pulls):
        """Return the factor, up to 1, that leaves no pull beyond l1 unless a bound stops it."""
        cdef int64_t j, k
        cdef double l1, pull, scale = 1
        for k in range(pulls.shape[1]):
            for j in range(pulls.shape[0]):
                l1, pull = at(self.l1, j, k), pulls[j, k]
                if scale * fabs(pull) > l1 > 0:
                    if fabs(at(self.upper if pull > 0 else self.lower, j, k)) == INFINITY:
                        scale = l1 / fabs(pull)
        return scale

    def least_tilted(self, const double[:, :] pulls, double scale, bint rests_at_zero):
        """Return the minimum over w of the penalty less scale * pulls'w. NaN is passed on."""
        cdef int64_t j, k
        cdef double l1, l2, centre, pull, shrunk, w, total = 0
        for k in range(pulls.shape[1]):
            for j in range(pulls.shape[0]):
                l1, pull = at(self.l1, j, k), scale * pulls[j, k]
                if rests_at_zero and fabs(pull) <= l1:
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
