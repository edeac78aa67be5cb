"""The weighted loss of many rows, as a function of their cached margins.

`RowLosses` holds the arrays and divides the rows among threads. A `Loss` does the arithmetic, a
block of rows at a time. To add a loss of one margin, subclass `ScalarLoss`.
"""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ..simd cimport vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.tasks cimport task_start


cdef class Loss:
    """The base of `ScalarLoss` and `Softmax`, which replace each of its empty methods."""

    # These choose among routes, and never change an optimum.
    saturates = False  # whether a row's curvature vanishes once it is well fitted
    is_quadratic = False  # whether it is the same at every margin

    cdef double update(self, const State* state, int64_t first, int64_t n) noexcept nogil:
        return 0

    cdef void second_derivatives(
        self, const State* state, int64_t first, int64_t n, double* out
    ) noexcept nogil:
        pass

    cdef void add_curvature(
        self, const State* state, int64_t first, int64_t n, Directions directions, double* out,
        double* work,
    ) noexcept nogil:
        pass

    cdef double change(
        self, const State* state, int64_t first, int64_t n, const double* shifts
    ) noexcept nogil:
        return 0

    cdef double tangent(
        self, const State* state, int64_t first, int64_t n, const double* shifts, double* out
    ) noexcept nogil:
        return 0

    def best_intercepts(self, targets, weights):
        """Return where a fit starts. A loss may override it with its best model that ignores X."""
        return np.zeros(self.n_outputs)

    def usual_curvature(self, targets):
        """Return about how large a row's second derivative is at the start of a fit."""
        raise NotImplementedError


cdef vectorised combine(
    const State* state, int64_t first, int64_t n, Directions directions, const double* step,
    double* shifts,
) noexcept nogil:
    """Write the margins of a step within the directions, with BLOCK entries for each output."""
    cdef int64_t k, a, i
    cdef int64_t ahead = state.n_rows if state.n_outputs > 1 else n
    cdef const double* margins
    cdef double length
    for k in range(state.n_outputs):
        for i in range(n):
            shifts[k * BLOCK + i] = 0
        for a in range(directions.count):
            margins, length = along(state, directions, a, k, first), step[a]
            prefetch_bytes(margins + ahead, 8 * n)
            for i in range(n):
                shifts[k * BLOCK + i] += length * margins[i]


cdef enum Job:
    UPDATE, SECOND_DERIVATIVES, CURVATURE, CHANGE, TANGENT


cdef struct Request:
    Job job
    Directions directions
    const double* given  # a step, or shifts of the margins
    double* out


