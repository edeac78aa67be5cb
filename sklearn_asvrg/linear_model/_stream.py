"""One call of `partial_fit`: a chunk's problem under the posterior of the earlier ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.chunk import Chunk, frequent_columns
from .._engines.columns import same_columns
from .._engines.local import Local
from .._estimator.inputs import refuse_dask
from .._estimator.shards import Shard, Shards, open_shards
from .._model.penalty import CoupledPenalty, Penalty
from .._model.posterior import LEAST_FACTOR, TEMPERING, Curvature, Posterior, Whitening
from .._objectives.linear import LinearObjective
from .._objectives.protocols import LinearLoss
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .._solvers.linear.curvature.blocks import couple_classes
from .._solvers.linear.gap import Gap
from .._solvers.linear.problem import LinearProblem
from .._solvers.linear.solver import Solution, solve
from .._solvers.progress import Progress
from ._problem import Task, blind_model
from ._responses import Classes, Response

# The most weights among which the posterior keeps the whole Hessian.
MAX_REMEMBERED = 1024


def can_stream(estimator: Any) -> bool:
    for name, refused in (("l1_ratio", 0), ("engine", "auto")):
        if np.any((value := getattr(estimator, name)) != refused):
            raise AttributeError(f"partial_fit needs {name}={refused!r}, but it is {value!r}.")
    if estimator.bounds is not None:
        raise AttributeError("partial_fit needs bounds=None, as its prior is a Gaussian.")
    if np.any(np.inf == estimator.C):
        raise AttributeError("partial_fit needs a finite C, as its first prior is the penalty.")
    return True


def has_model(estimator: Any) -> bool:
    return getattr(estimator, "coef_", None) is not None


def read_chunk(estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Shards:
    """A first chunk also sets what X says of the columns."""
    refuse_dask("X", X)
    reset = not (has_model(estimator) and hasattr(estimator, "n_features_in_"))
    options = estimator._input_options() | {"reset": reset, "offset": offset, "stream": True}
    with open_shards(estimator, X, y, sample_weight, **options) as shards:
        return shards


def stream_state(posteriors: list[Posterior]) -> dict[str, Any]:
    """Return what a pickle holds of a stream: plain values, and no private class."""
    states = [vars(posterior) for posterior in posteriors]
    return states[0] if len(states) == 1 else {"responses": states}


class ChunkProblem:
    """A chunk's objective in the weights v of `Posterior`, whose penalty has C = 1.

    The intercept is among them, unless it is `free`, as in `fit`. `mean` is its own to change.
    `ridge` is the user's penalty: one number, or one for each column.
    """

    def __init__(
        self,
        task: Task,
        response: Response,
        chunk: Chunk,
        prior: Posterior,
        mean: np.ndarray,
        ridge: Any,
        free: bool,
    ) -> None:
        self.task, self.response, self.loss = task, response, response.loss()
        [self.rows] = task.rows.gather(lambda shard: replace(shard, y=response.targets(shard.y)))
        self.chunk, self.prior, self.mean, self.free = chunk, prior, mean, free
        if (offsets := response.offsets(self.rows.offsets)) is not None:
            chunk.margins += offsets
        chunk.block[:, :-1] -= prior.origin
        chunk.block[:, -1] = prior.intercept
        self._whiten(prior.whitening(ridge, chunk.others))
        if prior.unmeasured:
            self.objective.move_to_intercepts(np.zeros(mean.shape[1]))
            self._whiten(prior.whitening(ridge, chunk.others, self._curvature(), response.weight))

    def solve(self, settings: Any, observe: Callable[[Progress], bool]) -> Solution:
        """`settings` has the estimator's parameters."""
        rows, n_outputs = self.rows, self.loss.n_outputs
        objective, columns = same_columns(Local(self.objective), LinearLoss)
        n_threads = thread_count(rows.n_jobs, DENSE_VALUE * len(columns.counts) * n_outputs)
        intercept_l2 = 0.0 if self.free else np.inf
        penalty = Penalty(columns, n_outputs, n_threads, l2=1.0, intercept_l2=intercept_l2)
        if len(self.whitening.coupled) and not self.free:
            Q = self.whitening.coupled
            penalty = CoupledPenalty(columns, n_outputs, l2=1.0, intercept_l2=np.inf, Q=Q)
        blind = blind_model(objective, self.task, self.response, self.free)
        options = settings.directions, settings.memory, rows.n_jobs
        problem = LinearProblem(objective, penalty, blind, self.mean.dtype, *options)
        return solve(problem, None, Gap(settings.tol), settings.max_iter, observe)

    def moved(self, step: np.ndarray) -> np.ndarray:
        """Return the model's point after a solver's step."""
        self.prior.move(point := self.mean.copy(), self.chunk.others, self.whitening, step)
        return point

    def conclude(self, step: np.ndarray) -> tuple[np.ndarray, Posterior]:
        """Return the model's point and its posterior. The objective stands at the solution."""
        posterior = self.prior.after(self.chunk.others, self._curvature(), self.response.weight)
        self.prior.move(self.mean, self.chunk.others, self.whitening, step)
        return self.mean, posterior

    def _whiten(self, whitening: Whitening) -> None:
        self.whitening = whitening._replace(basis=whitening.basis.copy())
        if self.free:
            self.whitening.basis[-1] = 0
        X = self.chunk.rescaled(self.whitening.scales, self.whitening.basis)
        self.objective = self._objective_of(X, self.chunk.margins)

    def _objective_of(self, X: Any, offsets: np.ndarray) -> LinearObjective:
        rows = self.rows
        return LinearObjective([X], self.loss, rows.y, rows.weights, rows.n_jobs, offsets)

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


