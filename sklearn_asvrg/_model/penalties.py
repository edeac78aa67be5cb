"""Penalties on a flat vector of weights."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._kernels.linalg.vectors import add_scaled, inner_products, ridge_residuals, squared_norm
from .._runtime.columns import Columns


class Products(NamedTuple):
    """For each direction p in some slots, where R is the penalty's Hessian."""

    slopes: np.ndarray  # p'g
    penalty_slopes: np.ndarray  # p'R w
    penalty_curvatures: np.ndarray  # p'R times the first direction


class FenchelGap(NamedTuple):
    total: float
    along_weights: float  # v'w


class Penalty(Protocol):
    n_threads: int

    def value(self, point: np.ndarray) -> float: ...

    def add_gradient(self, point: np.ndarray, gradient: np.ndarray) -> float:
        """Add the penalty's gradient to the loss's, and return the sum's norm."""

    def products(
        self, basis: np.ndarray, slots: np.ndarray, point: np.ndarray, gradient: np.ndarray
    ) -> Products: ...


@dataclass
class L2:
    """ridge * ||w||^2 / 2, where the last `n_free` weights are intercepts and not in w."""

    ridge: float
    n_free: int
    columns: Columns
    n_threads: int = 1
    fit_intercept: bool = True  # if not, they are no variables, and the gradient has no such part
    factors: np.ndarray | None = None  # of each column's ridge, with shape (n_columns, 1)

    @property
    def ridges(self) -> np.ndarray | float:
        return self.ridge if self.factors is None else self.ridge * self.factors

    def ridges_of(self, columns: np.ndarray) -> np.ndarray:
        if self.factors is None:
            return np.full(len(columns), self.ridge)
        return self.ridge * self.columns.take(self.factors[:, 0], columns)

    def _weighted(self, vector: np.ndarray) -> np.ndarray:
        """Return the weights of a flat vector, each times its column's factor."""
        weights = vector[: -self.n_free]
        if self.factors is None:
            return weights
        return (self.factors * weights.reshape(-1, self.n_free)).ravel()

    def value(self, point: np.ndarray) -> float:
        if self.factors is None:
            squares = squared_norm(point[: -self.n_free], self.n_threads)
        else:
            squares = float(self._weighted(point) @ point[: -self.n_free])
        return self.ridge / 2 * self.columns.sum(squares)

    def add_gradient(self, point: np.ndarray, gradient: np.ndarray) -> float:
        if not self.fit_intercept:
            gradient[-self.n_free :] = 0
        own, weights = self.columns.counted(gradient), self._weighted(point)
        return self.columns.sum(add_scaled(own, weights, self.ridge, self.n_threads)) ** 0.5

    def products(
        self, basis: np.ndarray, slots: np.ndarray, point: np.ndarray, gradient: np.ndarray
    ) -> Products:
        vectors = self.columns.counted(gradient), self._weighted(point)
        own = inner_products(basis, slots, *vectors, self.n_threads)
        if self.factors is not None:
            own[2] = basis[slots, : -self.n_free] @ self._weighted(basis[slots[0]])
        slopes, *overlaps = self.columns.sum(own)
        return Products(slopes, self.ridge * overlaps[0], self.ridge * overlaps[1])

    @staticmethod
    def centre(point: np.ndarray) -> None:
        """Softmax ignores what the classes share in each row of `point`; the penalty does not."""
        if point.shape[1] > 1:
            point -= point.mean(axis=1, keepdims=True)

    def fenchel_gap(
        self, products: np.ndarray, weights: np.ndarray, noise: np.ndarray | None
    ) -> FenchelGap:
        """Of R(w) + R*(-v) + v'w = ||ridge w + v||^2 / (2 ridge), where v is `products`.

        Those become ridge w + v, less the `noise` that is allowed in each of their rows.
        """
        if self.factors is None:
            own = ridge_residuals(products, weights, self.ridge, noise, self.n_threads)
        else:
            along = float(np.vdot(products, weights))
            ridge_residuals(products, self.factors * weights, self.ridge, noise, self.n_threads)
            own = along, (products**2 / self.factors).sum()
        along, total = self.columns.sum(own)
        return FenchelGap(total / (2 * self.ridge), along)


