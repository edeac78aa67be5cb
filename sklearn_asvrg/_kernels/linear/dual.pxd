# One row's part of the dual, maximised over its own variables.
#
# With two classes a row has alpha = sigmoid(-logit), the probability of the class that it does not
# have. With more it has probabilities q and their logarithms. Its `condition` is its cost, times
# its squared norm in the metric that the proximal weights give.

from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..matrix.sparse_rows cimport LANES
from ..simd.exponential cimport bounded_exp, simd_log1p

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
        n_far += is_far(longest.of[i], 1)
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
