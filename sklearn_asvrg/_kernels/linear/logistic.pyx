"""The logistic and softmax losses of cached margins.

Arrays are (n_outputs, n_rows), so that every loop runs along the rows and vectorises. With one
output, `probabilities` holds that of the class that the row does not have.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport exp, fabs, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ..simd.exponential cimport bounded_exp, bounded_expm1, simd_log1p, softplus
from ..simd cimport dot_doubles, vectorised
from ..simd.machine cimport prefetch_bytes
from ..simd.tasks cimport task_start

cdef enum:
    BLOCK = 256  # rows whose temporaries stay in the first-level cache
    FAR = 10  # beyond this change in a margin, 1 + p * expm1(change) loses digits


cdef struct State:
    int64_t n_rows
    int64_t n_outputs
    const int32_t* labels
    const double* weights
    double* margins
    double* probabilities
    double* residuals
    int32_t* likeliest  # each row's class, for several outputs


cdef struct Directions:
    const double* margins  # (n_slots, n_outputs, n_rows)
    const int64_t* slots
    int64_t count


cdef inline const double* along(
    const State* state, Directions directions, int64_t index, int64_t output, int64_t row
) noexcept nogil:
    cdef int64_t line = directions.slots[index] * state.n_outputs + output
    return directions.margins + line * state.n_rows + row


cdef inline double update_binary(const State* state, int64_t first, int64_t n) noexcept nogil:
    cdef const int32_t* labels = state.labels + first
    cdef const double* weights = state.weights + first
    cdef const double* margins = state.margins + first
    cdef double* probabilities = state.probabilities + first
    cdef double* residuals = state.residuals + first
    cdef double losses[BLOCK]
    cdef double rival, odds
    cdef int64_t i
    for i in range(n):
        rival = (1 - 2 * labels[i]) * margins[i]
        odds = bounded_exp(-fabs(rival))
        probabilities[i] = (1 if rival > 0 else odds) / (1 + odds)
        losses[i] = (rival if rival > 0 else 0) + simd_log1p(odds)
    for i in range(n):
        residuals[i] = (1 - 2 * labels[i]) * weights[i] * probabilities[i]
    return dot_doubles(losses, weights, n)


cdef inline double update_softmax(const State* state, int64_t first, int64_t n) noexcept nogil:
    cdef const int32_t* labels = state.labels + first
    cdef const double* weights = state.weights + first
    cdef double top[BLOCK]
    cdef double own[BLOCK]
    cdef double rivals[BLOCK]
    cdef double inverse[BLOCK]
    cdef int32_t likeliest[BLOCK]
    cdef double value
    cdef double* z
    cdef double* p
    cdef double* residuals
    cdef int64_t i
    cdef int32_t k
    for i in range(n):
        top[i] = own[i] = state.margins[labels[i] * state.n_rows + first + i]
        rivals[i], likeliest[i] = 0, labels[i]
    for k in range(state.n_outputs):
        z = state.margins + k * state.n_rows + first
        prefetch_bytes(z + state.n_rows, 8 * n)
        for i in range(n):
            likeliest[i] = k if z[i] > top[i] else likeliest[i]
            top[i] = max(top[i], z[i])
    memcpy(state.likeliest + first, likeliest, 4 * n)
    for k in range(state.n_outputs):
        z, p = state.margins + k * state.n_rows + first, state.probabilities + k * state.n_rows
        prefetch_bytes(p + state.n_rows + first, 8 * n)
        prefetch_bytes(state.residuals + k * state.n_rows + first, 8 * n)
        for i in range(n):
            p[first + i] = value = bounded_exp(z[i] - top[i])
            rivals[i] += 0 if labels[i] == k else value
    for i in range(n):
        value = rivals[i] + bounded_expm1(own[i] - top[i])
        inverse[i] = 1 / (1 + value)
        own[i] = top[i] - own[i] + simd_log1p(value)
    for k in range(state.n_outputs):
        p = state.probabilities + k * state.n_rows + first
        residuals = state.residuals + k * state.n_rows + first
        for i in range(n):
            value = p[i]
            p[i] = value * inverse[i]
            residuals[i] = weights[i] * inverse[i] * (-rivals[i] if labels[i] == k else value)
    return dot_doubles(own, weights, n)


cdef vectorised update_rows(
    const State* state, int64_t first, int64_t last, double* loss
) noexcept nogil:
    cdef int64_t start
    cdef double total = 0
    for start from first <= start < last by BLOCK:
        if state.n_outputs == 1:
            total += update_binary(state, start, min(<int64_t> BLOCK, last - start))
        else:
            total += update_softmax(state, start, min(<int64_t> BLOCK, last - start))
    loss[0] = total


cdef inline void curvature_binary(
    const State* state, Directions directions, int64_t first, int64_t n, double* out
) noexcept nogil:
    cdef int64_t a, b, i, m = directions.count
    cdef double curvatures[BLOCK]
    cdef double weighted[BLOCK]
    cdef const double* p = state.probabilities + first
    cdef const double* u
    for i in range(n):
        curvatures[i] = state.weights[first + i] * p[i] * (1 - p[i])
    for a in range(m):
        u = along(state, directions, a, 0, first)
        for i in range(n):
            weighted[i] = curvatures[i] * u[i]
        for b in range(a + 1):
            out[a * m + b] += dot_doubles(weighted, along(state, directions, b, 0, first), n)
        out[m * m + a] += dot_doubles(u, state.residuals + first, n)


cdef inline void curvature_softmax(
    const State* state, Directions directions, int64_t first, int64_t n, double* out, double* work
) noexcept nogil:
    """Covariances under p, in one pass: E[v v'] - E[v] E[v'].

    v is a direction's margins less that of the likeliest class, so that little cancels.
    """
    cdef int64_t a, b, k, i, m = directions.count, stride = state.n_rows
    cdef double* origins = work + m * BLOCK
    cdef double* means = origins + m * BLOCK
    cdef double weighted[BLOCK]
    cdef const double* weights = state.weights + first
    cdef const double* p
    cdef const double* u
    for a in range(m):
        u = along(state, directions, a, 0, first)
        for i in range(n):
            origins[a * BLOCK + i] = u[state.likeliest[first + i] * stride + i]
            means[a * BLOCK + i] = 0
    for k in range(state.n_outputs):
        p = state.probabilities + k * stride + first
        prefetch_bytes(p + stride, 8 * n)
        for a in range(m):
            u = along(state, directions, a, k, first)
            prefetch_bytes(u + stride, 8 * n)
            for i in range(n):
                work[a * BLOCK + i] = u[i] - origins[a * BLOCK + i]
            for i in range(n):
                means[a * BLOCK + i] += p[i] * work[a * BLOCK + i]
                weighted[i] = weights[i] * p[i] * work[a * BLOCK + i]
            for b in range(a + 1):
                out[a * m + b] += dot_doubles(weighted, work + b * BLOCK, n)
    for a in range(m):
        u = along(state, directions, a, 0, first)
        for i in range(n):
            weighted[i] = weights[i] * means[a * BLOCK + i]
        for b in range(a + 1):
            out[a * m + b] -= dot_doubles(weighted, means + b * BLOCK, n)
        for i in range(n):  # The slope is E[u] less the margin of the row's own class.
            weighted[i] = origins[a * BLOCK + i] - u[state.labels[first + i] * stride + i]
            weighted[i] += means[a * BLOCK + i]
        out[m * m + a] += dot_doubles(weighted, weights, n)


cdef vectorised curvature_rows(
    const State* state, Directions directions, int64_t first, int64_t last, double* work
) noexcept nogil:
    cdef int64_t start, n
    cdef double* out = work + 3 * directions.count * BLOCK
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        if state.n_outputs == 1:
            curvature_binary(state, directions, start, n, out)
        else:
            curvature_softmax(state, directions, start, n, out, work)


cdef double shifted_loss(
    const State* state, int64_t row, const double* shifts, double scale
) noexcept nogil:
    """One row's loss after adding scale * shifts[output * BLOCK] to its margins."""
    cdef const double* z = state.margins + row
    cdef int64_t k, n = state.n_rows, label = state.labels[row]
    if state.n_outputs == 1:
        return softplus((1 - 2 * label) * (z[0] + scale * shifts[0]))
    cdef double own = z[label * n] + scale * shifts[label * BLOCK], top = own, total = 0
    for k in range(state.n_outputs):
        top = max(top, z[k * n] + scale * shifts[k * BLOCK])
    for k in range(state.n_outputs):
        total += exp(z[k * n] + scale * shifts[k * BLOCK] - top)
    return top - own + log(total)


