"""A fit with unpenalised columns, as the limit of a ridge on them that vanishes in steps.

With no penalty at all, Newton's method moves along directions that only rounding defines, such as
a constant column or dummies that sum to 1. A ridge holds those at 0, and has a duality gap. So each
step solves the problem under a ridge, from the solution under the last and larger one. One jump to
a tiny ridge would not do: on separable classes that problem is too stiff to solve from afar.

The fit ends once the ridge no longer matters. Either the weights have settled, or they keep growing
while the loss gains nothing, in which case no finite optimum exists.

With R the ridge's penalty and B a lower bound on loss + R, every model v has loss(v) >= B - R(v).
So B - 2 R(w) bounds the loss of all models whose penalty is at most twice that of our w.
Here the loss includes any penalty of the user's on the other columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..._model.penalty import PerColumn
from ..._runtime.columns import Columns
from ..progress import Progress
from .curvature.hessian import Hessian
from .gap import Gap
from .problem import LinearProblem

Method = Callable[[LinearProblem, Gap, np.ndarray], Iterator[Progress]]

# The first ridge is this fraction of a usual row's weight times its squared length.
FIRST_RIDGE = 1e-2
# Each step divides the ridge by this.
FALL = 100
# Below this fraction of a usual column's curvature, a ridge would free the rounding of X. The fit
# goes a few steps further only if the loss has more to gain.
LEAST_RIDGE = {np.dtype(np.float64): 1e-15, np.dtype(np.float32): 1e-10}
# Columns within this factor of the usual size share one ridge. To standardise them all would let
# rare words memorise their rows.
SIZE_RANGE = 100
# A column is constant if its spread is under this fraction of its mean. It is as good as 0 if its
# size is under this fraction of the usual size and of 1, as a surplus principal component is.
ROUNDING = 1e-12
# No column that separates rows needs to add more than this to their margins.
SURE_MARGIN = 100
# The weights have settled once a step moves them by under this many `tol` of their length. What
# the last ridge still costs them is FALL times less.
SETTLED = 100
# A step is solved to within this fraction of its penalty, or else to a small part of `tol`.
ROUGHNESS = 0.1
# Where the ridge is this fraction of the objective, it alone holds the weights back.
LARGE_SHARE = 0.3
# A step's penalty is expected to be at most this fraction of the last one's share.
SLOWEST_FALL = 0.3
# A row recedes if one step takes its curvature down by this factor. Separation shows as rows that
# recede in this many steps in a row.
RECESSION, RECEDING_STEPS = 30, 2


class ColumnSizes:
    """The size of each column's values, so that a ridge means the same in any of their units."""

    def __init__(self, hessian: Hessian) -> None:
        """The workers stand at the model that ignores X, where all rows weigh alike."""
        self.columns, moments = hessian.columns, hessian.moments()
        self.curvature = moments.totals.mean()
        self.means = moments.means[:-1, 0].copy()
        self.spreads = np.sqrt(moments.variances[:-1].sum(axis=1) / moments.totals.sum())
        self.is_free = np.broadcast_to(np.ravel(hessian.penalty.is_free), len(self.means))
        self.constant = self.spreads <= ROUNDING * abs(self.means)
        densities = np.maximum(hessian.counts, 1) / hessian.n_rows
        self.sizes = np.where(self.constant, abs(self.means), self.spreads / densities**0.5)
        varied = self.sizes[~self.constant]
        medians = self.columns.gather(np.median(varied) if len(varied) else 0.0)
        self.usual = max(medians) or 1.0
        self.row_length = self.usual * max(hessian.costs.per_row, 1) ** 0.5
        self.scales = self._large_scales(np.where(self.constant, self.sizes, 0))

    def allow_for_small(self) -> bool:
        """Lighten the ridge of columns in small units. Return whether any has changed."""
        is_data = self.sizes > ROUNDING * min(self.usual, 1)
        is_small = is_data & (SIZE_RANGE * self.sizes < self.usual) & (self.scales == 1)
        is_small &= self.is_free
        self.scales[is_small] = SIZE_RANGE * self.sizes[is_small] / self.usual
        return not self.columns.all(not is_small.any())

    def allow_for_large(self, point: np.ndarray) -> None:
        """Give a heavier ridge to columns in large units, but not to those that need their weights.

        A column may owe its size to outliers or sentinels. Its weight in the fitted `point` then
        shows the size of its other values.
        """
        sizes = np.minimum(self.sizes, SURE_MARGIN / abs(point[:-1]).max(axis=1))
        self.scales = np.maximum(self.scales, self._large_scales(sizes))

    def _large_scales(self, sizes: np.ndarray) -> np.ndarray:
        return np.maximum(sizes / (SIZE_RANGE * self.usual), 1)

    def l2(self, ridge: float) -> PerColumn:
        """Return each column's ridge, where a usual column has `ridge`."""
        if self.columns.all((self.is_free & (self.scales == 1)).all()):
            return ridge
        return np.where(self.is_free, ridge * self.scales**2, 0)[:, np.newaxis]

    def length(self, point: np.ndarray) -> float:
        """Of the free columns' weights, each times its column's spread."""
        squares = np.square(self.spreads[:, np.newaxis] * point[:-1])
        return self.columns.sum(squares[self.is_free].sum()) ** 0.5

    def clear_constants(self, point: np.ndarray) -> None:
        """Give the intercept what rounding has left in the weights of constant columns."""
        weights, constant = point[:-1], self.constant & (self.means != 0)
        point[-1] += self.columns.sum(self.means[constant] @ weights[constant])
        weights[constant] = 0