cdef class RowLosses:
    """`margins` and `residuals` are (n_outputs, n_rows). Call `update` once the margins change."""

    cdef State state
    cdef int n_threads
    cdef readonly Loss loss
    cdef readonly object targets, weights, margins, residuals, cache

    def __init__(self, Loss loss, targets, weights, int n_threads):
        cdef int64_t n_outputs = loss.n_outputs, n_rows = len(targets)
        self.loss, self.n_threads = loss, n_threads
        self.targets, self.weights = np.ascontiguousarray(targets, float), weights
        lines = np.empty((2 * n_outputs + loss.n_cached, n_rows))
        self.margins, self.residuals = lines[:n_outputs], lines[n_outputs : 2 * n_outputs]
        self.cache = lines[2 * n_outputs :]
        cdef const double[::1] target_view = self.targets, weight_view = weights
        cdef double[:, ::1] view = lines
        self.state.n_rows, self.state.n_outputs = n_rows, n_outputs
        if n_rows:
            self.state = State(
                n_rows, n_outputs, &target_view[0], &weight_view[0], &view[0, 0],
                &view[n_outputs, 0], &view[2 * n_outputs, 0],
            )

    def update(self):
        """Bring the residuals and the cache up to date with the margins, and return the loss."""
        cdef Request request
        request.job = UPDATE
        return self.run(request, 0)[0]

    def update_elsewhere(self, double[:, ::1] margins, double[:, ::1] residuals):
        """Return the loss at other margins, and write their residuals. It spoils the cache."""
        cdef State own = self.state
        if own.n_rows:
            self.state.margins, self.state.residuals = &margins[0, 0], &residuals[0, 0]
        try:
            return self.update()
        finally:
            self.state = own

    def second_derivatives(self):
        """Return the weighted loss's second derivative in each margin."""
        result = np.empty_like(self.margins)
        cdef double[:, ::1] out = result
        cdef Request request
        if self.state.n_rows:
            request.job, request.out = SECOND_DERIVATIVES, &out[0, 0]
            self.run(request, 0)
        return result

    def curvature(self, direction_margins, slots):
        """Return the Hessian's lower triangle within some directions, above a row of slopes."""
        cdef Request request
        request.job, request.directions = CURVATURE, self.directions(direction_margins, slots)
        cdef int64_t m = request.directions.count
        work = self.run(request, (m + 1) * m + 3 * m * BLOCK)[1]
        return np.add.reduce(work[:, : (m + 1) * m]).reshape(m + 1, m)

    def change(self, direction_margins, slots, const double[::1] step):
        """Return the loss's change over a step within some directions, without cancellation."""
        cdef Request request
        request.job, request.directions = CHANGE, self.directions(direction_margins, slots)
        request.given = &step[0]
        return self.run(request, self.state.n_outputs * BLOCK)[0]

    def tangent_residuals(self, const double[:, ::1] shifts, double[:, ::1] out):
        """Write the residuals u that the tangent gives after `shifts` of the margins z.

        They are held within the range of the loss's slopes, so u = l'(t) for some margins t. Return
        a bound on the divergence l(z) - l(t) - u (z - t), which is tight for small shifts.
        """
        cdef Request request
        if not self.state.n_rows:
            return 0.0
        request.job, request.given, request.out = TANGENT, &shifts[0, 0], &out[0, 0]
        return self.run(request, 0)[0]

    cdef Directions directions(self, const double[:, :, ::1] margins, const int64_t[::1] slots):
        cdef Directions directions = Directions(NULL, &slots[0], slots.shape[0])
        if self.state.n_rows:
            directions.margins = &margins[0, 0, 0]
        return directions

    cdef tuple run(self, Request request, int64_t work_size):
        """Return the sum of the tasks' answers, and their work space, which starts as zeros."""
        cdef int64_t task, n_tasks = self.n_threads, n_rows = self.state.n_rows
        result = np.zeros((n_tasks, work_size + 1))
        cdef double[:, ::1] work = result
        cdef double total = 0
        for task in prange(n_tasks, nogil=True, num_threads=n_tasks):
            work[task, work_size] = self.run_task(
                request, task_start(n_rows, task, n_tasks), task_start(n_rows, task + 1, n_tasks),
                &work[task, 0],
            )
        for task in range(n_tasks):
            total += work[task, work_size]
        return total, result

    cdef double run_task(
        self, Request request, int64_t start, int64_t stop, double* work
    ) noexcept nogil:
        cdef const State* state = &self.state
        cdef int64_t first, n, m
        cdef double total = 0
        for first from start <= first < stop by BLOCK:
            n = min(<int64_t> BLOCK, stop - first)
            if request.job == UPDATE:
                total += self.loss.update(state, first, n)
            elif request.job == SECOND_DERIVATIVES:
                self.loss.second_derivatives(state, first, n, request.out)
            elif request.job == CURVATURE:
                m = request.directions.count
                self.loss.add_curvature(
                    state, first, n, request.directions, work, work + (m + 1) * m
                )
            elif request.job == CHANGE:
                combine(state, first, n, request.directions, request.given, work)
                total += self.loss.change(state, first, n, work)
            else:
                total += self.loss.tangent(state, first, n, request.given, request.out)
        return total
