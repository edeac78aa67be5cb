"""An approximate inverse of the logistic Hessian, for `directions="auto"`.

It is the most of the Hessian that the budget affords, and so grows while a fit is slow: from the
diagonal of the centred columns, through a block or a partial factor for each class, to the whole.
X itself is never centred.

On wide, sparse data no affordable part is near the whole, and an easy fit is over before one would
have paid. There the directions are the paper's, until the fit proves slow.
"""

from typing import Any, Protocol

import numpy as np

from ...._data.moments import ColumnMoments
from ...._kernels.linear import preconditioning
from ..solver import Iterate
from .blocks import CoupledBlock, Hessian
from .budget import Budget
from .costs import MAX_ENTRIES
from .heavy_rows import HeavyRows
from .partial_cholesky import PartialCholesky

# With many columns most directions have the penalty's curvature alone. Scaling by the whole
# diagonal would scatter that cluster, so the loss's curvature counts for about this fraction only.
DAMPING = 0.03
# A column with this many times the median curvature may owe it to one outlying row.
OUTLYING = 1e4
# A block's sample of rows may cost this many passes for each iteration so far, so that a slow fit
# gets an exact block. It has at least this many rows for each column.
PASSES_PER_SAMPLE, ROWS_PER_COLUMN = 0.25, 8
# A stale factor costs iterations in proportion to its age, so the best age goes with the square
# root of a new one's cost. An age of the whole cost takes 14% longer on raw columns.
RENEWAL = 4
FLOAT32 = np.finfo(np.float32)


class Factor(Protocol):
    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None: ...


