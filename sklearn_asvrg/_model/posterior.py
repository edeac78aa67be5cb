"""What a stream's earlier rows say of a linear model's weights: Laplace's approximation.

Their objective is replaced by (w - m)'P(w - m) / 2, where m is the model so far, and the precision
P is the penalty's Hessian plus each chunk's curvature at the weights that it led to. P is whole on
a block of frequent columns and the intercept, and diagonal elsewhere. All classes share it.

With P = (T T')^-1 and w = m + T v, a chunk's objective is loss(X m + X T v) + ||v||^2 / 2.

A shared P holds each class as firmly as the mean one, which small chunks suffer from. So a narrow
softmax model also keeps its whole Hessian, and with that the last term is v'Qv / 2.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels.linalg.cholesky import whiten

# The intercept's precision before any row, for each unit of a row's weight. It is next to none, but
# gives a chunk of one class a finite optimum.
INTERCEPT_PRECISION = 0.01
# An unpenalised column has this fraction of the ridge, for the same reason.
LEAST_FACTOR = 1e-6
# Rare columns fit their own rows, which then look surer than a new row would. So a classifier's
# diagonal is measured at this fraction of the margins. That takes 2% off a nearly separable loss.
TEMPERING = 0.8


class Curvature(NamedTuple):
    """The loss's, in some rows."""

    block: np.ndarray
    diagonal: np.ndarray  # of the other columns that those rows use
    coupled: np.ndarray  # by (column, class), or empty


class Whitening(NamedTuple):
    """T."""

    scales: np.ndarray
    basis: np.ndarray
    coupled: np.ndarray  # Q, or empty


