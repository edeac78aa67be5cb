"""An approximate inverse of the Hessian, for `directions="auto"`.

It is the most of the Hessian that the budget affords, and so grows while a fit is slow: from the
diagonal of the centred columns, through a block or a low-rank factor for each class, to the whole.
`route.choose_preconditioner` says which. X itself is never centred.
"""

from functools import cached_property

import numpy as np

from ...._kernels.linear.preconditioning import precondition
from ...._model.penalty import CoupledPenalty
from ...commdir.solver import Iterate
from .. import route
from ..route import Factor
from .blocks import BlockNewton
from .budget import Budget
from .costs import PLANNING
from .hessian import ColumnMoments, Hessian
from .low_rank import LowRank, from_heavy_rows, from_pivots

# With many columns most directions have the penalty's curvature alone. Scaling by the whole
# diagonal would scatter that cluster, so the loss's curvature counts for about this fraction only.
DAMPING = 0.03
# On wide data, for no less than this.
LEAST_DAMPING = 0.003
# A stale factor costs iterations in proportion to its age, so the best age goes with the square
# root of a new one's cost, times this.
RENEWAL = 4
# The heavy rows' curvature holds for a step of about this fraction of the weights' length.
TRUSTED_FRACTION = 1 / 3


class Preconditioner:
    """Ages and costs are in iterations. `row_weight` is the mean of the rows' weights."""

    def __init__(self, hessian: Hessian, budget: Budget, row_weight: float, warm: bool) -> None:
        self.hessian, self.costs, self.budget = hessian, hessian.costs, budget
        self.columns, self.row_weight, self.warm = hessian.columns, row_weight, warm
        self.deferred = route.defers_preconditioner(hessian)
        self.kind: Factor | None = None
        self.factor: WholeNewton | ClassBlocks | LowRank | None = None
        self.complete = False  # whether it has the terms that couple all the columns
        self.born, self.cost, self.stalls = 0, 0.0, 0  # as of the last refresh
        self.pivots = np.empty(0, np.int64)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @property
    def is_built(self) -> bool:
        return self.kind is not None

    @property
    def extrapolates(self) -> bool:
        return self.is_built

    @property
    def exact(self) -> BlockNewton | None:
        """The factored Hessian, if that is the same at every point."""
        if self.hessian.is_constant and isinstance(self.factor, WholeNewton):
            return self.factor.newton
        return None

    def propose(self, iterate: Iterate, out: np.ndarray) -> None:
        gradient = iterate.gradient.reshape(-1, self.hessian.n_outputs)
        if self._is_due():
            self._refresh(iterate, gradient)
        out = out.reshape(gradient.shape)
        if self.factor:
            self.factor.solve(gradient, out)
        elif isinstance(penalty := self.hessian.penalty, CoupledPenalty):
            out[:-1] = penalty.solve(gradient[:-1].ravel()).reshape(out[:-1].shape)
            out[-1] = gradient[-1]
        else:
            out[:] = gradient

    def adopt(self, whole: BlockNewton, moments: ColumnMoments, cost: float) -> None:
        """Use a Hessian that was computed for another purpose."""
        self.kind, self.moments = Factor.WHOLE, moments
        self.factor = WholeNewton(self.hessian, whole)
        self.hessian.objective.allow_float32(False)
        self.complete = self.budget.settles = True
        self.born, self.cost = self.budget.spent, 1 + cost

    def _is_due(self) -> bool:
        budget = self.budget
        if self.exact:
            return False
        if self.stalls < budget.stalls:
            return True
        if not self.is_built:
            return not self.deferred or budget.slow
        period = min(self.cost, RENEWAL * self.cost**0.5)
        if self.kind is Factor.HEAVY_ROWS:
            period *= 3  # The rows that matter change as the fit goes.
        elif not self.complete and (self.deferred or not budget.arriving):
            period = max(period, 2 * self.born)  # It is rough anyway, and is renewed to grow.
        # A rough factor saves only about half of the iterations that are left.
        saved = budget.left() if self.complete else budget.left() / 2
        return budget.spent - self.born >= period and saved >= self.cost

    def _refresh(self, iterate: Iterate, gradient: np.ndarray) -> None:
        hessian, costs = self.hessian, self.costs
        unexplained = None
        if self.kind is Factor.PIVOTS and isinstance(self.factor, LowRank):
            unexplained = self.factor.diagonal.sum(axis=0)
        self.factor = None  # A stale factor's memory serves the next.
        self.born, self.stalls = self.budget.spent, self.budget.stalls
        self.moments = moments = hessian.moments()
        choice = route.choose_preconditioner(hessian, self.budget, self.kind, self.cost, moments)
        if choice.kind is Factor.WHOLE or route.needs_digits(self.budget):
            hessian.objective.allow_float32(False)
        elif hessian.n_outputs > 1:
            hessian.objective.allow_float32(route.fits_float32(hessian, moments))
        cost = choice.cost
        if choice.kind is Factor.WHOLE:
            newton = hessian.newton(hessian.every_column, moments, choice.size)
            self.factor = WholeNewton(hessian, newton)
        elif choice.kind is Factor.CLASS_BLOCKS:
            self.factor = ClassBlocks(hessian, moments, hessian.every_column, choice.size, 1)
        elif choice.kind is Factor.PIVOTS:
            self._draw_pivots(int(choice.size), gradient, unexplained)
            self.factor = from_pivots(hessian, moments, self.pivots)
        elif choice.kind is Factor.HEAVY_ROWS:
            # At a cold start all rows weigh alike.
            rank = int(choice.size) if self.born or self.warm else 1
            self.factor = from_heavy_rows(hessian, moments, rank, self._trust_damping(iterate))
            cost = costs.heavy_rows(rank)
        else:
            cost = self._factor_largest_columns(choice.cost)
        self.kind, self.complete = choice.kind, choice.complete
        # Newton's own steps soon settle the coefficients, although the Hessian is a sample's.
        is_one_block = choice.kind is Factor.CLASS_BLOCKS and hessian.n_outputs == 1
        self.budget.settles = choice.kind is Factor.WHOLE or is_one_block
        self.cost = 1 + cost / costs.iteration

    def _trust_damping(self, iterate: Iterate) -> float:
        """Return the ridge that keeps a step within a fraction of the weights' own length.

        Far from the optimum, directions that today's heavy rows leave free would soon meet other
        rows. As in Levenberg and Marquardt's method, it vanishes with the gradient.
        """
        squared_length = 2 * (iterate.value - iterate.loss) / self.hessian.penalty.l2
        if not squared_length > 0:
            return 0.0
        return iterate.gradient_norm / (TRUSTED_FRACTION * squared_length**0.5)

    def _factor_largest_columns(self, allowance: float) -> float:
        """Take as many columns as `allowance` pays for, and return what they cost."""
        costs, sizes = self.costs, self.costs.block_sizes()
        sizes = sizes[: max(np.count_nonzero(costs.per_class(sizes, 0, 0) <= allowance), 1)]
        columns = self.columns.largest(self.moments.variances[:-1].sum(axis=1), len(sizes))
        stored = self.columns.take(self.columns.counts, columns).cumsum() / costs.n_rows
        n_sampled = costs.sample_size(sizes, stored, self.born)
        each = costs.per_class(sizes, stored, n_sampled)
        last = max(int(np.count_nonzero(each <= allowance)) - 1, 0)
        columns = np.sort(columns[: last + 1])
        stiffening = self._stiffening(columns)
        self.factor = ClassBlocks(self.hessian, self.moments, columns, n_sampled[last], stiffening)
        return each[last] + PLANNING

    def _stiffening(self, block: np.ndarray) -> float:
        """Return by what to multiply the ridge, so that directions near it are left alike.

        On wide data a row's rare columns span curvatures from the ridge up to about its squared
        norm outside the block. No diagonal tells those apart, so this is near their geometric mean.
        """
        columns = self.columns
        if not self.costs.wide:
            return 1 / DAMPING if len(block) < columns.size else 1
        outside = np.delete(self.moments.variances[:-1], columns.find(block)[1], axis=0)
        squared_norm = self.row_weight * columns.sum(outside.sum()) / self.moments.totals.sum()
        condition = squared_norm / np.float64(self.hessian.penalty.usual_l2)
        # Raw columns outside the block would otherwise leave all the others unscaled.
        return min(1 + 2 * condition**0.5, 1 / LEAST_DAMPING)

    def _draw_pivots(self, rank: int, gradient: np.ndarray, unexplained: np.ndarray | None) -> None:
        """Pivots are drawn by what earlier ones leave unexplained, as in randomly pivoted Cholesky
        (Chen, Epperly, Tropp and Webber), and by where the gradient lingers."""
        columns = self.columns
        if unexplained is None:
            unexplained, self.pivots = self.moments.variances[:-1].sum(axis=1), self.pivots[:0]
        lingering = np.square(gradient[:-1]).sum(axis=1)
        weights = unexplained / (columns.sum(unexplained.sum()) or 1)
        weights += lingering / (columns.sum(lingering.sum()) or 1)
        scores = weights / self.rng.exponential(size=len(weights))
        scores[columns.find(self.pivots)[1]] = np.inf
        self.pivots = np.sort(columns.largest(scores, rank))