def vanishing_ridge(
    problem: LinearProblem, gap: Gap, start: np.ndarray | None, method: Method
) -> Iterator[Progress]:
    """Report each iteration, and raise the gap's bound. The last objective has no ridge."""
    objective, columns, hessian = problem.objective, problem.columns, problem.hessian()
    point, _ = problem.start(None)
    sizes, blind_loss = ColumnSizes(hessian), problem.blind.value
    ridge = FIRST_RIDGE * problem.row_weight * sizes.row_length**2
    least_ridge = LEAST_RIDGE[problem.dtype] * sizes.curvature * sizes.usual**2
    if start is not None:
        point = start
    n_steps = n_receding = passes = 0
    loss, share = np.inf, 1.0  # The share is the ridge's, of the objective.
    has_vanished = False
    while True:
        penalty = replace(problem.penalty, l2=problem.penalty.l2 + (added := sizes.l2(ridge)))
        before = point.reshape(-1, problem.n_outputs).copy()
        gap.bound = 0  # The last step's says nothing of weights that outgrow it.
        # While the ridge is much of the objective, the weights grow and its share barely falls.
        expected_share = share * np.clip(share, 1 / FALL, SLOWEST_FALL)
        own_tol = max(ROUGHNESS * expected_share, min(gap.tol, ROUGHNESS) / FALL**2)
        own_gap = Gap(own_tol, negligible=gap.negligible)
        steps = method(replace(problem, penalty=penalty), own_gap, point)
        if not has_vanished:
            vanished = gap.allowed(blind_loss) if n_steps else 0
            steps = _cut_short(steps, own_gap, columns, added, vanished)
        for last in steps:
            yield replace(last, passes=passes + last.passes)
        is_solved = own_gap.is_met(last.objective)
        passes += last.passes + 3
        point = last.point().reshape(before.shape).copy()
        if not penalty.is_smooth:
            objective.restrict(None)
        receding = objective.receding_curvature(before.ravel(), point.ravel(), RECESSION)
        earlier_loss = loss
        loss = problem.value_at(point.ravel())
        cost = _ridge_cost(columns, added, point)
        share, n_steps = cost / (loss + cost or 1), n_steps + 1
        gap.bound = max(own_gap.bound - 2 * cost, 0)

        # Rows that the ridge alone holds back have a curvature of about the ridge's own size.
        recedes = n_steps > 1 and receding * (SIZE_RANGE * sizes.usual) ** 2 > ridge
        n_receding = n_receding + 1 if recedes else 0
        has_vanished = loss <= gap.allowed(blind_loss)
        gap.unbounded = n_receding >= RECEDING_STEPS or (recedes and has_vanished)
        if n_steps == 1:
            sizes.allow_for_large(point)
        # While the loss is on its way to 0, columns in small units are not needed.
        if loss > earlier_loss / 2 and sizes.allow_for_small():
            ridge /= FALL
            continue
        if gap.unbounded and (has_vanished or cost <= gap.allowed(blind_loss)):
            break
        # Weights of 0 have settled once they move by a small part of a standard error.
        length = max(sizes.length(point), hessian.n_rows**-0.5)
        has_settled = (
            is_solved and n_steps > 1 and sizes.length(point - before) <= SETTLED * gap.tol * length
        )
        if has_settled and loss <= gap.tol * gap.allowed(blind_loss):
            gap.unit = gap.unit or blind_loss  # No gap relative to a loss of 0 can be proven.
        if gap.is_met(loss) and (has_settled or ridge <= least_ridge):
            break
        if loss <= gap.negligible or ridge <= least_ridge / FALL**3:
            break
        ridge /= FALL
    if problem.penalty.intercept_l2 == 0 and not problem.penalty.is_bounded:
        sizes.clear_constants(point)
    loss = problem.value_at(point := point.ravel())
    yield replace(last, objective=loss, gap=gap.at(loss), passes=passes + 1, point=point.view)


def _ridge_cost(columns: Columns, l2: PerColumn, point: np.ndarray) -> float:
    return columns.sum(np.vdot(point[:-1], l2 * point[:-1])) / 2


def _cut_short(
    steps: Iterator[Progress], gap: Gap, columns: Columns, l2: PerColumn, vanished: float
) -> Iterator[Progress]:
    """End a step of the ridge `l2` before its proof, where the fit has no use for that.

    An objective that is down to `vanished` has 0 as its bound. And a step whose ridge is much of
    the objective is not the last, so an estimate of its `gap` will do.
    """
    has_looked = False
    for last in steps:
        yield last
        if last.objective <= vanished:
            return
        if last.gap <= gap.tol and not has_looked:
            has_looked = True
            point = last.point().reshape(len(columns.counts), -1)
            if _ridge_cost(columns, l2, point) >= LARGE_SHARE * last.objective:
                return
