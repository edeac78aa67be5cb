"""The same loss in fewer columns, for a dense X with far fewer rows than columns.

With an L2 penalty the optimum lies in the span of the rows. Pivoted Cholesky gives X X' = L L', so
X = L Q' for some Q with orthonormal columns, and the weights Q v have the margins L v and the norm
of v (Hastie and Tibshirani, Biostatistics 2004). X X' has half of X's digits, so what is found
here is only a start.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._data.dense import DenseMatrix
from .._kernels.linalg.products import row_products
from .._runtime.threads import thread_count
from .._runtime.work import MAX_BLOCK, count_chunks
from .linear import LogisticObjective
from .protocols import LinearLoss


class RowSpace:
    """Points are (n_columns + 1, n_outputs). `rounding` is that of X X'."""

    def __init__(self, whole: LogisticObjective, rounding: float) -> None:
        self.matrix, self.loss, self.rounding = whole.matrix, whole.loss, rounding

    @cached_property
    def objective(self) -> LogisticObjective:
        """That of L."""
        [X], loss = self.matrix.blocks, self.loss
        work, most = len(X) * X.size / 2, X.shape[1] // len(X)  # The threads' sums fit within X.
        n_threads = thread_count(min(self.matrix.n_threads, most), work)
        products = row_products(X, count_chunks(work, n_threads), n_threads)
        factor, pivots, rank, _ = lapack.dpstrf(products, 100 * self.rounding, lower=True)
        columns = np.tril(factor[:, :rank])
        self.triangle, self.pivots = columns[:rank], pivots[:rank] - 1
        shape = len(loss.margins), self.matrix.n_threads
        return LogisticObjective([columns[pivots.argsort()]], loss.labels, loss.weights, *shape)

    def project(self, point: np.ndarray) -> np.ndarray:
        """Return Q'w for the point at which X's objective stands."""
        along = self.loss.margins[:, self.pivots].T - point[-1]
        return np.vstack([solve_triangular(self.triangle, along, lower=True), point[-1]])

    def lift(self, point: np.ndarray) -> np.ndarray:
        """Return Q v, which is a sum over the pivots' rows."""
        factors = np.zeros((point.shape[1], self.matrix.n_rows))
        factors[:, self.pivots] = solve_triangular(self.triangle, point[:-1], "T", lower=True).T
        weights = np.empty((self.matrix.n_columns + 1, point.shape[1]))
        self.matrix.transposed_product(factors, weights)
        weights[-1] = point[-1]
        return weights


def row_space(objective: LinearLoss, ridge: float, warm: bool) -> RowSpace | None:
    """Return it where it pays. X X' costs up to thirty passes, which a warm fit may not need."""
    if not (isinstance(objective, LogisticObjective) and isinstance(objective.matrix, DenseMatrix)):
        return None
    X, *others = objective.matrix.blocks
    # With fewer values, a second problem's overhead is about what it saves.
    wide = not others and 1 < len(X) <= min(MAX_BLOCK, X.shape[1] / 3) and X.size >= 2**15
    if wide and objective.offsets is None and not (warm or objective.row_space):
        lengths = DenseMatrix([X.T], objective.n_threads).column_squares(np.ones(X.shape[1]))[:-1]
        if np.finfo(X.dtype).tiny ** 0.5 < lengths.max() < np.finfo(X.dtype).max / 2:
            objective.row_space = RowSpace(objective, np.finfo(X.dtype).eps * lengths.max())
    # Rounding above the ridge, as with raw columns, would pass for signal and part equal rows.
    space = objective.row_space
    return space if space and space.rounding * objective.loss.weights.max() < ridge else None
