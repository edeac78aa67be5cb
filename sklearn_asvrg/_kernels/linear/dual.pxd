# One row's part of the dual, maximised over its own variables.
#
# With two classes a row has alpha = sigmoid(-logit), the probability of the class that it does not
# have. With more it has probabilities q and their logarithms. Its `condition` is its cost, times
# its squared norm in the metric that the proximal weights give.

from libc.math cimport fabs, log
from libc.stdint cimport int64_t

from ..simd cimport dot_doubles, sum_doubles
from ..simd.exponential cimport bounded_exp

cdef enum:
    NEWTON_STEPS = 60  # enough for any condition below 1e20
    CERTAIN = 300  # the logit of an alpha of 0, as near as float64 needs
    FARTHEST = 20  # a logit any further from its margin would overstate the row's gap
    BATCHES_AHEAD = 4  # empty ones that end a plan, for the prefetches
    GROUP = 64  # rows that take their Newton steps together


cdef struct Record:  # half a cache line, since rows are visited in a random order
    double cost  # C times the weight; with two classes, with the label's sign
    double logit  # for two classes
    float norm
    float gap  # about its part of the duality gap before its last update, over the cost
    float curvature  # of its loss, summed over the outputs, over the cost
    float extra_visits  # a running mean


cdef struct Group:
    double margins[GROUP]  # in
    double conditions[GROUP]  # in
    double logits[GROUP]  # in and out
    double changes[GROUP]  # out: of alpha
    double gaps[GROUP]  # out
    double curvatures[GROUP]  # out


cdef inline bint is_far(double distance, double unit) noexcept nogil:
    """A logit any nearer its root is as good as exact: other rows will move the root further."""
    return distance > 0.05 * unit


cdef inline void sigmoids(const double* logits, double* alphas, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        alphas[i] = 1 / (1 + bounded_exp(logits[i]))


cdef inline void solve_binary(Group* rows, int64_t n) noexcept nogil:
    """Newton's method on logit = margin + condition * (alpha - the alpha before)."""
    cdef double before[GROUP]
    cdef double alphas[GROUP]
    cdef double steps[GROUP]
    cdef double logit, slope, rest
    cdef int64_t i, _, n_far
    sigmoids(rows.logits, before, n)
    sigmoids(rows.margins, alphas, n)
    for i in range(n):
        rest = rows.margins[i] - rows.logits[i]
        rows.gaps[i] = fabs(alphas[i] - before[i]) * min(fabs(rest), <double> FARTHEST) / 2
        steps[i] = rest / (1 + rows.conditions[i] * before[i] * (1 - before[i]))
    for _ in range(NEWTON_STEPS):
        for i in range(n):
            # The equation bends one way on each side of 0, so steps on the root's side converge.
            logit = rows.logits[i] + steps[i]
            rest = rows.margins[i] + rows.conditions[i] * (0.5 - before[i])
            rows.logits[i] = logit if logit * rest > 0 else 0
        sigmoids(rows.logits, alphas, n)
        n_far = 0
        for i in range(n):
            rest = rows.margins[i] + rows.conditions[i] * (alphas[i] - before[i]) - rows.logits[i]
            slope = 1 + rows.conditions[i] * alphas[i] * (1 - alphas[i])
            steps[i] = rest / slope
            n_far += is_far(fabs(rest), slope)
        if not n_far:
            break
    for i in range(n):
        rows.changes[i] = alphas[i] - before[i]
        rows.curvatures[i] = alphas[i] * (1 - alphas[i])


cdef inline void normalise(double* logits, double* q, int64_t n) noexcept nogil:
    """Make q the logits' softmax, and the logits its logarithms."""
    cdef double top = logits[0]
    cdef int64_t k
    for k in range(n):
        top = max(top, logits[k])
    for k in range(n):
        q[k] = bounded_exp(logits[k] - top)
    cdef double total = sum_doubles(q, n), shift = top + log(total)
    for k in range(n):
        q[k], logits[k] = q[k] * (1 / total), logits[k] - shift


cdef inline void solve_softmax(
    Record* record, double condition, int64_t n, double* margins, double* logits, double* changes,
    double* work,
) noexcept nogil:
    """Newton's method on logits = margins + condition * (the q before - q) + a constant.

    q follows the logits in memory. `changes` gets the q before, less q.
    """
    cdef double* q = logits + n
    cdef double* steps = work
    cdef double* ease = work + n
    cdef int64_t iteration, k, n_far
    # Above this logit the equation bends, and a step of more than 1 may overshoot.
    cdef double bend = -log(condition + 1e-100), constant
    normalise(margins, steps, n)
    for k in range(n):
        changes[k] = q[k]
        steps[k] = fabs(steps[k] - q[k]) * min(fabs(margins[k] - logits[k]), FARTHEST)
    record.gap = sum_doubles(steps, n) / 2
    for iteration in range(NEWTON_STEPS):
        for k in range(n):
            steps[k] = margins[k] + condition * (changes[k] - q[k]) - logits[k]
            ease[k] = q[k] / (1 + condition * q[k])
        constant, n_far = dot_doubles(ease, steps, n) / sum_doubles(ease, n), 0
        for k in range(n):
            steps[k] = (steps[k] - constant) * (1 - condition * ease[k])
            n_far += is_far(fabs(steps[k]), 1)
        if iteration and not n_far:
            break
        for k in range(n):
            logits[k] = min(logits[k] + steps[k], max(logits[k], bend) + 1)
        normalise(logits, q, n)
    record.curvature = 1 - dot_doubles(q, q, n)
    for k in range(n):
        changes[k] -= q[k]
