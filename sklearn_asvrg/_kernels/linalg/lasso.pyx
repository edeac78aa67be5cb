"""A lasso with a dense Hessian, by an active-set method.

Coordinate descent finds the unknowns that leave 0, but crawls along collinear ones. So Newton's
method then solves for all that are not 0, and drops each that reaches 0 or a bound on the way
(Osborne, Presnell and Turlach, 2000). Its Cholesky factor is updated as they come and go.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memmove

from ..simd cimport dot_doubles, vectorised
from .blas cimport dpotrf, dsyrk, dtrsm, dtrsv

cdef enum:
    MAX_ROUNDS = 50
    MAX_SWEEPS = 10
    CROWD = 64  # More changes than the size over this are quicker by sweeps and a new factor.


cdef struct Problem:
    int size
    const double* hessian
    const double* thresholds
    const double* point
    const double* least  # of each step, by the bounds
    const double* most
    double* step
    double* slopes  # of the quadratic, at `step`
    double gain  # the objective's fall so far
    # The face is the unknowns that are free. Its Hessian is U'U.
    int n_face
    int64_t* face
    double* factor  # U
    double* half  # U'^-1 times the face's slopes
    double* work


cdef inline void add_line(double* to, double scale, const double* line, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        to[i] += scale * line[i]


cdef vectorised add_product(Problem* p, const double* moves) noexcept nogil:
    cdef int64_t i
    for i in range(p.size):
        if moves[i]:
            add_line(p.slopes, moves[i], p.hessian + i * p.size, p.size)


cdef inline bint is_free(const Problem* p, int64_t i) noexcept nogil:
    """Tell whether an unknown is neither at a bound, nor held at 0 by its threshold."""
    cdef bint is_inside = p.least[i] < p.step[i] < p.most[i]
    return is_inside and (p.point[i] + p.step[i] != 0 or not p.thresholds[i])


cdef vectorised sweep(Problem* p, bint held_only, int64_t* n_changes) noexcept nogil:
    """Minimise over each unknown in turn, and count those that become free or held."""
    cdef int64_t i
    cdef double curvature, pull, step, move, before
    cdef bint was_free
    n_changes[0] = 0
    for i in range(p.size):
        if held_only and is_free(p, i):
            continue
        curvature, before = p.hessian[i * p.size + i], p.point[i] + p.step[i]
        pull, step = curvature * before - p.slopes[i], -p.point[i]
        if fabs(pull) > p.thresholds[i]:
            step = p.step[i] - (p.slopes[i] + copysign(p.thresholds[i], pull)) / curvature
        step = min(max(step, p.least[i]), p.most[i])
        if move := step - p.step[i]:
            was_free = is_free(p, i)
            p.step[i], p.gain = step, p.gain + curvature * move * move / 2
            n_changes[0] += was_free != is_free(p, i)
            add_line(p.slopes, move, p.hessian + i * p.size, p.size)


cdef inline void drop(Problem* p, int64_t place) noexcept nogil:
    """Take a column out of U, and make it triangular again by Givens rotations."""
    cdef int64_t a, b, n = p.n_face - 1
    cdef double* upper
    cdef double* lower
    cdef double cosine, sine, value, below
    memmove(p.face + place, p.face + place + 1, 8 * (n - place))
    for a in range(place + 1):
        upper = p.factor + a * p.size
        memmove(upper + place, upper + place + 1, 8 * (n - place))
    for a in range(place, n):  # Each lower row moves to the left as it turns.
        upper, lower = p.factor + a * p.size, p.factor + (a + 1) * p.size
        value = 1 / sqrt(upper[a] * upper[a] + lower[a + 1] * lower[a + 1])
        cosine, sine = upper[a] * value, lower[a + 1] * value
        for b in range(a, n):
            value, below = upper[b], lower[b + 1]
            upper[b] = cosine * value + sine * below
            lower[b] = cosine * below - sine * value
        value = p.half[a]
        p.half[a] = cosine * value + sine * p.half[a + 1]
        p.half[a + 1] = cosine * p.half[a + 1] - sine * value
    p.n_face = n


cdef void extend(Problem* p, int old) noexcept nogil:
    """Factor the face from `old` on. Unknowns that depend on others get a little curvature."""
    cdef int new = p.n_face - old, failed = new
    cdef int64_t a, b
    cdef double one = 1, minus = -1, jitter = 1e-15
    cdef double* side = p.factor + old
    cdef double* corner = side + old * p.size
    for a in range(old):
        for b in range(old, p.n_face):
            p.factor[a * p.size + b] = p.hessian[p.face[a] * p.size + p.face[b]]
    dtrsm("R", "L", "T", "N", &new, &old, &one, p.factor, &p.size, side, &p.size)
    while failed and jitter < 1e30:
        for a in range(old, p.n_face):
            for b in range(a, p.n_face):
                p.factor[a * p.size + b] = p.hessian[p.face[a] * p.size + p.face[b]]
            p.factor[a * p.size + a] *= 1 + jitter
        dsyrk("L", "N", &new, &old, &minus, side, &p.size, &one, corner, &p.size)
        dpotrf("L", &new, corner, &p.size, &failed)
        jitter *= 10


cdef vectorised update_face(Problem* p) noexcept nogil:
    cdef int64_t a, i, n_gone = 0
    for a in range(p.n_face):
        n_gone += not is_free(p, p.face[a])
    if n_gone * CROWD > p.n_face:
        p.n_face = 0
    for a in reversed(range(p.n_face)):
        if not is_free(p, p.face[a]):
            drop(p, a)
    cdef int old = p.n_face
    for i in range(p.size):
        p.work[i] = is_free(p, i)
    for a in range(old):
        p.work[p.face[a]] = 0
    for i in range(p.size):
        if p.work[i]:
            p.face[p.n_face], p.n_face = i, p.n_face + 1
    extend(p, old)


cdef vectorised follow_newton(Problem* p) noexcept nogil:
    """Go to the face's minimum."""
    cdef int64_t a, i, first
    cdef int stride = 1
    cdef double length, value, speed, limit, room, stop = 0
    cdef bint is_falling
    cdef double* moves = p.work + p.size
    for i in range(p.size):
        moves[i] = 0
    for a in range(p.n_face):
        i = p.face[a]
        p.half[a] = p.slopes[i] + copysign(p.thresholds[i], p.point[i] + p.step[i])
    dtrsv("L", "N", "N", &p.n_face, p.factor, &p.size, p.half, &stride)
    while True:
        for a in range(p.n_face):
            p.work[a] = -p.half[a]
        dtrsv("L", "T", "N", &p.n_face, p.factor, &p.size, p.work, &stride)
        length, first = 1, -1
        for a in reversed(range(p.n_face)):
            i = p.face[a]
            value, speed = p.point[i] + p.step[i], fabs(p.work[a])
            is_falling = (value < 0) != (p.work[a] < 0)
            if p.thresholds[i] and (not value or is_falling & (fabs(value) < length * speed)):
                length, first, stop = fabs(value) / speed if value else 0, a, -p.point[i]
            limit = p.most[i] if p.work[a] > 0 else p.least[i]
            room = copysign(1, p.work[a]) * (limit - p.step[i])
            if room < length * speed and speed:
                length, first, stop = max(room / speed, 0), a, limit
        p.gain += dot_doubles(p.half, p.half, p.n_face) * length * (1 - length / 2)
        for a in range(p.n_face):
            i, value = p.face[a], p.step[p.face[a]]
            p.step[i] = stop if a == first else value + length * p.work[a]
            moves[i] += p.step[i] - value
            p.half[a] *= 1 - length
        if first < 0:
            break
        drop(p, first)
    add_product(p, moves)