@dataclass(frozen=True)
class Posterior:
    """Its arrays are never written to. Points are (n_features + 1, n_outputs).

    A `ridge` is one number, or one for each column.
    """

    columns: np.ndarray  # of the block
    origin: np.ndarray  # from which they are measured, so that a large offset cancels no digits
    block: np.ndarray  # the curvature in those columns and the intercept
    diagonal: np.ndarray  # and in each of all the columns
    coupled: np.ndarray  # the block's by (column, class), or empty
    intercept: bool  # whether there is one
    row_weight: float  # the mean of the first chunk's
    weight: float  # of the rows whose curvature this is
    unmeasured: float  # of a fit's rows before them, which are taken to be like them
    # Under an L1 term, the loss's at the model, with the block's columns measured from `origin`.
    slopes: np.ndarray = field(default_factory=lambda: np.empty(0))

    def known(
        self, others: np.ndarray, new: Curvature | None = None, weight: float = 0
    ) -> Curvature:
        """Return that of the block and `others`. `new` rows help to stand for unmeasured ones."""
        known = Curvature(self.block, self.diagonal.take(others), self.coupled)
        if not new:
            return known
        ratio = self.unmeasured / (self.weight + weight)
        return Curvature(*(a + ratio * (a + b) for a, b in zip(known, new, strict=True)))

    def whitening(self, ridge: Any, others: np.ndarray, known: Curvature) -> Whitening:
        """Return T for the block and `others`."""
        basis, Q = _inverse_root(known.block, ridges := self.ridges(ridge)), known.coupled
        if n_classes := len(Q) // len(basis):
            Q = Q + np.diag(np.repeat(ridges, n_classes))
            for _ in range(2):  # from each side
                Q = (basis.T @ Q.reshape(len(basis), -1)).reshape(Q.shape).T
        return Whitening(1 / np.sqrt(among(ridge, others) + known.diagonal), basis, Q)

    def move(
        self, point: np.ndarray, others: np.ndarray, whitening: Whitening, step: np.ndarray
    ) -> None:
        """Add T v to m. The last row of `step` is a further move of the intercept."""
        step = step.reshape(-1, width := point.shape[1])
        moves = whitening.scales[:, np.newaxis] * step[: len(others)]
        places = others[:, np.newaxis] * width + np.arange(width)
        np.add.at(point.reshape(-1), places.ravel(), moves.ravel())  # quick in one dimension only
        self._move_block(point, whitening.basis @ step[len(others) : -1])
        point[-1] += step[-1]

    def after(self, others: np.ndarray, curvature: Curvature, weight: float) -> "Posterior":
        diagonal = self.diagonal.copy()
        np.add.at(diagonal, others, curvature.diagonal)
        sums: dict[str, Any] = {
            "block": self.block + curvature.block,
            "coupled": self.coupled + curvature.coupled,
        }
        return replace(self, diagonal=diagonal, weight=self.weight + weight, **sums)

    def faded(self, factor: float, ridge: Any, point: np.ndarray) -> tuple["Posterior", np.ndarray]:
        """Weigh the earlier rows by `factor`, and return the point that is then their optimum.

        The penalty does not fade, so it draws m toward 0, by (1 - factor) P^-1 ridge m.
        """
        if factor == 1:
            return self, point
        faded = self._times(factor)
        every = 1 + self.unmeasured / self.weight
        pull, ridges = (1 - factor) * ridge, self.ridges(ridge)
        slopes = np.vstack(
            [among(pull, self.columns)[:, None] * point[self.columns], 0 * point[-1]]
        )
        curvature = every * (faded.coupled if len(faded.coupled) else faded.block)
        basis = _inverse_root(curvature, np.repeat(ridges, len(curvature) // len(ridges)))
        move = -basis @ (basis.T @ slopes.reshape(len(basis), -1))
        shrinkage = np.append(pull / (ridge + every * faded.diagonal), 0)
        shrinkage[self.columns] = 0
        point = point * (1 - shrinkage[:, np.newaxis])
        self._move_block(point, move.reshape(slopes.shape))
        return faded, point

    def at_optimum(self, ridge: Any, l1: Any, point: np.ndarray) -> "Posterior":
        """Take the `slopes` that balance this penalty's, and 0 for a weight of 0."""
        pulls = np.reshape(ridge, (-1, 1)) * point[:-1]
        pulls += np.reshape(l1, (-1, 1)) * np.sign(point[:-1])
        return replace(self, slopes=np.vstack([-pulls, 0 * point[-1]]), coupled=np.empty((0, 0)))

    def faded_under_l1(
        self, factor: float, ridge: Any, l1: Any, point: np.ndarray
    ) -> tuple["Posterior", np.ndarray]:
        """The same with `slopes`. It leaves the block to the next chunk's problem."""
        faded, point = self._times(factor), point.copy()
        every = 1 + self.unmeasured / self.weight
        used = np.flatnonzero(faded.diagonal)
        h, thresholds = every * faded.diagonal[used, np.newaxis], among(l1, used)[:, np.newaxis]
        pulls = h * point[used] - faded.slopes[used]
        moved = (pulls - np.clip(pulls, -thresholds, thresholds)) / (
            h + among(ridge, used)[:, np.newaxis]
        )
        faded.slopes[used] += h * (moved - point[used])
        point[used] = moved
        return faded, point

    def _times(self, factor: float) -> "Posterior":
        names = "block", "diagonal", "coupled", "slopes", "weight", "unmeasured"
        return replace(self, **{name: factor * getattr(self, name) for name in names})

    def ridges(self, ridge: Any) -> np.ndarray:
        """Return the block's."""
        return np.append(among(ridge, self.columns), INTERCEPT_PRECISION * self.row_weight)

    def _move_block(self, point: np.ndarray, move: np.ndarray) -> None:
        point[self.columns] += move[:-1]
        point[-1] += move[-1] - self.origin @ move[:-1]


def among(values: Any, columns: np.ndarray) -> np.ndarray:
    return values[columns] if np.ndim(values) else np.full(len(columns), values)


def _inverse_root(curvature: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Return T, with T'(curvature + diag(ridges))T = I."""
    return whiten(curvature, curvature.diagonal() + ridges, np.eye(len(curvature))).T