def chunk_problem(
    estimator: Any,
    task: Task,
    response: Response,
    position: int,
    n_responses: int,
    model: np.ndarray | None,
) -> ChunkProblem:
    """Pose the response at this `position`. `model` is the stream's so far, if it has one."""
    rows: Shard
    [rows] = task.rows.gather(lambda shard: shard)
    shape, weights = (rows.X.shape[1] + 1, response.n_outputs), rows.weights
    mean = np.zeros(shape) if model is None else response.part(model).reshape(shape)
    ridge = np.maximum(task.terms.factors, LEAST_FACTOR) / estimator.C
    fading = 0.5 ** (response.weight / (estimator.half_life or np.inf))

    # A model that was set by hand counts as much as this chunk.
    state = {} if model is None else getattr(estimator, "_stream", {"unmeasured": response.weight})
    state = state["responses"][position] if "responses" in state else state
    if "block" in state:
        if (prior := Posterior(**state)).intercept != estimator.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit.")
        prior, mean = prior.faded(fading, ridge, mean)
        chunk = Chunk(rows.X, prior.columns, mean, rows.n_jobs)
    else:
        most = int(MAX_REMEMBERED / n_responses**0.5)  # All their blocks take the room of one.
        n_coupled = mean.size if response.n_outputs > 1 and mean.size <= most else 0
        columns = np.arange(len(mean) - 1) if n_coupled else frequent_columns(rows.X, most)
        chunk = Chunk(rows.X, columns, mean, rows.n_jobs)
        prior = Posterior(
            columns,
            origin=np.average(chunk.block[:, :-1], 0, weights) * estimator.fit_intercept,
            block=np.zeros((len(columns) + 1, len(columns) + 1)),
            diagonal=np.zeros(rows.X.shape[1]),
            coupled=np.zeros((n_coupled, n_coupled)),
            intercept=bool(estimator.fit_intercept),
            row_weight=float(weights[weights > 0].mean()),
            weight=0.0,
            unmeasured=float(state.get("unmeasured", 0) * fading),
        )
    is_free = model is None and response.has_optimum and prior.intercept
    return ChunkProblem(task, response, chunk, prior, mean, ridge, is_free)
