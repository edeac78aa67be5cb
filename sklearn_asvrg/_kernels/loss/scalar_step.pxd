# The dual stage's step for rows of a `ScalarLoss`.
#
# A row's dual variable is a slope u = l'(t), at a margin t of its own. Maximising the dual over it,
# against the margin z that the weights give, is to solve
#
#     t - z + condition * (l'(t) - u before) = 0.
#
# The row's `condition` is its cost, times its squared norm in the metric of the proximal weights.

from libc.math cimport fabs
from libc.stdint cimport int64_t

from .scalar cimport ScalarLoss

cdef enum:
    GROUP = 64  # rows that take their Newton steps together
    NEWTON_STEPS = 60  # enough for any condition below 1e20
    FARTHEST = 20  # down a loss's flat tail, a longer way from t to z would overstate the row's gap


cdef struct Group:
    double targets[GROUP]  # in
    double margins[GROUP]  # in: z
    double conditions[GROUP]  # in
    double own[GROUP]  # in and out: t
    double slopes[GROUP]  # in and out: u
    double curvatures[GROUP]  # in and out: l''(t)
    double changes[GROUP]  # out: of u
    double gaps[GROUP]  # out: about the row's part of the duality gap, before the step


cdef inline bint is_far(double step) noexcept nogil:
    """A margin any nearer its root is as good as exact: other rows will move the root further."""
    return fabs(step) > 0.05


cdef inline void solve_scalar(ScalarLoss loss, Group* rows, int64_t n) noexcept nogil:
    """Newton's method, within a bracket of the root so that it cannot cycle.

    The equation's slope is at least 1, so the root is no further from z than the excess there.
    """
    cdef double before[GROUP]
    cdef double slopes[GROUP]
    cdef double curvatures[GROUP]
    cdef double steps[GROUP]
    cdef double low[GROUP]
    cdef double high[GROUP]
    cdef double excess, distance, from_margin, from_own, half, margin
    cdef bint is_new, starts_at_margin
    cdef int64_t i, _, n_far
    loss.evaluate(rows.targets, rows.margins, n, NULL, slopes, curvatures)
    for i in range(n):
        margin, before[i] = rows.margins[i], rows.slopes[i]
        is_new = (before[i] == 0) & (rows.own[i] == 0)  # Then the row has no t yet.
        distance = FARTHEST + fabs(slopes[i] - before[i])
        distance = distance if is_new else min(distance, fabs(margin - rows.own[i]))
        rows.gaps[i] = fabs(slopes[i] - before[i]) * distance / 2

        excess = rows.conditions[i] * (slopes[i] - before[i])
        low[i], high[i] = margin - 2 * fabs(excess), margin + 2 * fabs(excess)
        from_margin = -excess / (1 + rows.conditions[i] * curvatures[i])
        from_own = (margin - rows.own[i]) / (1 + rows.conditions[i] * rows.curvatures[i])
        starts_at_margin = is_new | (fabs(from_margin) < fabs(from_own))
        rows.own[i] = margin + from_margin if starts_at_margin else rows.own[i] + from_own
        rows.own[i] = min(max(rows.own[i], low[i]), high[i])
    for _ in range(NEWTON_STEPS):
        loss.evaluate(rows.targets, rows.own, n, NULL, rows.slopes, rows.curvatures)
        n_far = 0
        for i in range(n):
            rows.changes[i] = rows.slopes[i] - before[i]
            excess = rows.own[i] - rows.margins[i] + rows.conditions[i] * rows.changes[i]
            steps[i] = -excess / (1 + rows.conditions[i] * rows.curvatures[i])
            n_far += is_far(steps[i])
        if not n_far:
            return
        for i in range(n):
            low[i] = rows.own[i] if steps[i] > 0 else low[i]
            high[i] = rows.own[i] if steps[i] < 0 else high[i]
            half = (high[i] - low[i]) / 2
            rows.own[i] += min(max(steps[i], -half), half)