cdef inline double block_change(
    const State* state, int64_t first, int64_t n, const double* shifts
) noexcept nogil:
    cdef const int32_t* labels = state.labels + first
    cdef const double* p
    cdef double own[BLOCK]
    cdef double changes[BLOCK]
    cdef double farthest[BLOCK]
    cdef double shift
    cdef int64_t i, k
    for i in range(n):
        changes[i] = farthest[i] = 0
    if state.n_outputs == 1:
        for i in range(n):
            own[i] = 2 * labels[i] * shifts[i]  # so the rival's shift changes sign for class 1
    else:
        for i in range(n):
            own[i] = shifts[labels[i] * BLOCK + i]
    for k in range(state.n_outputs):
        p = state.probabilities + k * state.n_rows + first
        prefetch_bytes(p + (state.n_rows if state.n_outputs > 1 else n), 8 * n)
        for i in range(n):
            shift = shifts[k * BLOCK + i] - own[i]
            changes[i] += p[i] * bounded_expm1(shift)
            farthest[i] = max(farthest[i], fabs(shift))
    for i in range(n):
        changes[i] = simd_log1p(changes[i])
    for i in range(n):
        if farthest[i] > FAR:
            changes[i] = shifted_loss(state, first + i, shifts + i, 1)
            changes[i] -= shifted_loss(state, first + i, shifts + i, 0)
    return dot_doubles(changes, state.weights + first, n)