@dataclass
class ElasticNet:
    """l1 * |w| + ridge * ||w||^2 / 2. Arrays have a column for each output, and end with the
    intercepts' row, which is not in w. `value` takes a flat one too."""

    l1: float
    ridge: float
    n_outputs: int

    def value(self, point: np.ndarray) -> float:
        weights = point.ravel()[: -self.n_outputs]
        return self.l1 * abs(weights).sum() + self.ridge / 2 * (weights @ weights)

    def centre(self, point: np.ndarray) -> None:
        """Shift each column's classes alike to their least penalty, as softmax cannot tell.

        The shift is the median of the weights and of mean + l1 (k - 2 i) / (ridge k), i = 0..k.
        """
        weights, k = point[:-1], point.shape[1]
        slopes = self.l1 * np.sign(weights).sum(axis=1) + self.ridge * weights.sum(axis=1)
        if k > 1 and (off := abs(slopes) > self.l1 * (weights == 0).sum(axis=1)).any():
            own, signs = weights[off], k - 2 * np.arange(k + 1)
            others = own.mean(axis=1, keepdims=True) + self.l1 * signs / (self.ridge * k + 1e-200)
            weights[off] = own - np.median(np.hstack([own, others]), axis=1, keepdims=True)

    def smooth_gradient(self, point: np.ndarray) -> np.ndarray:
        gradient = self.ridge * point
        gradient[-1] = 0
        return gradient

    def subgradient(self, point: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Of the L1 term: the one that comes nearest to cancelling the `others` gradient."""
        slopes = np.where(point, np.copysign(self.l1, point), np.clip(-others, -self.l1, self.l1))
        slopes[-1] = 0
        return slopes

    def l1_change(self, point: np.ndarray, step: np.ndarray) -> float:
        """|w + d| - |w| = sign(w + d) d, less 2 |w| where the sign changes, so nothing cancels."""
        w, d = point[:-1], step[:-1]
        signs = np.copysign(1, w + d)
        return self.l1 * (np.vdot(signs, d) + 2 * np.minimum(signs * w, 0).sum())

    def change(self, point: np.ndarray, step: np.ndarray) -> float:
        smooth = self.ridge * np.vdot(point[:-1] + step[:-1] / 2, step[:-1])
        return smooth + self.l1_change(point, step)

    def dual_bound(self, entropy: float, sizes: np.ndarray) -> float:
        """Bound the minimum from below, given the entropy H of some q and the sizes of its X'u.

        That is H - R*(X'u), where R*(v) = sum max(|v| - l1, 0)^2 / (2 ridge). Or q may move toward
        the labels until s X'u is within l1. Entropy is concave, so s H is left.
        """
        excess = sizes[sizes > self.l1] - self.l1
        scaled = entropy * self.l1 / (self.l1 + excess.max(initial=0))
        return max(scaled, entropy - excess @ excess / (2 * self.ridge)) if self.ridge else scaled


@dataclass
class WeightedL2:
    """sum(ridges * w^2) / 2"""

    ridges: np.ndarray
    n_threads: int

    def value(self, point: np.ndarray) -> float:
        return float(np.einsum("j,j,j", self.ridges, point, point)) / 2

    def add_gradient(self, point: np.ndarray, gradient: np.ndarray) -> float:
        return add_scaled(gradient, self.ridges * point, 1, self.n_threads) ** 0.5

    def products(
        self, basis: np.ndarray, slots: np.ndarray, point: np.ndarray, gradient: np.ndarray
    ) -> Products:
        others = gradient, self.ridges * point, self.ridges * basis[slots[0]]
        return Products(*(np.array([basis[slot] @ other for slot in slots]) for other in others))
