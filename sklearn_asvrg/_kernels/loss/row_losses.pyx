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


cdef enum Job:
    UPDATE, SECOND_DERIVATIVES, CURVATURE, CHANGE, ADVANCE, TANGENT


cdef struct Request:
    Job job
    Directions directions
    const double* given  # a step, or shifts of the margins
    double* out
    int64_t into  # the slot that keeps a step's margins, unless it is negative


cdef inline void combine(
    const State* state, int64_t output, int64_t first, int64_t n, Request request, double* shifts
) noexcept nogil:
    """Write one output's margins of a step within the directions."""
    cdef int64_t a, i
    cdef const double* margins
    cdef double length
    for i in range(n):
        shifts[i] = 0
    for a in range(request.directions.count):
        margins, length = along(state, request.directions, a, output, first), request.given[a]
        prefetch_bytes(margins + next_run(state, n), 8 * n)
        for i in range(n):
            shifts[i] += length * margins[i]


cdef inline int64_t next_run(const State* state, int64_t n) noexcept nogil:
    """Return how far apart two runs of n margins lie that are read one after the other."""
    return state.n_rows if state.n_outputs > 1 else n


cdef vectorised write_shifts(
    const State* state, int64_t first, int64_t n, Request request, double* shifts
) noexcept nogil:
    """`shifts` has BLOCK entries for each output."""
    cdef int64_t k
    for k in range(state.n_outputs):
        combine(state, k, first, n, request, shifts + k * BLOCK)


cdef vectorised shift_margins(
    const State* state, int64_t first, int64_t n, Request request
) noexcept nogil:
    cdef double shifts[BLOCK]
    cdef double* margins
    cdef double* kept = shifts
    cdef int64_t k, i, line
    for k in range(state.n_outputs):
        margins = state.margins + k * state.n_rows + first
        prefetch_bytes(margins + next_run(state, n), 8 * n)
        combine(state, k, first, n, request, shifts)
        if request.into >= 0:
            line = request.into * state.n_outputs + k
            kept = <double*> request.directions.margins + line * state.n_rows + first
        for i in range(n):  # Apart, the copy would become a slow string instruction.
            margins[i] += shifts[i]
            kept[i] = shifts[i]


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

    def advance(self, direction_margins, slots, const double[::1] step, int64_t into):
        """Take a step within some directions, and then `update`.

        The step's margins become the direction in slot `into`, unless that is negative.
        """
        cdef Request request
        request.job, request.directions = ADVANCE, self.directions(direction_margins, slots)
        request.given, request.into = &step[0], into
        return self.run(request, 0)[0]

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
                write_shifts(state, first, n, request, work)
                total += self.loss.change(state, first, n, work)
            elif request.job == ADVANCE:
                shift_margins(state, first, n, request)
                total += self.loss.update(state, first, n)
            else:
                total += self.loss.tangent(state, first, n, request.given, request.out)
        return total
