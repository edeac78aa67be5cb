"""The same loss in fewer columns, for a dense X with far fewer rows than columns.

With an L2 penalty the optimum lies in the span of the rows. Pivoted Cholesky gives X X' = L L', so
X = L Q' for some Q with orthonormal columns, and the weights Q v have the margins L v and the norm
of v (Hastie and Tibshirani, Biostatistics 2004). X X' has half of X's digits, so what is found
here is only a start.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._data.dense import DenseMatrix
from .._kernels.linalg.products import row_products
from .._runtime.work import BLOCK_VALUES, MAX_BLOCK, count_chunks
from .linear import LogisticObjective
from .protocols import LinearLoss


class RowSpace:
    """`objective` is that of L. Points are (n_columns + 1, n_outputs)."""

    def __init__(self, whole: LogisticObjective, columns: np.ndarray, pivots: np.ndarray) -> None:
        rank, loss = columns.shape[1], whole.loss
        self.triangle, self.pivots = columns[:rank], pivots[:rank]
        self.matrix, self.margins = whole.matrix, loss.margins
        self.objective = LogisticObjective(
            [columns[pivots.argsort()]], loss.labels, loss.weights, whole.n_outputs, whole.n_threads
        )

    def project(self, point: np.ndarray) -> np.ndarray:
        """Return Q'w for the point at which X's objective stands."""
        along = self.margins[:, self.pivots].T - point[-1]
        return np.vstack([solve_triangular(self.triangle, along, lower=True), point[-1]])

    def lift(self, point: np.ndarray) -> np.ndarray:
        """Return Q v, which is a sum over the pivots' rows."""
        factors = np.zeros((point.shape[1], self.matrix.n_rows))
        factors[:, self.pivots] = solve_triangular(self.triangle, point[:-1], "T", lower=True).T
        weights = np.empty((self.matrix.n_columns + 1, point.shape[1]))
        self.matrix.transposed_product(factors, weights)
        weights[-1] = point[-1]
        return weights


def row_space(objective: LinearLoss, warm: bool) -> RowSpace | None:
    """Return it where it pays. X X' costs up to thirty passes, which a warm fit may not need."""
    if not (isinstance(objective, LogisticObjective) and isinstance(objective.matrix, DenseMatrix)):
        return None
    X, *others = objective.matrix.blocks
    wide = not others and 1 < len(X) <= min(MAX_BLOCK, X.shape[1] / 4) and X.size >= BLOCK_VALUES
    if not wide or warm or objective.row_space:
        return objective.row_space
    if _factor(X[:: 1 + len(X) // 8].copy(), 1) and (factor := _factor(X, objective.n_threads)):
        objective.row_space = RowSpace(objective, *factor)
    return objective.row_space


def _factor(X: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return L with its rows in the pivots' order, and that order.

    A pivot with under three digits is left out, as its noise could part equal rows. If that is
    most of them, raw columns have drowned the others, and the start would be worse than none.
    """
    n_threads = min(n_threads, X.shape[1] // len(X))  # Their sums are smaller than X.
    products = row_products(X, count_chunks(len(X) * X.size / 2, n_threads), n_threads)
    if not np.isfinite(products).all():
        return None
    least = 1e3 * np.finfo(X.dtype).eps * products.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(products, least, lower=True)
    return (np.tril(factor[:, :rank]), pivots - 1) if 2 * rank > len(X) else None
