"""A preconditioner for many correlated columns: a few pivots explain what the columns share.

With B the pivots, N the other columns and T = H_BB^-1 H_BN, the Hessian is exactly
[I 0; T' I] diag(H_BB, S) [I T; 0 I], where S is the Schur complement. Here S is taken as a diagonal
plus ridge * T'T, the penalty on the pivots' weights that undo a move of the others. That is all
of S once the pivots span the columns.
"""

import numpy as np
from scipy.linalg import cho_solve

from ...._data.moments import ColumnMoments
from ...._kernels.linalg.cholesky import factor_scaled
from ...._kernels.linear.preconditioning import NOISE
from ...._model.penalties import L2
from ...._runtime.columns import Columns


class PartialCholesky:
    """`products` is from the objective's `cross_products`. There is one factor for each output."""

    def __init__(
        self,
        products: np.ndarray,
        columns: Columns,
        pivots: np.ndarray,
        moments: ColumnMoments,
        penalty: L2,
    ) -> None:
        self.columns, self.pivots, self.moments = columns, pivots, moments
        self.factors = [
            _Factor(own[:-1] - np.outer(means, own[-1]), columns, pivots, variances, penalty)
            for own, means, variances in zip(
                products, moments.means[:-1].T, moments.variances[:-1].T, strict=True
            )
        ]
        self.unexplained = sum(factor.diagonal for factor in self.factors)

    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        means = self.moments.means[:-1]
        centred = gradient[:-1] - means * gradient[-1]
        for output, factor in enumerate(self.factors):
            out[:-1, output] = factor.solve(centred[:, output])
        shift = self.columns.sum((means * out[:-1]).sum(axis=0))
        out[-1] = gradient[-1] * self.moments.intercept_ease - shift
        if len(self.factors) > 1:
            out -= out.mean(axis=1, keepdims=True)


class _Factor:
    def __init__(
        self,
        products: np.ndarray,
        columns: Columns,
        pivots: np.ndarray,
        variances: np.ndarray,
        penalty: L2,
    ) -> None:
        self.columns, self.pivots, (self.among, self.rows) = columns, pivots, columns.find(pivots)
        self.ridges = ridges = penalty.ridges_of(pivots)
        diagonal = (1 + NOISE) * columns.take(variances, pivots) + ridges
        self.solve_pivots = _Inverse(columns.take(products, pivots), diagonal)
        self.T = self.solve_pivots(products.T)
        self.T[:, self.rows] = 0
        explained = np.einsum("bn,nb->n", self.T, products)
        explained += np.einsum("b,bn,bn->n", ridges, self.T, self.T)
        self.diagonal = np.maximum(variances - explained, NOISE * variances) + np.ravel(
            penalty.ridges
        )
        self.ease = np.divide(1, self.diagonal, out=0 * variances, where=self.diagonal > 0)
        scaled = self.T * np.sqrt(self.ease) * np.sqrt(ridges)[:, np.newaxis]
        inner = columns.sum(scaled @ scaled.T)
        self.solve_inner = _Inverse(inner, inner.diagonal() + 1)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        own, total = self.columns.take(gradient, self.pivots), self.columns.sum
        out = self.ease * (gradient - own @ self.T)
        roots = np.sqrt(self.ridges)
        out -= self.ease * (roots * self.solve_inner(roots * total(self.T @ out)) @ self.T)
        out[self.rows] = (self.solve_pivots(own) - total(self.T @ out))[self.among]
        return out


class _Inverse:
    """Of a symmetric matrix, with another diagonal in place of its own."""

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray) -> None:
        self.factor = np.array(matrix, order="C")
        self.scales = factor_scaled(self.factor, diagonal)

    def __call__(self, right: np.ndarray) -> np.ndarray:
        solved = cho_solve((self.factor.T, False), (right.T * self.scales).T, check_finite=False)
        return (solved.T * self.scales).T
