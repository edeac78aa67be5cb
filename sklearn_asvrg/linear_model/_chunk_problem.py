"""A chunk of a stream, as a problem under the posterior of the earlier chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.chunk import Chunk
from .._engines.columns import same_columns
from .._engines.local import Local
from .._kernels.linear.preconditioning import couple_classes
from .._model.penalty import CoupledPenalty, Penalty
from .._model.posterior import TEMPERING, Curvature, Posterior, Whitening
from .._objectives.linear import LinearObjective
from .._objectives.protocols import LinearLoss
from .._runtime.columns import Columns
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .._solvers.linear.gap import Gap
from .._solvers.linear.problem import LinearProblem
from .._solvers.linear.route import prior_resembles_loss
from .._solvers.linear.solver import Solution, solve
from .._solvers.progress import Progress
from ._problem import Task, blind_model
from ._responses import Classes, Response


@dataclass
class ChunkProblem:
    """A chunk's objective in the weights v of `Posterior`, whose penalty has C = 1.

    The intercept is among them, unless it is `free`, as in `fit`. `mean` is its own to change.
    `ridge` is the user's penalty: one number, or one for each column.
    """

    task: Task
    response: Response
    chunk: Chunk
    prior: Posterior
    mean: np.ndarray
    ridge: Any
    free: bool = False

    def __post_init__(self) -> None:
        response, chunk, self.loss = self.response, self.chunk, self.response.loss()
        [shard] = self.task.rows.gather(lambda shard: shard)
        self.rows = replace(shard, y=response.targets(shard.y), weights=response.row_weights(shard))
        self.offsets = response.offsets(self.rows.offsets)
        if not self.prior.intercept:
            chunk.block[:, -1] = 0
        self._pose()

    def solve(self, settings: Any, observe: Callable[[Progress], bool]) -> Solution:
        """`settings` has the estimator's parameters."""
        objective, self.columns = same_columns(Local(self.objective), LinearLoss)
        blind = blind_model(objective, self.task, self.response, self.free)
        options = self.mean.dtype, settings.directions, settings.memory, self.rows.n_jobs
        penalty = self._penalty(self.columns)
        problem = LinearProblem(objective, penalty, blind, *options, self.loss.is_quadratic)
        if (start := self._first_point()) is not None:
            start = self.columns.part(start)
        gap = Gap(settings.tol, negligible=self.response.negligible_loss)
        return solve(problem, start, gap, settings.max_iter, observe)

    def moved(self, step: np.ndarray) -> np.ndarray:
        """Return the model's point after a solver's step."""
        self._move(point := self.mean.copy(), self.columns.whole(step))
        return point

    def conclude(self, step: np.ndarray) -> tuple[np.ndarray, Posterior]:
        """Return the model's point and its posterior. The objective stands at the solution."""
        posterior = self.prior.after(self.chunk.others, self._curvature(), self.response.weight)
        self._move(self.mean, step)
        return self.mean, posterior

    def _pose(self) -> None:
        """Set the `objective`."""
        prior, others = self.prior, self.chunk.others
        self._whiten(prior.whitening(self.ridge, others, prior.known(others)))
        if prior.unmeasured:
            self._whiten(prior.whitening(self.ridge, others, self._earlier_curvature()))

    def _penalty(self, columns: Columns) -> Penalty:
        n_outputs, Q = self.loss.n_outputs, self.whitening.coupled
        earlier = self.prior.weight + self.prior.unmeasured
        terms: dict[str, Any] = {
            "l2": 1.0,
            "intercept_l2": 0.0 if self.free else np.inf,
            "resembles_loss": prior_resembles_loss(earlier, self.response.weight),
        }
        if len(Q) and not self.free:
            return CoupledPenalty(columns, n_outputs, Q=Q, **terms)
        n_threads = thread_count(self.rows.n_jobs, DENSE_VALUE * len(columns.counts) * n_outputs)
        return Penalty(columns, n_outputs, n_threads, **terms)

    def _first_point(self) -> np.ndarray | None:
        return None

    def _move(self, point: np.ndarray, step: np.ndarray) -> None:
        self.prior.move(point, self.chunk.others, self.whitening, step)

    def _whiten(self, whitening: Whitening) -> None:
        self.whitening = whitening._replace(basis=whitening.basis.copy())
        if self.free:
            self.whitening.basis[-1] = 0
        self.X, margins = self.chunk.rescaled(whitening.scales, self.whitening.basis, self.mean)
        if self.offsets is not None:
            margins += self.offsets
        self.objective = self._objective_of(self.X, margins)

    def _objective_of(self, X: Any, offsets: np.ndarray) -> LinearObjective:
        rows = self.rows
        return LinearObjective([X], self.loss, rows.y, rows.weights, rows.n_jobs, offsets)

    def _earlier_curvature(self) -> Curvature:
        """Return that of all earlier rows. The chunk's stands for the unmeasured ones."""
        if not self.prior.unmeasured:
            return self.prior.known(self.chunk.others)
        self.objective.move_to_intercepts(np.zeros(self.loss.n_outputs))
        return self.prior.known(self.chunk.others, self._curvature(), self.response.weight)

    def _curvature(self) -> Curvature:
        """Return the rows' curvature where the objective stands, which it then no longer does."""
        matrix, loss, scales = self.objective.matrix, self.objective.rows, self.whitening.scales

        def factors() -> np.ndarray:
            """The softmax's Hessian has one eigenvalue of 0. This is the mean of the others."""
            return loss.second_derivatives().sum(axis=0) / max(self.loss.n_outputs - 1, 1)

        block, squares = self.chunk.block_gram(factors()), np.empty(0)
        coupled = self._coupled_curvature() if len(self.prior.coupled) else self.prior.coupled
        if len(scales):
            if isinstance(self.response, Classes):
                loss.margins[:] *= TEMPERING
                loss.update()
            matrix.keep_columns(None)
            squares = matrix.column_squares(factors())[: len(scales)]
        curvature = Curvature(block, squares / scales**2, coupled)
        if not all(np.isfinite(part).all() for part in curvature):
            raise ValueError("The fit overflows float64: X or the weights are too large.")
        return curvature

    def _coupled_curvature(self) -> np.ndarray:
        """Return the softmax's whole Hessian in the block, indexed by (column, class)."""
        n_classes, width = self.loss.n_outputs, self.chunk.block.shape[1]
        there = self._objective_of(self.chunk.block, self.objective.rows.margins.T)
        there.move_to_intercepts(np.zeros(n_classes))
        pairs = there.pair_products(np.zeros(n_classes), np.arange(width), np.zeros(width))
        by_class = couple_classes(pairs, n_classes).reshape(2 * (n_classes, width + 1))
        return by_class[:, :-1, :, :-1].transpose(1, 0, 3, 2).reshape(width * n_classes, -1)
