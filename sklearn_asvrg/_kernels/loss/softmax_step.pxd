# The dual stage's step for rows of the softmax loss. See scalar_step.pxd for what a step is.
#
# A row's dual variables are its probabilities q, which it keeps with their logarithms.

from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..matrix.sparse_rows cimport LANES
from ..simd.exponential cimport bounded_exp, simd_log1p
from .scalar_step cimport FARTHEST, NEWTON_STEPS, is_far


cdef struct Lanes:  # one value of each of some rows, which take their Newton steps together
    double of[LANES]


cdef inline void normalise(Lanes* logits, Lanes* q, int64_t n) noexcept nogil:
    """Make q the logits' softmax, and the logits its logarithms."""
    cdef Lanes top = logits[0], total
    cdef int64_t i, k
    for k in range(n):
        for i in range(LANES):
            top.of[i], total.of[i] = max(top.of[i], logits[k].of[i]), 0
    for k in range(n):
        for i in range(LANES):
            q[k].of[i] = bounded_exp(logits[k].of[i] - top.of[i])
            total.of[i] += q[k].of[i]
    for i in range(LANES):
        top.of[i], total.of[i] = top.of[i] + simd_log1p(total.of[i] - 1), 1 / total.of[i]
    for k in range(n):
        for i in range(LANES):
            q[k].of[i], logits[k].of[i] = q[k].of[i] * total.of[i], logits[k].of[i] - top.of[i]


cdef struct Softmaxes:  # Each array has n entries.
    Lanes* margins  # in
    Lanes* logits  # in and out
    Lanes* q  # in and out
    Lanes* before  # out: q as it came
    Lanes* steps
    Lanes* ease
    Lanes conditions  # in
    Lanes gaps  # out
    Lanes curvatures  # out


cdef inline bint newton_steps(Softmaxes rows, int64_t n) noexcept nogil:
    """Set the steps, and return whether any is long."""
    cdef Lanes shift, total, longest
    cdef double q, condition
    cdef int64_t i, k, n_far = 0
    for i in range(LANES):
        shift.of[i] = total.of[i] = longest.of[i] = 0
    for k in range(n):
        for i in range(LANES):
            q, condition = rows.q[k].of[i], rows.conditions.of[i]
            rows.steps[k].of[i] = (
                rows.margins[k].of[i] + condition * (rows.before[k].of[i] - q)
                - rows.logits[k].of[i]
            )
            rows.ease[k].of[i] = 1 / (1 + condition * q)
            shift.of[i] += q * rows.ease[k].of[i] * rows.steps[k].of[i]
            total.of[i] += q * rows.ease[k].of[i]
    for i in range(LANES):
        shift.of[i] /= total.of[i]
    for k in range(n):
        for i in range(LANES):
            rows.steps[k].of[i] = (rows.steps[k].of[i] - shift.of[i]) * rows.ease[k].of[i]
            longest.of[i] = max(longest.of[i], fabs(rows.steps[k].of[i]))
    for i in range(LANES):
        n_far += is_far(longest.of[i])
    return n_far


cdef inline void solve_softmax(Softmaxes* rows, int64_t n) noexcept nogil:
    """Newton's method on logits = margins + condition * (the q before - q) + a constant."""
    cdef Lanes bend, gaps, squares
    cdef double logit
    cdef int64_t iteration, i, k
    normalise(rows.margins, rows.steps, n)
    for i in range(LANES):
        # Above this logit the equation bends, and a step of more than 1 may overshoot.
        bend.of[i] = -simd_log1p(max(rows.conditions.of[i], 1e-15) - 1)
        gaps.of[i] = squares.of[i] = 0
    for k in range(n):
        rows.before[k] = rows.q[k]
        for i in range(LANES):
            logit = min(fabs(rows.margins[k].of[i] - rows.logits[k].of[i]), <double> FARTHEST)
            gaps.of[i] += fabs(rows.steps[k].of[i] - rows.q[k].of[i]) * logit / 2
    for iteration in range(NEWTON_STEPS):
        if not newton_steps(rows[0], n) and iteration:
            break
        for k in range(n):
            for i in range(LANES):
                logit = rows.logits[k].of[i]
                rows.logits[k].of[i] = min(
                    logit + rows.steps[k].of[i], max(logit, bend.of[i]) + 1
                )
        normalise(rows.logits, rows.q, n)
    for k in range(n):
        for i in range(LANES):
            squares.of[i] += rows.q[k].of[i] * rows.q[k].of[i]
    for i in range(LANES):
        rows.gaps.of[i], rows.curvatures.of[i] = gaps.of[i], 1 - squares.of[i]
