"""The Hessian of loss + penalty at the workers' current point: its diagonal, and its blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...._kernels.linear.preconditioning import centre_squares, choose_origin, couple_classes
from ...._model.penalty import Penalty
from ...._objectives.protocols import LinearLoss
from ...._runtime.columns import Columns
from .blocks import Block, BlockNewton
from .costs import Costs

# Squares are summed about a guess at the means, in the same pass. If those about the new origin
# are smaller by more than this factor, they are summed again.
MAX_CANCELLATION = 1e3
# It keeps the means finite where no row has any curvature left.
LEAST_TOTAL = 1e-200


@dataclass(frozen=True)
class ColumnMoments:
    """The loss's diagonal, once a change of the intercept has centred the columns.

    Each row weighs as its second derivative. Arrays have a column for each output, and end with the
    intercept's row.
    """

    totals: np.ndarray  # of the rows' curvatures
    intercept_ease: np.ndarray  # 1 / its curvature, or 0 if there is no intercept
    means: np.ndarray
    variances: np.ndarray  # sums of squares about the means
    origin: np.ndarray  # one for all outputs: near the means for full columns, and else 0


class Hessian:
    """`counts` is how many rows store each own column. `passes` counts those over X."""

    def __init__(
        self, objective: LinearLoss, penalty: Penalty, n_threads: int, is_constant: bool = False
    ) -> None:
        self.objective, self.penalty, self.n_threads = objective, penalty, n_threads
        self.columns, self.n_outputs = penalty.columns, penalty.n_outputs
        self.counts, self.n_rows = self.columns.counts[:-1], self.columns.counts[-1]
        self.origin: np.ndarray | None = None
        self.is_constant, self.passes = is_constant, 0

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.columns, self.n_outputs)

    @cached_property
    def every_column(self) -> np.ndarray:
        return self.columns.where(np.ones(len(self.counts), bool))

    @cached_property
    def largest_value(self) -> float:
        """At least the size of every value of X."""
        return self.objective.largest_value()

    @cached_property
    def _full_columns(self) -> np.ndarray:
        """Those that every row stores. If the intercept is free, they may take any origin."""
        if self.penalty.intercept_l2 > 0:
            return np.empty(0, np.int64)
        return self.columns.where(self.counts == self.n_rows)

    def restricted(self, columns: np.ndarray, penalty: Penalty) -> "Hessian":
        """Return that of some columns, for use while the objective is restricted to them."""
        counts = self.columns.counts[np.append(columns, -1)]
        own = Columns(counts, self.columns.n_workers)
        return Hessian(self.objective, penalty.restricted(columns, own), 1, self.is_constant)

    def moments(self) -> ColumnMoments:
        columns, listed = self.columns, self._full_columns
        guess = np.zeros(len(self.counts)) if self.origin is None else self.origin
        means, squares = self.objective.column_moments(listed, columns.take(guess, listed))
        totals = np.maximum(means[-1], LEAST_TOTAL)
        intercept_ease = 1 / (totals + self.penalty.intercept_l2)
        means *= intercept_ease
        full = columns.find(listed)[1]
        self.origin, is_far = choose_origin(squares, means, guess, totals, full, MAX_CANCELLATION)
        if not columns.all(not is_far):
            # An engine may write its next sum over the last.
            means, guess = means.copy(), self.origin
            squares = self.objective.column_moments(listed, columns.take(guess, listed))[1]
        # A penalty on the intercept acts as one more row, whose other columns are 0.
        intercept_curvature = totals + self.penalty.intercept_curvature
        centre_squares(squares, means, guess, intercept_curvature, self.n_threads)
        squares[-1] = intercept_curvature if self.penalty.fit_intercept else 0
        self.passes += 1 if self.costs.dense else 2
        return ColumnMoments(totals, intercept_ease, means, squares, self.origin)

    def block(
        self,
        columns: np.ndarray,
        moments: ColumnMoments | None,
        n_sampled: float = np.inf,
        coupled: bool = True,
    ) -> Block:
        """Measure the block of `columns` and the intercept, from about `n_sampled` rows.

        Unless it is `coupled`, each output has its own. With no columns it needs no moments.
        """
        take, origin, least = self.columns.take, np.empty(0), np.zeros(self.n_outputs)
        exact = np.zeros((self.n_outputs, len(columns)))
        if moments and len(columns):
            origin = take(moments.origin, columns)
            self.passes += 1
            if n_sampled < self.n_rows:  # Rows below the `least` curvature enter by chance.
                least = moments.totals / n_sampled
                offsets = take(moments.means, columns) - origin[:, np.newaxis]
                exact = (take(moments.variances, columns) + moments.totals * offsets**2).T
        if coupled:
            pairs = self.objective.pair_products(least, columns, origin)
            matrices = couple_classes(pairs, self.n_outputs)[np.newaxis]
        else:
            matrices = self.objective.column_products(least, columns, origin)
        diagonal = matrices.diagonal(axis1=1, axis2=2).reshape(self.n_outputs, -1).copy()
        # A sample misses rare columns. It is trusted within a factor of 2 of the truth.
        np.maximum(diagonal[:, :-1], exact / 2, out=diagonal[:, :-1])
        self.penalty.add_to_block(matrices, diagonal, columns)
        return Block(matrices, diagonal, columns, origin, exact)

    def newton(
        self, columns: np.ndarray, moments: ColumnMoments | None, n_sampled: float = np.inf
    ) -> BlockNewton:
        """Return the factored block, with the terms that couple the classes."""
        return BlockNewton(self.block(columns, moments, n_sampled), self.n_threads)
