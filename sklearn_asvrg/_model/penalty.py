"""The penalty on a model's weights w and intercepts b:

    R = sum_j [l1_j |w_j| + l2_j (w_j - centre_j)^2 / 2] + intercept_l2 b^2 / 2,

with lower_j <= w_j <= upper_j. A column with neither an l1 nor an l2 is free. An `intercept_l2` of
0 makes the intercept free, and an infinite one leaves it out.

A vector is (n_columns + 1, n_outputs) with the intercepts last, or the same thing flat.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._kernels.linalg.cholesky import Cholesky
from .._kernels.linalg.vectors import add_scaled, inner_products, ridge_residuals, squared_norm
from .._kernels.linear.shrinkage import Shrinkage
from .._runtime.columns import Columns

# One number for all columns, or an array of shape (n_columns, 1). A centre may have all outputs.
PerColumn = Any
TERMS = "l1", "l2", "centre", "lower", "upper"
# It stands in for an l2 of 0 in a quotient, which is then too large for any proof.
NO_CURVATURE = 1e-150
# A weight within this fraction of a bound has missed it by rounding.
BOUND_ROUNDING = 1e-15


class Products(NamedTuple):
    """For each direction p in some slots, where R is the penalty's Hessian."""

    slopes: np.ndarray  # p'g
    penalty_slopes: np.ndarray  # p'R (w - centre)
    penalty_curvatures: np.ndarray  # p'R times the first direction


class DualBound(NamedTuple):
    bound: float
    residual: np.ndarray  # each weight's slope, beyond the rounding
    excess: float  # what the residual costs the bound


