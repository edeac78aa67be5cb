"""The logistic Hessian at the workers' current point, in the parts that a fit can afford."""

from functools import cached_property

import numpy as np

from ...._data.moments import ColumnMoments, measure_columns
from ...._kernels.linalg.cholesky import factor_scaled, solve_factored
from ...._model.penalties import L2
from ...._objectives.protocols import LinearLoss
from .costs import Costs


class Hessian:
    """Of loss + ridge * ||W||^2 / 2. `counts` is how many rows store each own column."""

    def __init__(
        self,
        objective: LinearLoss,
        n_outputs: int,
        penalty: L2,
        fit_intercept: bool,
        n_threads: int,
    ) -> None:
        self.objective, self.n_outputs, self.penalty = objective, n_outputs, penalty
        self.ridge, self.columns, counts = penalty.ridge, penalty.columns, penalty.columns.counts
        self.counts, self.n_rows, self.fit_intercept = counts[:-1], counts[-1], fit_intercept
        self.n_threads = n_threads
        self.origin: np.ndarray | None = None
        self.passes = 0

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.columns, self.n_outputs)

    @cached_property
    def _full_columns(self) -> np.ndarray:
        return self.columns.where((self.counts == self.n_rows) & self.fit_intercept)

    @cached_property
    def every_column(self) -> np.ndarray:
        return self.columns.where(np.ones(len(self.counts), bool))

    @cached_property
    def largest_value(self) -> float:
        """At least the size of every value of X."""
        return self.objective.largest_value()

    def moments(self) -> ColumnMoments:
        """Return its diagonal, once the columns are centred."""
        ask = self.objective.column_moments
        full = self._full_columns
        moments = measure_columns(
            ask, self.columns, full, self.origin, self.fit_intercept, self.n_threads
        )
        self.origin, self.passes = moments.origin, self.passes + 2 - self.costs.dense
        return moments

    def least_curvatures(self, moments: ColumnMoments, n_sampled: float) -> np.ndarray:
        """Return for each output the curvature below which a row enters a sample by chance."""
        return moments.totals * (n_sampled < self.n_rows) / n_sampled

    def block(
        self, columns: np.ndarray, moments: ColumnMoments | None, n_sampled: float = np.inf
    ) -> "CoupledBlock":
        """Return the block of `columns` and the intercept. With no columns it needs no moments."""
        take, origin, least = self.columns.take, np.empty(0), np.zeros(self.n_outputs)
        if moments and len(columns):
            origin, least = take(moments.origin, columns), self.least_curvatures(moments, n_sampled)
            self.passes += 1
        matrix = assemble(self.objective.pair_products(least, columns, origin), self.n_outputs)
        diagonal = matrix.diagonal().reshape(self.n_outputs, -1).copy()
        if moments and least.any():
            offsets = take(moments.means, columns) - origin[:, np.newaxis]
            exact = (take(moments.variances, columns) + moments.totals * offsets**2).T
            # A sample misses rare columns. It is trusted within a factor of 2 of the truth.
            np.maximum(diagonal[:, :-1], exact / 2, out=diagonal[:, :-1])
        diagonal[:, :-1] += self.penalty.ridges_of(columns)
        diagonal[:, -1] *= self.fit_intercept
        return CoupledBlock(matrix, diagonal, columns, origin, self.n_threads)


class CoupledBlock:
    """The factored Hessian of `columns`, measured from `origin`, and of the intercept.

    It has the terms that couple the classes. A row that is torn between two classes is stiff only
    against moves that part them, which a block for each class cannot tell from a move of both.
    """

    def __init__(
        self,
        matrix: np.ndarray,
        diagonal: np.ndarray,
        columns: np.ndarray,
        origin: np.ndarray,
        n_threads: int,
    ) -> None:
        self.rows, self.origin, self.totals = np.append(columns, -1), origin, diagonal[:, -1]
        if (n_classes := len(diagonal)) > 1:
            # No gradient moves all classes alike, so any curvature will do there: one of the
            # least class's size, in place of the penalty's, keeps the matrix well conditioned.
            shared = diagonal.min(axis=0) / n_classes
            each, blocks = np.arange(len(shared)), matrix.reshape(2 * diagonal.shape)
            blocks[:, each, :, each] += shared[:, np.newaxis, np.newaxis]
            diagonal = diagonal + shared
        self.factor, self.scales = matrix, factor_scaled(matrix, diagonal.ravel(), n_threads)

    def solve(self, slopes: np.ndarray) -> np.ndarray:
        """Multiply by the inverse. Both arrays have a row for each of `rows`."""
        part = slopes.T.copy()
        part[:, :-1] -= part[:, -1:] * self.origin
        solve_factored(self.factor, self.scales, part.ravel())
        part[:, -1] -= part[:, :-1] @ self.origin
        return (part - part.mean(axis=0) if len(part) > 1 else part).T


def assemble(pairs: np.ndarray, n_classes: int) -> np.ndarray:
    """The Hessian is a sum over pairs of classes, each of which resists only its own difference."""
    if n_classes == 1:
        return pairs[0]
    size, classes = pairs.shape[1], np.arange(n_classes)
    first, second = np.nonzero(classes[:, np.newaxis] < classes)
    blocks = np.zeros((n_classes, size, n_classes, size))
    symmetric = np.where(
        np.arange(size)[:, np.newaxis] >= np.arange(size), pairs, pairs.swapaxes(1, 2)
    )
    blocks[first, :, second] = blocks[second, :, first] = -symmetric
    blocks[classes, :, classes] = -blocks.sum(axis=2)
    return blocks.reshape(n_classes * size, -1)
