"""The loss of multinomial logistic regression, which is the one loss of a vector of margins.

A row's target is its class. The cache has each class's probabilities, and then the likeliest class.
"""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from ..simd cimport dot_doubles, vectorised
from ..simd.exponential cimport bounded_exp, bounded_expm1, simd_log, simd_log1p
from ..simd.machine cimport prefetch_bytes
from .row_losses cimport BLOCK, Directions, Loss, State, along

cdef enum:
    FAR = 10  # beyond this change in a margin, 1 + p * expm1(change) loses digits


cdef inline void as_classes(const double* numbers, int64_t n, int32_t* classes) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        classes[i] = <int32_t> numbers[i]


cdef inline double* likeliest_classes(const State* state) noexcept nogil:
    return state.cache + state.n_outputs * state.n_rows


cdef vectorised update(const State* state, int64_t first, int64_t n, double* loss) noexcept nogil:
    cdef int32_t labels[BLOCK]
    as_classes(state.targets + first, n, labels)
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
    for i in range(n):
        likeliest_classes(state)[first + i] = likeliest[i]
    for k in range(state.n_outputs):
        z, p = state.margins + k * state.n_rows + first, state.cache + k * state.n_rows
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
        p = state.cache + k * state.n_rows + first
        residuals = state.residuals + k * state.n_rows + first
        for i in range(n):
            value = p[i]
            p[i] = value * inverse[i]
            residuals[i] = weights[i] * inverse[i] * (-rivals[i] if labels[i] == k else value)
    loss[0] = dot_doubles(own, weights, n)


cdef vectorised add_curvature(
    const State* state, Directions directions, int64_t first, int64_t n, double* out, double* work
) noexcept nogil:
    """Covariances under p, in one pass: E[v v'] - E[v] E[v'].

    v is a direction's margins less that of the likeliest class, so that little cancels.
    """
    cdef int64_t a, b, k, i, m = directions.count, stride = state.n_rows
    cdef double* origins = work + m * BLOCK
    cdef double* means = origins + m * BLOCK
    cdef double weighted[BLOCK]
    cdef int32_t labels[BLOCK]
    cdef int32_t likeliest[BLOCK]
    as_classes(state.targets + first, n, labels)
    as_classes(likeliest_classes(state) + first, n, likeliest)
    cdef const double* weights = state.weights + first
    cdef const double* p
    cdef const double* u
    for a in range(m):
        u = along(state, directions, a, 0, first)
        for i in range(n):
            origins[a * BLOCK + i] = u[likeliest[i] * stride + i]
            means[a * BLOCK + i] = 0
    for k in range(state.n_outputs):
        p = state.cache + k * stride + first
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
            weighted[i] = origins[a * BLOCK + i] - u[labels[i] * stride + i]
            weighted[i] += means[a * BLOCK + i]
        out[m * m + a] += dot_doubles(weighted, weights, n)


cdef vectorised far_changes(
    const State* state, int64_t first, int64_t n, const double* shifts, double* out
) noexcept nogil:
    """The rows' changes in log(sum(exp(z))), from the margins themselves."""
    cdef double top[BLOCK]
    cdef double totals[BLOCK]
    cdef const double* z
    cdef int64_t i, k, likeliest
    for i in range(n):
        top[i], totals[i] = state.margins[first + i] + shifts[i], 0
    for k in range(1, state.n_outputs):
        z = state.margins + k * state.n_rows + first
        for i in range(n):
            top[i] = max(top[i], z[i] + shifts[k * BLOCK + i])
    for k in range(state.n_outputs):
        z = state.margins + k * state.n_rows + first
        for i in range(n):
            totals[i] += bounded_exp(z[i] + shifts[k * BLOCK + i] - top[i])
    # Before the shift, log(sum(exp(z))) = z[k] - log(p[k]) for any class k.
    for i in range(n):
        likeliest = <int64_t> likeliest_classes(state)[first + i] * state.n_rows + first + i
        top[i] -= state.margins[likeliest]
        totals[i] *= state.cache[likeliest]
    for i in range(n):
        out[i] = top[i] + simd_log(totals[i])