class Preconditioner:
    def __init__(self, hessian: Hessian, budget: Budget, row_weight: float, warm: bool) -> None:
        """`row_weight` is the mean of the sample weights."""
        self.hessian, self.costs, self.budget = hessian, hessian.costs, budget
        self.columns, self.row_weight, self.warm = hessian.columns, row_weight, warm
        self.factor: Factor | None = None
        self.coupled: CoupledBlock | None = None
        self.complete = False  # whether it has the terms that couple all the columns
        self.whole = False  # whether a direction is Newton's, but for sampling and age
        self.born, self.cost, self.stalls = -1, 0.0, 0  # of the last refresh, in iterations
        self.deferred = bool(self.costs.wide and hessian.penalty.factors is None)
        self.rng = np.random.default_rng(0)

    @property
    def extrapolates(self) -> bool:
        return self.born >= 0

    def propose(self, iterate: Iterate, out: np.ndarray) -> None:
        gradient = iterate.gradient.reshape(-1, self.hessian.n_outputs)
        if self._is_due():
            self._refresh(gradient)
        out = out.reshape(gradient.shape)
        if self.factor:
            self.factor.solve(gradient, out)
        elif self.coupled:
            out[:] = 0
        else:
            out[:] = gradient
        if self.coupled:
            among, rows = self.columns.find(self.coupled.rows)
            out[rows] += self.coupled.solve(self.columns.take(gradient, self.coupled.rows))[among]

    def adopt(self, whole: CoupledBlock, moments: ColumnMoments, cost: float) -> None:
        """Use a Hessian that was computed for another purpose."""
        self.factor, self.coupled, self.moments = None, whole, moments
        self.hessian.objective.allow_float32(False)
        self.complete = self.whole = True
        self.born, self.cost = self.budget.spent, 1 + cost

    def _is_due(self) -> bool:
        budget = self.budget
        if self.stalls < budget.stalls:
            return True
        if self.born < 0:
            return not self.deferred or budget.slow
        period = min(self.cost, RENEWAL * self.cost**0.5)
        if isinstance(self.factor, HeavyRows):
            period *= 2  # The rows that matter change as the fit goes.
        elif not self.complete and (self.deferred or not budget.arriving):
            period = max(period, 2 * self.born)  # It is rough anyway, and is renewed to grow.
        return budget.spent - self.born >= period and budget.left() >= self.cost * (
            1 if self.complete else 2
        )

    def _refresh(self, gradient: np.ndarray) -> None:
        hessian, costs = self.hessian, self.costs
        previous = self.factor if isinstance(self.factor, PartialCholesky) else None
        self.born, self.stalls = self.budget.spent, self.budget.stalls
        self.moments, self.factor, self.coupled = hessian.moments(), None, None
        if hessian.n_outputs > 1:
            needs_digits = self.stalls or self.budget.tol < FLOAT32.eps
            hessian.objective.allow_float32(not needs_digits and self._fits_float32())
        allowance = self.budget.available() * costs.iteration
        n_sampled = self._sample_size(costs.n_columns, costs.per_row)
        shape = costs.n_columns, costs.per_row, n_sampled
        self.complete, self.whole = True, hessian.n_outputs == 1
        if not self.whole and (cost := costs.coupled(*shape)) <= allowance:
            self.coupled, self.whole = (
                hessian.block(hessian.every_column, self.moments, n_sampled),
                True,
            )
        elif (cost := costs.per_class(*shape)) <= min(allowance, costs.partial(costs.n_rows)):
            self.factor = ClassBlocks(
                hessian, self.moments, hessian.every_column, n_sampled, hessian.ridge
            )
        elif (cost := costs.partial(costs.n_rows)) <= allowance:  # The pivots span all columns.
            self._factor_partly(int(min(costs.n_rows, costs.n_columns)), gradient, previous)
            self.whole = False
        else:
            self.complete = self.whole = False
            allowance = max(allowance, (self.cost - 1) * costs.iteration)
            cost = self._approximate(gradient, previous, allowance)  # It does not shrink.
        if hessian.n_outputs > 1 and not self.whole:
            self._couple_outliers()
        if self.coupled and hessian.n_outputs > 1:
            hessian.objective.allow_float32(False)
        self.cost = 1 + cost / costs.iteration

    def _fits_float32(self) -> bool:
        """Whether X is dense, and its largest value is near its columns' usual spread.

        The moments alone would miss an outlier whose row has no curvature left.
        """
        moments, ridge, limit = self.moments, self.budget.ridge, FLOAT32.max**0.5
        if not (self.costs.dense and self.costs.n_outputs > 1 and 1 / limit < ridge < limit):
            return False
        if self.hessian.penalty.factors is not None:
            return False
        peak, variances = self.hessian.largest_value, moments.variances[:-1].sum(axis=1)
        usual = np.median(variances) if len(variances) else 0
        return bool(peak**2 * moments.totals.sum() < min(OUTLYING * usual, limit))

    def _approximate(
        self, gradient: np.ndarray, previous: PartialCholesky | None, allowance: float
    ) -> float:
        """Take as many columns as `allowance` pays for, and return what they cost."""
        costs = self.costs
        sizes = np.arange(1, min(costs.n_columns, int(MAX_ENTRIES**0.5)) + 1)
        class_size = costs.n_rows / costs.n_outputs
        rank = int(np.count_nonzero(costs.heavy_rows(sizes) <= allowance))
        if 2 * rank >= class_size and self.columns.n_workers == 1 and self._fits_float32():
            # At a cold start all rows weigh alike.
            rank = int(min(rank, 2 * class_size)) if self.born or self.warm else 1
            self.factor = HeavyRows(self.hessian, self.moments, max(rank, 1))
            return costs.heavy_rows(rank)
        rank = int(np.count_nonzero(costs.partial(sizes) <= allowance))
        if rank > self.hessian.n_outputs and 8 * costs.per_row >= costs.n_columns:
            # Pivots help correlated columns alone, and those make a fit slow.
            if self.budget.slow or self.stalls or previous:
                self._factor_partly(rank, gradient, previous)
                return costs.partial(rank)
            allowance = costs.iteration if costs.n_outputs == 1 else allowance
        sizes = sizes[: max(np.count_nonzero(costs.per_class(sizes, 0, 0) <= allowance), 1)]
        columns = self.columns.largest(self.moments.variances[:-1].sum(axis=1), len(sizes))
        stored = self.columns.take(self.columns.counts, columns).cumsum() / costs.n_rows
        n_sampled = self._sample_size(sizes, stored)
        each = costs.per_class(sizes, stored, n_sampled)
        last = max(int(np.count_nonzero(each <= allowance)) - 1, 0)
        columns = np.sort(columns[: last + 1])
        ridge = self._damped_ridge(columns)
        self.factor = ClassBlocks(self.hessian, self.moments, columns, n_sampled[last], ridge)
        return each[last]

    def _damped_ridge(self, block: np.ndarray) -> float:
        """Return the curvature below which the preconditioner leaves directions alike.

        On wide data a row's rare columns span curvatures from the ridge up to about its squared
        norm outside the block. No diagonal tells those apart, so this is near their geometric mean.
        """
        ridge, columns, variances = self.hessian.ridge, self.columns, self.moments.variances[:-1]
        if not self.costs.wide:
            return ridge / DAMPING if len(block) < columns.size else ridge
        outside = np.delete(variances, columns.find(block)[1], axis=0)
        squares = self.row_weight * columns.sum(outside.sum()) / self.moments.totals.sum()
        # Raw columns outside the block would otherwise leave all the others unscaled.
        return min(ridge + 2 * (ridge * squares) ** 0.5, 10 * ridge / DAMPING)

    def _factor_partly(
        self, rank: int, gradient: np.ndarray, previous: PartialCholesky | None
    ) -> None:
        """Pivots are drawn by what earlier ones leave unexplained, as in randomly pivoted Cholesky
        (Chen, Epperly, Tropp and Webber), and by where the gradient lingers."""
        hessian, moments, columns = self.hessian, self.moments, self.columns
        unexplained, kept = moments.variances[:-1].sum(axis=1), np.empty(0, np.int64)
        if previous:
            unexplained, kept = previous.unexplained, previous.pivots
        terms = unexplained, np.square(gradient[:-1]).sum(axis=1)
        weights = np.add(*(term / (columns.sum(term.sum()) or 1) for term in terms))
        scores = weights / self.rng.exponential(size=len(weights))
        scores[columns.find(kept)[1]] = np.inf
        pivots = np.sort(columns.largest(scores, rank))
        products = hessian.objective.cross_products(pivots, columns.take(moments.means, pivots))
        self.factor = PartialCholesky(products, columns, pivots, moments, hessian.penalty)
        hessian.passes += hessian.n_outputs

    def _couple_outliers(self) -> None:
        """One outlying row would otherwise freeze the two classes that it is torn between."""
        peaks, n_outputs = self.moments.variances[:-1].max(axis=1), self.hessian.n_outputs
        typical = self.columns.sum(np.median(peaks) * len(peaks) if len(peaks) else 0.0)
        least = OUTLYING * (typical / self.columns.size + self.hessian.ridge)
        count = int(self.columns.sum(np.count_nonzero(peaks > least)))
        if (count := min(count, int(MAX_ENTRIES**0.5 / 4) // n_outputs - 1)) > 0:
            columns = np.sort(self.columns.largest(peaks, count))
            n_sampled = self._sample_size(count, self.costs.stored(columns))
            self.coupled = self.hessian.block(columns, self.moments, n_sampled)

    def _sample_size(self, size: Any, stored: Any) -> Any:
        costs = self.costs
        one_pass = costs.one_pass + costs.exchange / 2
        affordable = max(1, self.born) * PASSES_PER_SAMPLE * one_pass / costs.row(size, stored)
        return np.minimum(np.maximum(affordable, ROWS_PER_COLUMN * size), costs.n_rows)


class ClassBlocks:
    """For each output, the centred Hessian of `columns`, and its diagonal for the others."""

    def __init__(
        self,
        hessian: Hessian,
        moments: ColumnMoments,
        columns: np.ndarray,
        n_sampled: float,
        ridge: float,
    ) -> None:
        self.columns, self.moments, self.n_threads = hessian.columns, moments, hessian.n_threads
        self.block, (self.among, self.rows) = (
            np.concatenate([columns, [-1]]),
            self.columns.find(columns),
        )
        self.ridge, take = ridge, self.columns.take
        least, origin = hessian.least_curvatures(moments, n_sampled), take(moments.origin, columns)
        self.means = take(moments.means, columns)
        self.factors = hessian.objective.column_products(least, columns, origin)
        hessian.passes += 1
        self.variances = moments.variances
        if (factors := hessian.penalty.factors) is not None:
            self.ridge, self.variances = 0, moments.variances + ridge * np.vstack([factors, 0])
            np.einsum("kii->ki", self.factors)[:, :-1] += ridge * take(factors[:, 0], columns)
        self.scales = preconditioning.factor_blocks(
            self.factors,
            np.subtract(self.means.T, origin, order="C"),
            np.ascontiguousarray(take(self.variances, columns).T),
            self.ridge,
            self.n_threads,
        )

    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        columns, n_threads = self.columns, self.n_threads
        solved = preconditioning.solve_blocks(
            self.factors, self.scales, columns.take(gradient, self.block), self.means, n_threads
        )
        diagonal = self.moments.means, self.variances, self.ridge
        block = self.rows, np.ascontiguousarray(solved[:, self.among])
        preconditioning.precondition(
            gradient, *diagonal, *block, out, columns.counts_intercept, n_threads
        )
        out[-1] = columns.sum(out[-1])
