"""A preconditioner D + U'U for each output: a few directions that hold most of the curvature.

D is the diagonal that U leaves. Woodbury's identity inverts the sum through a small matrix:

    (D + U'U)^-1 = R (I - V'(I + V V')^-1 V) R,    R = D^-1/2,  V = U R.

U has one of two sources. Among many small classes, a few rows hold most of each class's curvature:
its own, and their neighbours. Among many correlated columns, a few pivots explain what all share.
"""

import numpy as np

from ...._kernels.linalg import wide
from ...._kernels.linalg.cholesky import Cholesky, whiten
from ...._kernels.linear.preconditioning import NOISE
from .hessian import ColumnMoments, Hessian

# D keeps this fraction of the whole diagonal, so that Woodbury's subtraction leaves some digits.
LEAST_DIAGONAL = {np.dtype(np.float32): 2e-4, np.dtype(np.float64): 1e-9}


class LowRank:
    """U is (n_outputs, rank, n_columns), for the centred columns. It is overwritten.

    What U leaves of the diagonal counts `overlap` times, for the products that it leaves too.
    The `damping` adds to the ridge.
    """

    def __init__(
        self,
        hessian: Hessian,
        moments: ColumnMoments,
        U: np.ndarray,
        overlap: float,
        damping: float = 0,
    ) -> None:
        self.columns, self.moments = hessian.columns, moments
        self.n_threads = hessian.n_threads
        variances = moments.variances[:-1].T
        rest = overlap * (variances - wide.column_squares(U, self.n_threads))
        floor = LEAST_DIAGONAL[U.dtype] * variances
        self.diagonal = np.maximum(rest, floor) + np.ravel(hessian.penalty.l2 + damping)
        roots = np.where(self.diagonal > 0, self.diagonal**-0.5, 0)
        self.V, self.roots = U, roots.astype(U.dtype, order="C")
        inner = wide.scaled_row_products(U, self.roots, self.n_threads)
        if self.columns.n_workers > 1:  # An engine may write its next sum over the last.
            inner = np.array(self.columns.sum(inner))
        self.inner = Cholesky(inner, inner.diagonal(axis1=1, axis2=2) + 1, self.n_threads)

    def solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        means, V = self.moments.means[:-1], self.V
        scaled = self.roots * (gradient[:-1] - means * gradient[-1]).T.astype(V.dtype, order="C")
        along = np.array(self.columns.sum(wide.times(V, scaled, self.n_threads)))
        self.inner.solve(along)
        wide.subtract_rows(V, along.astype(V.dtype), scaled, self.n_threads)
        out[:-1] = (self.roots * scaled).T
        shift = self.columns.sum(np.einsum("jk,jk->k", means, out[:-1]))
        out[-1] = gradient[-1] * self.moments.intercept_ease - shift
        if len(V) > 1:
            out -= out.mean(axis=1, keepdims=True)


def from_heavy_rows(hessian: Hessian, moments: ColumnMoments, rank: int, damping: float) -> LowRank:
    """U is each output's rows of most curvature, centred and times the curvatures' roots."""
    U = hessian.objective.heavy_rows(rank, moments.means[:-1].T.copy())
    return LowRank(hessian, moments, U, overlap=4, damping=damping)


def from_pivots(hessian: Hessian, moments: ColumnMoments, pivots: np.ndarray) -> LowRank:
    """U is the partial Cholesky factor of the loss's Hessian: H_BB^-1/2 H_B, for the pivots B."""
    take = hessian.columns.take
    products = hessian.objective.cross_products(pivots, take(moments.means, pivots))
    hessian.passes += hessian.n_outputs
    diagonals = (1 + NOISE) * take(moments.variances, pivots)
    U = np.empty((hessian.n_outputs, len(pivots), len(hessian.counts)))
    n_threads = hessian.n_threads
    for output, own in enumerate(products):
        centred = own[:-1] - np.outer(moments.means[:-1, output], own[-1])
        U[output] = whiten(take(centred, pivots), diagonals[:, output], centred.T, n_threads)
    return LowRank(hessian, moments, U, overlap=1)