class WholeNewton:
    """Newton's step on all the columns and classes together."""

    def __init__(self, hessian: Hessian, newton: BlockNewton) -> None:
        self.columns, self.newton = hessian.columns, newton
        self.among, self.rows = self.columns.find(newton.rows)

    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        step = self.newton.solve(self.columns.take(gradient, self.newton.rows))
        out[self.rows] = step[self.among]


class ClassBlocks:
    """For each output, Newton's step on `columns`, and the centred diagonal for the others.

    The penalty's curvature counts `stiffening` times.
    """

    def __init__(
        self,
        hessian: Hessian,
        moments: ColumnMoments,
        columns: np.ndarray,
        n_sampled: float,
        stiffening: float,
    ) -> None:
        self.columns, self.n_threads, penalty = hessian.columns, hessian.n_threads, hessian.penalty
        block = hessian.block(columns, moments, n_sampled, coupled=False)
        if stiffening > 1:
            block.diagonal[:, :-1] += (stiffening - 1) * penalty.of_columns(penalty.l2, columns).T
        self.newton = BlockNewton(block, hessian.n_threads)
        self.among, self.rows = self.columns.find(columns)
        self.block_means = self.columns.take(moments.means, self.newton.rows)
        self.block_means[-1] = 1
        self.means, self.variances = moments.means, moments.variances
        self.ridge = stiffening * penalty.l2
        if np.ndim(self.ridge):  # The kernel takes one ridge for all columns.
            self.variances, self.ridge = self.variances + np.vstack([self.ridge, 0]), 0

    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        slopes = self.columns.take(gradient, self.newton.rows)
        # Centred slopes have none in the intercept, whose step the kernel takes for all columns.
        solved = self.newton.solve(slopes - self.block_means * slopes[-1])[:-1]
        diagonal = self.means, self.variances, self.ridge
        block = self.rows, np.ascontiguousarray(solved[self.among].T)
        steps_intercept = self.columns.counts_intercept
        precondition(gradient, *diagonal, *block, out, steps_intercept, self.n_threads)
        out[-1] = self.columns.sum(out[-1])