@dataclass(frozen=True)
class Penalty:
    columns: Columns
    n_outputs: int
    n_threads: int = 1
    l1: PerColumn = 0.0
    l2: PerColumn = 0.0
    centre: PerColumn = 0.0
    lower: PerColumn = -np.inf
    upper: PerColumn = np.inf
    intercept_l2: float = 0.0
    resembles_loss: bool = False  # in its Hessian, as a stream's earlier rows resemble the next
    couples_outputs: ClassVar[bool] = False

    @property
    def fit_intercept(self) -> bool:
        return self.intercept_l2 < np.inf

    @property
    def intercept_curvature(self) -> float:
        return self.intercept_l2 if self.fit_intercept else 0.0

    @cached_property
    def is_bounded(self) -> bool:
        return self._anywhere(self.lower > -np.inf) or self._anywhere(self.upper < np.inf)

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.is_bounded or self._anywhere(self.l1 > 0))

    @cached_property
    def has_ridge(self) -> bool:
        """Whether any weight has an l2."""
        return self._anywhere(self.l2 > 0)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is one ridge for all the weights, which needs no vector of its own."""
        return np.ndim(self.l2) == 0 and self.is_smooth and self.rests_at_zero

    @cached_property
    def rests_at_zero(self) -> bool:
        return not self._anywhere((self.centre != 0) | (self.lower > 0) | (self.upper < 0))

    @property
    def is_free(self) -> PerColumn:
        return np.logical_and(self.l1 == 0, self.l2 == 0)

    @cached_property
    def has_free_columns(self) -> bool:
        return self._anywhere(self.is_free)

    @cached_property
    def usual_l2(self) -> float:
        """One number for the heuristics that judge a fit's stiffness."""
        if np.ndim(self.l2) == 0:
            return self.l2
        positive = self.l2[self.l2 > 0]
        return max(self.columns.gather(np.median(positive) if len(positive) else 0.0))

    def of_columns(self, term: PerColumn, columns: np.ndarray) -> np.ndarray:
        """Return a term's values for a list of columns, with shape (len(columns), 1)."""
        if isinstance(term, np.ndarray):
            return self.columns.take(term, columns)
        return np.full((len(columns), 1), term)

    def restricted(self, kept: np.ndarray, columns: Columns) -> Self:
        """Return the penalty on the `kept` rows of a vector, which `columns` stands for."""
        terms = {name: getattr(self, name) for name in TERMS}
        arrays = {name: term[kept] for name, term in terms.items() if isinstance(term, np.ndarray)}
        if columns is self.columns and not arrays:
            return self
        return replace(self, columns=columns, **arrays)

    def value(self, point: np.ndarray) -> float:
        weights = point.ravel()[: -self.n_outputs]
        if self.is_plain:
            total = self.l2 / 2 * self.columns.sum(squared_norm(weights, self.n_threads))
            if self.intercept_curvature:
                intercepts = point.ravel()[-self.n_outputs :]
                total += self.intercept_curvature / 2 * (intercepts @ intercepts)
            return total
        total = 0.0
        if self.has_ridge or self.intercept_curvature:
            offsets = self._offsets(point)
            total = self._dot(offsets, self.times(offsets)) / 2
        if not self.is_smooth:
            total += (self.l1 * abs(self._rows(point)[:-1])).sum()
        return self.columns.sum(float(total))

    # The smooth part, which is all that L-CommDir needs.

    def times(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by the Hessian."""
        rows = self._rows(vector)
        product = np.empty_like(rows)
        np.multiply(self.l2, rows[:-1], out=product[:-1])
        product[-1] = self.intercept_curvature * rows[-1]
        return product.reshape(vector.shape)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        return self.times(self._offsets(point))

    def add_gradient(self, point: np.ndarray, gradient: np.ndarray) -> float:
        """Add the penalty's gradient to the loss's flat one, and return the sum's norm."""
        if not self.fit_intercept:
            gradient[-self.n_outputs :] = 0
        if self.is_plain:
            if self.intercept_curvature:
                gradient[-self.n_outputs :] += self.intercept_curvature * point[-self.n_outputs :]
            own, weights = self.columns.counted(gradient), point[: -self.n_outputs]
            return self.columns.sum(add_scaled(own, weights, self.l2, self.n_threads)) ** 0.5
        gradient += self.gradient(point)
        return self.columns.sum(self._dot(gradient, gradient)) ** 0.5

    def products(
        self, basis: np.ndarray, slots: np.ndarray, point: np.ndarray, gradient: np.ndarray
    ) -> Products:
        if self.is_plain:
            vectors = self.columns.counted(gradient), point[: -self.n_outputs]
            own = inner_products(basis, slots, *vectors, self.n_threads)
            own[1:] *= self.l2
            if self.intercept_curvature and self.columns.counts_intercept:
                intercepts = basis[slots, -self.n_outputs :]
                own[1] += self.intercept_curvature * intercepts @ point[-self.n_outputs :]
                own[2] += self.intercept_curvature * intercepts @ intercepts[0]
        else:
            others = gradient, self.gradient(point), self.times(basis[slots[0]])
            own = np.array([[self._dot(basis[slot], other) for slot in slots] for other in others])
        return Products(*self.columns.sum(own))

    def curvatures(self, directions: list[np.ndarray]) -> np.ndarray:
        """Return the Hessian within some directions."""
        products = map(self.times, directions)
        return self.columns.sum(np.array([[self._dot(p, q) for p in directions] for q in products]))

    def add_to_block(self, matrices: np.ndarray, diagonal: np.ndarray, columns: np.ndarray) -> None:
        """Add the Hessian to the loss's, for a list of columns and the intercept."""
        diagonal[:, :-1] += self.of_columns(self.l2, columns).T
        if self.fit_intercept:
            diagonal[:, -1] += self.intercept_l2
        else:
            diagonal[:, -1] = 0

    def block_gradient(
        self, point: np.ndarray, columns: np.ndarray, move: np.ndarray
    ) -> np.ndarray:
        """Return the gradient in a list of columns and the intercept, after a `move` of those."""
        moved = self.columns.take(point, np.append(columns, -1)) + move
        moved[:-1] -= self.of_columns(self.centre, columns)
        moved[:-1] *= self.of_columns(self.l2, columns)
        moved[-1] *= self.intercept_curvature
        return moved

    def column_excess(self, gradient: np.ndarray) -> np.ndarray:
        """Return what each column's slopes add to the duality gap: g^2 / (2 l2)."""
        squares = np.einsum("jk,jk->j", gradient, gradient)
        return squares / (2 * np.maximum(np.ravel(self.l2), NO_CURVATURE))

    # The L1 term and the bounds. Where there are any, every process has all the columns.

    @cached_property
    def shrinkage(self) -> Shrinkage:
        terms = self.l1, self.l2, self.centre, self.lower, self.upper
        is_bare = self.rests_at_zero and not self.is_bounded
        return Shrinkage(*terms, NO_CURVATURE, is_bare, self.n_threads)

    def minimiser(self, pulls: np.ndarray | float) -> np.ndarray:
        """Return the weights that minimise R(w) - pulls'w."""
        pulls = pulls + self.l2 * self.centre
        shrunk = pulls - np.clip(pulls, -self.l1, self.l1)
        return np.clip(shrunk / np.maximum(self.l2, NO_CURVATURE), self.lower, self.upper)

    def project(self, point: np.ndarray) -> None:
        """Move the weights to within their bounds, and onto those that they all but touch."""
        if self.is_bounded:
            weights = point[:-1]
            slack = BOUND_ROUNDING * abs(weights)
            np.copyto(weights, self.lower, where=weights - slack <= self.lower)
            np.copyto(weights, self.upper, where=weights + slack >= self.upper)

    def level_classes(self, point: np.ndarray) -> None:
        """Shift each column's classes alike to their least penalty, as softmax cannot tell.

        With an L1 term the shift is the median of the k weights, and of the k + 1 values
        mean - centre + l1 (k - 2 i) / (l2 k).
        """
        k, weights = self.n_outputs, point[:-1]
        if k == 1 or self.is_bounded:
            return
        if self.is_smooth:
            point -= self._offsets(point).mean(axis=1, keepdims=True)
            return
        signs = np.sign(weights)
        slopes = (self.l1 * signs + self.l2 * (weights - self.centre)).sum(axis=1)
        uneven = np.flatnonzero(abs(slopes) > (self.l1 * (signs == 0)).sum(axis=1))
        if len(uneven):
            own, terms = weights[uneven], self.restricted(uneven, self.columns)
            spread = terms.l1 * (k - 2 * np.arange(k + 1)) / (terms.l2 * k + NO_CURVATURE)
            others = (own - terms.centre).mean(axis=1, keepdims=True) + spread
            weights[uneven] = own - np.median(np.hstack([own, others]), axis=1, keepdims=True)

    def subgradient(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Of the L1 term and the bounds: the one that comes nearest to cancelling `gradient`."""
        weights, pulls = point[:-1], -gradient[:-1]
        slopes = np.zeros_like(point)
        nearest = np.clip(pulls, -self.l1, self.l1)
        slopes[:-1] = np.where(weights, np.copysign(self.l1, weights), nearest)
        if self.is_bounded:
            np.minimum(slopes[:-1], pulls, out=slopes[:-1], where=weights <= self.lower)
            np.maximum(slopes[:-1], pulls, out=slopes[:-1], where=weights >= self.upper)
        return slopes

    def free_columns(self, point: np.ndarray) -> np.ndarray:
        """Return the columns whose weights are neither penalised nor all at a bound."""
        if not np.any(is_free := self.is_free):
            return np.empty(0, np.int64)
        is_inside = (self.lower < point[:-1]) & (point[:-1] < self.upper)
        return np.flatnonzero((is_free & is_inside).any(axis=1))

    def l1_change(self, point: np.ndarray, step: np.ndarray) -> float:
        """Return the L1 term's change over a step, without cancellation."""
        return self.shrinkage.l1_change(point, step)

    def change(self, point: np.ndarray, step: np.ndarray) -> float:
        """Return R's change over a step. It is infinite if the step leaves the bounds."""
        if self.is_bounded:
            moved, slack = (point + step)[:-1], BOUND_ROUNDING * (abs(point) + abs(step))[:-1]
            if ((moved + slack < self.lower) | (moved - slack > self.upper)).any():
                return np.inf
        change = self.l1_change(point, step)
        if self.has_ridge or self.intercept_curvature:
            change += float(np.vdot(self.gradient(point + step / 2), step))
        return change

    # The dual.

    def dual_bound(
        self, entropy: float, products: np.ndarray, point: np.ndarray, noise: np.ndarray | None
    ) -> DualBound:
        """Bound the least objective from below, by the entropy H of some residuals u, and v = X'u.

        The bound is H + min(R(w) + v'w). Each column's v may move by its `noise`, but what that
        adds to v'w at `point` is taken off again. If the intercept is free, its v must be 0 but for
        rounding. `products` makes the move in place, and under a smooth penalty it becomes the
        residual.
        """
        if self.is_smooth:
            return self._smooth_bound(entropy, products, point, noise)
        if noise is not None:
            entropy += self.shrinkage.forgive(products, point, noise)

        def bound_at(scale: float) -> float:
            """Entropy is concave and not negative at 0, so scale * u has at least scale * H."""
            intercept = self.intercept_bound(scale * products[-1], point[-1])
            tilted = self.shrinkage.least_tilted(products, scale)
            return scale * entropy + tilted + intercept

        # Without an l2, a pull beyond l1 that no bound stops would make the minimum infinite.
        bound = bound_at(self.shrinkage.largest_scale(products) * (1 - BOUND_ROUNDING))
        if self.has_ridge:
            bound = max(bound_at(1), bound)
        return DualBound(bound, products[:-1], 0.0)

    def _smooth_bound(
        self, entropy: float, products: np.ndarray, point: np.ndarray, noise: np.ndarray | None
    ) -> DualBound:
        """The minimum is R(w) + v'w at `point`, less the excess of the residual R'(w) + v there."""
        residual, weights = products[:-1], point[:-1]
        if self.is_plain:
            along, squares = ridge_residuals(residual, weights, self.l2, noise, self.n_threads)
            excess = squares / (2 * self.l2)
        else:
            along = np.vdot(residual, weights)
            ridge_residuals(residual, self.gradient(point)[:-1], 1, noise, self.n_threads)
            excess = self.column_excess(residual).sum()
        along, excess = self.columns.sum((along, excess))
        on_weights = self.value(point) - self.intercept_curvature * (point[-1] @ point[-1]) / 2
        intercept = self.intercept_bound(products[-1], point[-1])
        return DualBound(entropy + along + on_weights - excess + intercept, residual, excess)

    def intercept_bound(self, balance: np.ndarray, intercepts: np.ndarray) -> float:
        """Return the intercepts' part of `dual_bound`, where the residuals sum to `balance`."""
        if self.intercept_l2 == 0:
            return balance @ intercepts
        return -(balance @ balance) / (2 * self.intercept_l2)

    def _rows(self, vector: np.ndarray) -> np.ndarray:
        return vector.reshape(-1, self.n_outputs)

    def _offsets(self, point: np.ndarray) -> np.ndarray:
        """Return the point, measured from the centre."""
        if self.rests_at_zero:
            return point
        offsets = point.copy()
        self._rows(offsets)[:-1] -= self.centre
        return offsets

    def _dot(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return this process's term of an inner product."""
        return self.columns.counted(first.ravel()) @ self.columns.counted(second.ravel())

    def _anywhere(self, condition: Any) -> bool:
        if not isinstance(condition, np.ndarray):
            return bool(condition)
        return not self.columns.all(not condition.any())


@dataclass(frozen=True, kw_only=True)
class CoupledPenalty(Penalty):
    """w'Qw / 2, where Q is indexed by (column, output). The columns are all in this process.

    Its `l2` is about Q's diagonal, and serves the preconditioners that do not couple the outputs.
    """

    Q: np.ndarray
    is_plain = False
    couples_outputs = True

    def times(self, vector: np.ndarray) -> np.ndarray:
        product = np.zeros(vector.size)
        product[: len(self.Q)] = self.Q @ vector.ravel()[: len(self.Q)]
        return product.reshape(vector.shape)

    def add_to_block(self, matrices: np.ndarray, diagonal: np.ndarray, columns: np.ndarray) -> None:
        super().add_to_block(matrices, diagonal, columns)
        if len(matrices) == 1:
            k, size = diagonal.shape
            entries = (columns * k + np.arange(k)[:, np.newaxis]).ravel()
            own = self.Q[np.ix_(entries, entries)]
            matrices.reshape(k, size, k, size)[:, :-1, :, :-1] += own.reshape(2 * (k, size - 1))
            diagonal[:, :-1] += own.diagonal().reshape(k, -1) - self.l2

    def block_gradient(
        self, point: np.ndarray, columns: np.ndarray, move: np.ndarray
    ) -> np.ndarray:
        moved, rows = point.copy(), np.append(columns, -1)
        moved[rows] += move
        return self.times(moved)[rows]

    def column_excess(self, gradient: np.ndarray) -> np.ndarray:
        """Their sum is g'Q^-1 g / 2."""
        return np.einsum("jk,jk->j", gradient, self.solve(gradient)) / 2

    def solve(self, slopes: np.ndarray) -> np.ndarray:
        """Return Q^-1 times the weights' slopes."""
        self._factor.solve((step := slopes.copy()).reshape(1, -1))
        return step

    @cached_property
    def _factor(self) -> Cholesky:
        return Cholesky(self.Q[np.newaxis].copy(), self.Q.diagonal()[np.newaxis], 1)
