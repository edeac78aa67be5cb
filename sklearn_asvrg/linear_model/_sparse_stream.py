"""A chunk of a stream under an L1 term.

The earlier rows' loss is a quadratic about the model m, with the `Posterior`'s curvature H and its
slopes g. Unlike a ridge, an L1 term does not tell those slopes, as it holds many weights at 0. With
H diagonal this is FTRL (McMahan and others, 2013), but each chunk is solved exactly.

The L1 term needs the weights in their own columns, so H cannot be whitened away. Its diagonal joins
the ridge. Its block becomes a few rows of the same loss, which have those very slopes and curvature
at m, so that any solver of the loss takes them.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._kernels.loss.row_losses import RowLosses
from .._model.penalty import Penalty
from .._model.posterior import Posterior, Whitening, among
from .._objectives.linear import LinearObjective
from .._runtime.columns import Columns
from ._chunk_problem import ChunkProblem
from ._responses import Amount, Response

# The rows that stand for one direction weigh at least as much as this many real ones, so that their
# loss is nearly quadratic over several standard errors.
LEAST_ROWS = 100
# A deviance is 0 at its target, so more weight adds nothing to the objective.
LEAST_ROWS_OF_AMOUNTS = 1e4
# A direction with less than this fraction of its columns' curvature has only their rounding.
NULL = 1e-10


class StandIns(NamedTuple):
    X: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def stand_ins(response: Response, H: np.ndarray, g: np.ndarray, row_weight: float) -> StandIns:
    """Return rows whose loss, at margins of 0, has the Hessian H and the slopes g.

    With H = R'R and g = R't, each row of R gets a total weight s, and is divided by the root of s
    times the loss's curvature. Its targets then give it the slope that t asks for.
    """
    sizes = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
    values, axes = np.linalg.eigh(H / np.outer(sizes, sizes))
    roots, axes = np.sqrt(values[values > NULL])[:, np.newaxis], axes[:, values > NULL].T
    R, t = roots * axes * sizes, axes @ (g / sizes[:, np.newaxis]) / roots
    if isinstance(response, Amount):  # At a margin of 0 the slope is the mean less the target.
        s = LEAST_ROWS_OF_AMOUNTS * np.maximum(row_weight, t**2)
        mean = 1.0 if response.power else 0.0
        return StandIns(R / np.sqrt(s), mean - (t / np.sqrt(s))[:, 0], s[:, 0])

    # There is a row of each class, and the shares of the weight set the slopes.
    if (n_classes := response.n_outputs) > 1:
        curvature, shifts = 1 / n_classes, (t.mean(axis=1, keepdims=True) - t) / n_classes**0.5
    else:
        n_classes, curvature = 2, response.loss().usual_curvature(np.arange(2.0))
        shifts = np.hstack([t, -t]) * curvature**0.5 / _slope_between_classes(response)
    least = (2 * n_classes * abs(shifts).max(axis=1, keepdims=True)) ** 2  # No share is negative.
    s = np.maximum(LEAST_ROWS * row_weight, least)
    X, weights = R / np.sqrt(s * curvature), s / n_classes + np.sqrt(s) * shifts
    return StandIns(
        X.repeat(n_classes, axis=0), np.tile(np.arange(n_classes), len(R)), weights.ravel()
    )


def _slope_between_classes(response: Response) -> float:
    """Return by how much the slope at a margin of 0 is higher for a target of 0 than for 1."""
    rows = RowLosses(response.loss(), np.arange(2.0), np.ones(2), 1)
    rows.margins[:] = 0
    rows.update()
    return rows.residuals[0, 0] - rows.residuals[0, 1]


@dataclass(kw_only=True)
class SparseChunkProblem(ChunkProblem):
    """The solver's weights are the model's own: the chunk's other columns, and then the block's.

    The last of those is the intercept at the block's `origin`. `l1` is one number, or one for each
    column, as `ridge` is.
    """

    l1: Any

    def _pose(self) -> None:
        chunk, prior, mean = self.chunk, self.prior, self.mean
        self.features = np.r_[chunk.others, prior.columns, -1]
        self.start = mean[self.features]
        self.start[-1] += prior.origin @ mean[prior.columns]
        self._whiten(Whitening(np.ones(len(chunk.others)), np.eye(len(prior.block)), np.empty(0)))

        self.known = self._earlier_curvature()
        self.real = self.objective
        self.objective = self._with_stand_ins()

    def _with_stand_ins(self) -> LinearObjective:
        rows, n_others = self.rows, len(self.chunk.others)
        slopes = self.prior.slopes[self.features[n_others:]]
        extra = stand_ins(self.response, self.known.block, slopes, self.prior.row_weight)
        if sp.issparse(self.X):
            block = sp.csr_array(extra.X, dtype=self.X.dtype)
            arrays = block.data, block.indices + n_others, block.indptr
            added = sp.csr_array(arrays, (len(extra.X), self.X.shape[1]))
        else:
            added = np.hstack([np.zeros((len(extra.X), n_others)), extra.X])
        shape = len(rows.y), self.loss.n_outputs
        own = np.broadcast_to(0.0 if self.offsets is None else self.offsets, shape)
        X = sp.vstack([self.X, added], "csr") if sp.issparse(added) else np.vstack([self.X, added])
        targets, weights = np.r_[rows.y, extra.targets], np.r_[rows.weights, extra.weights]
        offsets = np.vstack([own, -(added @ self.start)])
        return LinearObjective([X], self.loss, targets, weights, rows.n_jobs, offsets)

    def _penalty(self, columns: Columns) -> Penalty:
        """g'(w - m) + h (w - m)^2 / 2 + ridge w^2 / 2 is a ridge about a centre."""
        n_others, h = len(self.chunk.others), self.known.diagonal[:, np.newaxis]
        l1 = np.append(among(self.l1, self.features[:-1]), 0)[:, np.newaxis]
        l2 = np.r_[among(self.ridge, self.chunk.others), self.prior.ridges(self.ridge)]
        l2, centre = l2[:, np.newaxis], np.zeros_like(self.start)
        l2[:n_others] += h
        pulls = h * self.start[:n_others] - self.prior.slopes[self.chunk.others]
        np.divide(pulls, l2[:n_others], out=centre[:n_others], where=l2[:n_others] > 0)
        terms = {"l1": l1, "l2": l2, "centre": centre}
        own = {
            name: term if columns.kept is None else term[columns.kept]
            for name, term in terms.items()
        }
        return Penalty(columns, self.loss.n_outputs, intercept_l2=np.inf, **own)

    def _first_point(self) -> np.ndarray:
        return np.vstack([self.start, 0 * self.start[-1]]).ravel()

    def _move(self, point: np.ndarray, step: np.ndarray) -> None:
        point[self.features] = step.reshape(-1, point.shape[1])[:-1]
        point[-1] -= self.prior.origin @ point[self.prior.columns]

    def conclude(self, step: np.ndarray) -> tuple[np.ndarray, Posterior]:
        solved, others = step.reshape(-1, self.loss.n_outputs), self.chunk.others
        self.objective.restrict(None)
        self.objective.keep_columns(None)
        self.objective.move_to(solved)
        new = self.objective.gradient().gradient.reshape(solved.shape)
        slopes = self.prior.slopes.copy()
        moves = solved[:-1] - self.start
        slopes[others] += (
            new[: len(others)] + self.known.diagonal[:, np.newaxis] * moves[: len(others)]
        )
        slopes[self.features[len(others) :]] = new[len(others) : -1]

        self.objective = self.real
        self.objective.move_to(np.vstack([moves, solved[-1]]))
        point, posterior = super().conclude(step)
        return point, replace(posterior, slopes=slopes)
