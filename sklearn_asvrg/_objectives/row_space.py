"""The same loss in fewer columns, for a dense X with far fewer rows than columns.

With an L2 penalty the optimum lies in the span of the rows. Pivoted Cholesky gives X X' = L L', so
X = L Q' for some Q with orthonormal columns, and the weights Q v have the margins L v and the norm
of v (Hastie and Tibshirani, Biostatistics 2004). X X' has half of X's digits, so what is found
here is only a start.
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._data.dense import DenseMatrix
from .._kernels.linalg.products import row_products
from .._kernels.loss.row_losses import RowLosses
from .._runtime.threads import thread_count
from .._runtime.work import count_chunks
from .linear import LinearObjective
from .protocols import LinearLoss

# A pivot must be this many times the rounding of X X'.
LEAST_PIVOT = 100


class RowSpace:
    """Points are (n_columns + 1, n_outputs). `longest` is the largest squared length of a row."""

    def __init__(self, whole: LinearObjective, longest: float) -> None:
        self.matrix, self.rows = whole.matrix, whole.rows
        self.product_rounding = np.finfo(self.matrix.blocks[0].dtype).eps * longest

    @property
    def rounding(self) -> float:
        """In the Hessian."""
        return self.product_rounding * self.rows.weights.max()

    def retargeted(self, rows: RowLosses) -> "RowSpace":
        """Return the span for other targets. It takes over L, if that is known."""
        other = copy(self)
        other.rows = rows
        if "objective" in vars(self):
            other.objective = self.objective.retargeted(rows.targets, rows.weights, None)
        return other

    @staticmethod
    def of(whole: Any, build: bool) -> "RowSpace | None":
        """Return the span of an objective's `dense_rows`. The objective keeps it for the next C."""
        if build and not whole.row_space:
            [X] = whole.matrix.blocks
            lengths = DenseMatrix([X.T], whole.n_threads).column_squares(np.ones(X.shape[1]))[:-1]
            if np.finfo(X.dtype).tiny ** 0.5 < lengths.max() < np.finfo(X.dtype).max / 2:
                whole.row_space = RowSpace(whole, lengths.max())
        return whole.row_space

    @cached_property
    def objective(self) -> LinearObjective:
        """That of L."""
        [X], rows = self.matrix.blocks, self.rows
        work, most = len(X) * X.size / 2, X.shape[1] // len(X)  # The threads' sums fit within X.
        n_threads = thread_count(min(self.matrix.n_threads, most), work)
        products = row_products(X, count_chunks(work, n_threads), n_threads)
        least = LEAST_PIVOT * self.product_rounding
        factor, pivots, rank, _ = lapack.dpstrf(products, least, lower=True)
        columns = np.tril(factor[:, :rank])
        self.triangle, self.pivots = columns[:rank], pivots[:rank] - 1
        L = columns[pivots.argsort()]
        return LinearObjective([L], rows.loss, rows.targets, rows.weights, self.matrix.n_threads)

    def project(self, point: np.ndarray) -> np.ndarray:
        """Return Q'w for the point at which X's objective stands."""
        along = self.rows.margins[:, self.pivots].T - point[-1]
        return np.vstack([solve_triangular(self.triangle, along, lower=True), point[-1]])

    def lift(self, point: np.ndarray) -> np.ndarray:
        """Return Q v, which is a sum over the pivots' rows."""
        factors = np.zeros((point.shape[1], self.matrix.n_rows))
        factors[:, self.pivots] = solve_triangular(self.triangle, point[:-1], "T", lower=True).T
        weights = np.empty((self.matrix.n_columns + 1, point.shape[1]))
        self.matrix.transposed_product(factors, weights)
        weights[-1] = point[-1]
        return weights


def dense_rows(objective: LinearLoss) -> np.ndarray | None:
    """Return X, if it is one array in this process and its margins have no offsets."""
    if not (isinstance(objective, LinearObjective) and isinstance(objective.matrix, DenseMatrix)):
        return None
    X, *others = objective.matrix.blocks
    return None if others or objective.offsets is not None else X