cdef vectorised change_rows(
    const State* state, Directions directions, const double* step, int64_t first, int64_t last,
    double* shifts, double* change,
) noexcept nogil:
    cdef int64_t start, n, k, a, i
    cdef const double* u
    cdef double total = 0, length
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        for k in range(state.n_outputs):
            for i in range(n):
                shifts[k * BLOCK + i] = 0
            for a in range(directions.count):
                u, length = along(state, directions, a, k, start), step[a]
                prefetch_bytes(u + (state.n_rows if state.n_outputs > 1 else n), 8 * n)
                for i in range(n):
                    shifts[k * BLOCK + i] += length * u[i]
        total += block_change(state, start, n, shifts)
    change[0] = total


cdef vectorised diagonal_rows(
    const State* state, int64_t first, int64_t last, double* out
) noexcept nogil:
    cdef int64_t i, k
    cdef double p
    for k in range(state.n_outputs):
        for i in range(first, last):
            p = state.probabilities[k * state.n_rows + i]
            # The residual holds 1 - p for the row's own class, with all its digits.
            out[k * state.n_rows + i] = fabs(state.residuals[k * state.n_rows + i]) * (
                p if (state.n_outputs > 1) & (state.labels[i] == k) else max(1 - p, 1e-16)
            )


cdef inline void tangent_binary(
    const State* state, const double* shifts, int64_t first, int64_t n, double* out,
    double* divergences,
) noexcept nogil:
    cdef double p, sign, moved
    cdef int64_t i
    for i in range(first, first + n):
        p, sign = state.probabilities[i], 1 - 2 * state.labels[i]
        moved = sign * shifts[i]  # q = p + p (1 - p) moved, held within [0, 1]
        moved = max(min(moved, 1 / p), -1 / max(1 - p, 1e-300))
        out[i] = sign * state.weights[i] * p * (1 + (1 - p) * moved)
        divergences[i - first] = p * (1 - p) * moved * moved * (1 + min(fabs(moved), 1)) / 2


cdef inline void tangent_softmax(
    const State* state, const double* shifts, int64_t first, int64_t n, double* out,
    double* divergences,
) noexcept nogil:
    cdef const int32_t* labels = state.labels + first
    cdef double own[BLOCK]
    cdef double mean[BLOCK]
    cdef double excess[BLOCK]
    cdef double rivals[BLOCK]
    cdef double m
    cdef const double* p
    cdef int64_t i, at
    cdef int32_t k
    for i in range(n):
        own[i] = shifts[labels[i] * state.n_rows + first + i]
        mean[i] = excess[i] = rivals[i] = divergences[i] = 0
    for k in range(state.n_outputs):
        at = k * state.n_rows + first
        for i in range(n):
            mean[i] += state.probabilities[at + i] * (shifts[at + i] - own[i])
    for k in range(state.n_outputs):
        at = k * state.n_rows + first
        for i in range(n):
            m = shifts[at + i] - own[i] - mean[i]  # q = p (1 + m), cut at 0 and normalised
            excess[i] += state.probabilities[at + i] * max(-1 - m, 0)
            out[at + i] = max(m, -1)
    for k in range(state.n_outputs):
        at = k * state.n_rows + first
        p = state.probabilities + at
        for i in range(n):
            m = (out[at + i] - excess[i]) / (1 + excess[i])
            divergences[i] += p[i] * m * m * (1 + max(-m, 0)) / 2
            out[at + i] = 0 if labels[i] == k else state.weights[first + i] * p[i] * (1 + m)
            rivals[i] += out[at + i]
    for i in range(n):
        out[labels[i] * state.n_rows + first + i] = -rivals[i]