cdef class Lasso:
    """Minimises slopes'd + d'Hd / 2 + thresholds'|point + d| over steps d, for one H."""

    cdef Problem problem
    cdef object arrays

    def __init__(self, double[:, ::1] hessian):
        """`hessian` is a lower triangle with a positive diagonal. It is made symmetric."""
        cdef int a, b, first, size = hessian.shape[0]
        for first in range(0, size, 16):  # A few rows at a time, which stay in the cache.
            for a in range(first, size):
                for b in range(first, min(first + 16, a)):
                    hessian[b, a] = hessian[a, b]
        self.allocate(hessian)

    cdef allocate(self, double[:, ::1] hessian):
        cdef int size = hessian.shape[0]
        cdef double[:, ::1] factor = np.empty((size, size)), vectors = np.zeros((3, size))
        cdef int64_t[::1] face = np.empty(size, np.int64)
        self.arrays = hessian, factor, vectors, face
        self.problem = Problem(
            size, &hessian[0, 0], NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, &face[0],
            &factor[0, 0], &vectors[0, 0], &vectors[1, 0],
        )

    def copy(self):
        """Return a lasso that shares H, and starts with this one's face and factor."""
        cdef Lasso twin = Lasso.__new__(Lasso)
        twin.allocate(self.arrays[0])
        cdef int64_t a, corner, n_face = self.problem.n_face
        twin.problem.n_face = n_face
        for a in range(n_face):
            twin.problem.face[a], corner = self.problem.face[a], a * self.problem.size + a
            memmove(twin.problem.factor + corner, self.problem.factor + corner, 8 * (n_face - a))
        return twin

    def improve(
        self, double[::1] step, double[::1] slopes, const double[::1] thresholds,
        const double[::1] point, const double[::1] least, const double[::1] most,
    ):
        """Improve `step` in place, from `least` to `most`, and overwrite `slopes`.

        It ends at the minimum, or once a round gains under a hundredth of what all have.
        """
        cdef Problem* p = &self.problem
        cdef int64_t turn, _, n_changes
        cdef double before
        p.step, p.slopes, p.thresholds, p.point = &step[0], &slopes[0], &thresholds[0], &point[0]
        p.least, p.most, p.gain = &least[0], &most[0], 0
        add_product(p, p.step)
        for turn in range(MAX_ROUNDS):
            PyErr_CheckSignals()
            with nogil:
                before = p.gain
                sweep(p, True, &n_changes)
                if turn and not n_changes:
                    break
                for _ in range(MAX_SWEEPS):
                    if n_changes * CROWD > p.size:
                        sweep(p, False, &n_changes)
                update_face(p)
                follow_newton(p)
            if not p.gain - before > p.gain / 100:
                break