cdef vectorised change(
    const State* state, int64_t first, int64_t n, const double* shifts, double* total
) noexcept nogil:
    cdef int32_t labels[BLOCK]
    as_classes(state.targets + first, n, labels)
    cdef const double* p
    cdef double own[BLOCK]
    cdef double changes[BLOCK]
    cdef double farthest[BLOCK]
    cdef double far[BLOCK]
    cdef double shift
    cdef int64_t i, k, n_far = 0
    for i in range(n):
        changes[i] = farthest[i] = 0
    for i in range(n):
        own[i] = shifts[labels[i] * BLOCK + i]
    for k in range(state.n_outputs):
        p = state.cache + k * state.n_rows + first
        prefetch_bytes(p + state.n_rows, 8 * n)
        for i in range(n):
            shift = shifts[k * BLOCK + i] - own[i]
            changes[i] += p[i] * bounded_expm1(shift)
            farthest[i] = max(farthest[i], fabs(shift))
    for i in range(n):
        changes[i] = simd_log1p(changes[i])
    for i in range(n):
        n_far += farthest[i] > FAR
    if n_far:
        far_changes(state, first, n, shifts, far)
        for i in range(n):
            changes[i] = far[i] - own[i] if farthest[i] > FAR else changes[i]
    total[0] = dot_doubles(changes, state.weights + first, n)


cdef vectorised diagonal(const State* state, int64_t first, int64_t n, double* out) noexcept nogil:
    cdef int64_t i, k
    cdef double p
    for k in range(state.n_outputs):
        for i in range(first, first + n):
            p = state.cache[k * state.n_rows + i]
            # The residual holds 1 - p for the row's own class, with all its digits.
            out[k * state.n_rows + i] = fabs(state.residuals[k * state.n_rows + i]) * (
                p if state.targets[i] == k else max(1 - p, 1e-16)
            )


cdef vectorised tangent(
    const State* state, const double* shifts, int64_t first, int64_t n, double* out,
    double* divergence,
) noexcept nogil:
    """With q = p (1 + m), the divergence is KL(q || p) <= sum(p m^2 (1 + max(-m, 0))) / 2."""
    cdef double divergences[BLOCK]
    cdef int32_t labels[BLOCK]
    as_classes(state.targets + first, n, labels)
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
            mean[i] += state.cache[at + i] * (shifts[at + i] - own[i])
    for k in range(state.n_outputs):
        at = k * state.n_rows + first
        for i in range(n):
            m = shifts[at + i] - own[i] - mean[i]  # q = p (1 + m), cut at 0 and normalised
            excess[i] += state.cache[at + i] * max(-1 - m, 0)
            out[at + i] = max(m, -1)
    for k in range(state.n_outputs):
        at = k * state.n_rows + first
        p = state.cache + at
        for i in range(n):
            m = (out[at + i] - excess[i]) / (1 + excess[i])
            divergences[i] += p[i] * m * m * (1 + max(-m, 0)) / 2
            out[at + i] = 0 if labels[i] == k else state.weights[first + i] * p[i] * (1 + m)
            rivals[i] += out[at + i]
    for i in range(n):
        out[labels[i] * state.n_rows + first + i] = -rivals[i]
    divergence[0] = dot_doubles(divergences, state.weights + first, n)


cdef class Softmax(Loss):
    """log(sum(exp(z))) - z[y]"""

    saturates = True

    def __init__(self, n_classes):
        self.n_outputs, self.n_cached = n_classes, n_classes + 1

    def best_intercepts(self, targets, weights):
        logits = np.log(np.bincount(targets.astype(int), weights, self.n_outputs))
        return logits - logits.mean()

    def usual_curvature(self, targets):
        return 0.25  # p (1 - p), for a row that is torn between two classes

    cdef double update(self, const State* state, int64_t first, int64_t n) noexcept nogil:
        cdef double loss
        update(state, first, n, &loss)
        return loss

    cdef void second_derivatives(
        self, const State* state, int64_t first, int64_t n, double* out
    ) noexcept nogil:
        diagonal(state, first, n, out)

    cdef void add_curvature(
        self, const State* state, int64_t first, int64_t n, Directions directions, double* out,
        double* work,
    ) noexcept nogil:
        add_curvature(state, directions, first, n, out, work)

    cdef double change(
        self, const State* state, int64_t first, int64_t n, const double* shifts
    ) noexcept nogil:
        cdef double total
        change(state, first, n, shifts, &total)
        return total

    cdef double tangent(
        self, const State* state, int64_t first, int64_t n, const double* shifts, double* out
    ) noexcept nogil:
        cdef double divergence
        tangent(state, shifts, first, n, out, &divergence)
        return divergence