cdef vectorised tangent_rows(
    const State* state, const double* shifts, int64_t first, int64_t last, double* out,
    double* divergence,
) noexcept nogil:
    # KL(q || p) <= sum_k p_k m_k^2 (1 + max(-m_k, 0)) / 2, where q = p (1 + m).
    cdef double divergences[BLOCK]
    cdef double total = 0
    cdef int64_t start, n
    for start from first <= start < last by BLOCK:
        n = min(<int64_t> BLOCK, last - start)
        if state.n_outputs == 1:
            tangent_binary(state, shifts, start, n, out, divergences)
        else:
            tangent_softmax(state, shifts, start, n, out, divergences)
        total += dot_doubles(divergences, state.weights + start, n)
    divergence[0] = total


cdef class LogisticLoss:
    """The weighted loss of some rows, as a function of `margins`."""

    cdef State state
    cdef int n_threads
    cdef double[::1] parts
    cdef int32_t[::1] likeliest
    cdef readonly object labels, weights, margins, probabilities, residuals

    def __init__(self, labels, weights, int64_t n_outputs, int n_threads):
        self.labels, self.weights, self.n_threads = labels, weights, n_threads
        self.parts = np.empty(n_threads)
        self.likeliest = np.empty(len(labels) * (n_outputs > 1) + 1, np.int32)
        self.state.likeliest = &self.likeliest[0]
        caches = np.empty((3, n_outputs, len(labels)))
        self.margins, self.probabilities, self.residuals = caches
        cdef const int32_t[::1] label_view = labels
        cdef const double[::1] weight_view = weights
        cdef double[:, :, ::1] view = caches
        self.state.n_rows, self.state.n_outputs = len(labels), n_outputs
        if len(labels):
            self.state.labels, self.state.weights = &label_view[0], &weight_view[0]
            self.state.margins, self.state.probabilities = &view[0, 0, 0], &view[1, 0, 0]
            self.state.residuals = &view[2, 0, 0]

    cdef inline int64_t start(self, int64_t task) noexcept nogil:
        return task_start(self.state.n_rows, task, self.n_threads)

    cdef Directions directions(self, const double[:, :, ::1] margins, const int64_t[::1] slots):
        cdef Directions directions = Directions(NULL, &slots[0], slots.shape[0])
        if self.state.n_rows:
            directions.margins = &margins[0, 0, 0]
        return directions

    def update(self):
        """Bring the probabilities and residuals up to date with the margins; return the loss."""
        cdef int64_t task
        for task in prange(self.n_threads, nogil=True, num_threads=self.n_threads):
            update_rows(&self.state, self.start(task), self.start(task + 1), &self.parts[task])
        return sum(self.parts)

    def second_derivatives(self):
        """Return each row's second derivative in each of its margins."""
        result = np.empty_like(self.margins)
        cdef double[:, ::1] out = result
        cdef int64_t task
        for task in prange(
            self.n_threads if self.state.n_rows else 0, nogil=True, num_threads=self.n_threads
        ):
            diagonal_rows(&self.state, self.start(task), self.start(task + 1), &out[0, 0])
        return result

    def tangent_residuals(self, const double[:, ::1] shifts, double[:, ::1] out):
        """Write the residuals of q, the probabilities p moved along their tangent by `shifts` of
        the margins. Return a bound on the weighted KL(q || p), which is tight for small shifts."""
        cdef int64_t task
        if not self.state.n_rows:
            return 0.0
        for task in prange(self.n_threads, nogil=True, num_threads=self.n_threads):
            tangent_rows(
                &self.state, &shifts[0, 0], self.start(task), self.start(task + 1), &out[0, 0],
                &self.parts[task],
            )
        return sum(self.parts)

    def curvature(self, direction_margins, slots):
        """Return the Hessian's lower triangle within some directions, above a row of slopes."""
        cdef Directions directions = self.directions(direction_margins, slots)
        cdef int64_t task, m = directions.count, offset = 3 * m * BLOCK
        result = np.zeros((self.n_threads, offset + (m + 1) * m))
        cdef double[:, ::1] work = result
        for task in prange(self.n_threads, nogil=True, num_threads=self.n_threads):
            curvature_rows(
                &self.state, directions, self.start(task), self.start(task + 1), &work[task, 0]
            )
        return np.add.reduce(result[:, offset:]).reshape(m + 1, m)

    def change(self, direction_margins, slots, const double[::1] step):
        """Return the loss's change over a step within some directions, without cancellation."""
        cdef Directions directions = self.directions(direction_margins, slots)
        cdef double[:, ::1] shifts = np.empty((self.n_threads, self.state.n_outputs * BLOCK))
        cdef int64_t task
        for task in prange(self.n_threads, nogil=True, num_threads=self.n_threads):
            change_rows(
                &self.state, directions, &step[0], self.start(task), self.start(task + 1),
                &shifts[task, 0], &self.parts[task],
            )
        return sum(self.parts)
