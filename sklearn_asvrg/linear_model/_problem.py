"""From a fit's arguments to its problems, with the rows behind an engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._data.compression import compressed
from .._engines.columns import same_columns
from .._engines.interface import Sharded
from .._engines.local import Local
from .._estimator.labels import LabelledShard
from .._estimator.shards import Shard, Shards, open_shards
from .._model.penalty import Penalty, PerColumn
from .._objectives.linear import LinearObjective
from .._objectives.protocols import LinearLoss
from .._runtime.columns import Columns
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .._solvers.linear import route
from .._solvers.linear.gap import Gap
from .._solvers.linear.problem import BlindModel, LinearProblem
from .._solvers.linear.solver import Solution
from ._responses import Classes, Response, Targets, in_type
from ._terms import Terms


@dataclass
class Task:
    """A fit's rows, with their y read. `totals` are those that `targets` takes."""

    shards: Shards
    rows: Sharded[LabelledShard]
    targets: Targets
    totals: np.ndarray
    terms: Terms

    @cached_property
    def responses(self) -> Sequence[Response]:
        return self.targets.responses(self.totals)

    @cached_property
    def mean_offsets(self) -> np.ndarray | None:
        """It has one row, and the columns of the user's offsets."""
        if not self.shards.offset_width:
            return None
        weights, sums = zip(*self.rows.gather(_offset_sums), strict=True)
        return np.atleast_2d(sum(sums) / sum(weights))

    def on_threads(self, n_jobs: int) -> "Task":
        """Return the task for fits that have so many threads each. Its rows are in this process."""
        task = copy(self)
        task.rows = self.rows.map(replace, n_jobs=n_jobs)
        task.shards = replace(self.shards, n_jobs=n_jobs)
        return task

    def problem(self, response: Response, l1: bool) -> "Problem":
        return self.problem_of(self.rows.map(build_objective, response), response, l1)

    def problem_of(
        self, objectives: Sharded[LinearObjective], response: Response, l1: bool
    ) -> "Problem":
        shards, is_smooth = self.shards, not (l1 or self.terms.is_bounded)
        n_weights = shards.n_features * response.n_outputs
        if route.shards_by_column(n_weights, shards.sparse, shards.n_shards, is_smooth):
            objective, columns = objectives.by_column(LinearLoss)
        else:
            objective, columns = same_columns(objectives, LinearLoss)
        return Problem(objective, columns, self, response)


@dataclass
class Problem:
    """The loss of one response."""

    objective: LinearLoss
    columns: Columns
    task: Task
    response: Response
    blind: BlindModel | None = field(default=None, init=False)  # kept for the next C

    @property
    def dtype(self) -> np.dtype:
        return self.task.shards.dtype

    @property
    def n_outputs(self) -> int:
        return self.response.n_outputs

    def retargeted(self, response: Response) -> "Problem":
        """Return another response's problem, in place of this one. The rows are in this process."""
        [shard] = self.task.rows.gather(lambda shard: shard)
        rows = (
            response.targets(shard.y),
            response.row_weights(shard),
            response.offsets(shard.offsets),
        )
        objective = cast(LinearObjective, self.objective).retargeted(*rows)
        return Problem(objective, self.columns, self.task, response)

    def under(self, C: float, l1_ratio: float, settings: Any) -> LinearProblem:
        """Add the penalty. The solvers' objective is the user's over C.

        `settings` has the estimator's parameters.
        """
        n_jobs, n_outputs, terms = self.task.shards.n_jobs, self.n_outputs, self.task.terms
        factors = self._own(terms.factors)
        penalty = Penalty(
            self.columns,
            n_outputs,
            thread_count(n_jobs, DENSE_VALUE * len(self.columns.counts) * n_outputs),
            l1=factors * (l1_ratio / C) if l1_ratio else 0.0,
            l2=factors * ((1 - l1_ratio) / C) if l1_ratio < 1 else 0.0,
            lower=self._own(terms.lower),
            upper=self._own(terms.upper),
            intercept_l2=terms.intercept_factor / C if settings.fit_intercept else np.inf,
        )
        if self.blind is None:
            self.blind = blind_model(
                self.objective, self.task, self.response, settings.fit_intercept
            )
        options = getattr(settings, "directions", "auto"), getattr(settings, "memory", None)
        is_quadratic = self.response.loss().is_quadratic
        return LinearProblem(
            self.objective, penalty, self.blind, self.dtype, *options, n_jobs, is_quadratic
        )

    def start_from(self, model: np.ndarray | None) -> np.ndarray | None:
        """Return the solver's point for this response, if there is a model of all outputs."""
        return None if model is None else self.columns.part(self.response.part(model))

    def shown(self, point: np.ndarray) -> np.ndarray:
        """Return a solver's point with all of X's columns, and in X's type."""
        return in_type(self.columns.whole(point), self.dtype)

    def _own(self, term: Any) -> PerColumn:
        """Return a term's values for the columns that this process solves for."""
        if np.ndim(term) == 0:
            return term
        return self.columns.part(np.append(term, 0))[:-1, np.newaxis]


def blind_model(
    objective: LinearLoss, task: Task, response: Response, fit_intercept: bool
) -> BlindModel:
    intercepts = best_intercepts(task, response, fit_intercept)
    return BlindModel(objective, intercepts, response.weight, task.mean_offsets is not None)


def best_intercepts(task: Task, response: Response, fit_intercept: bool) -> np.ndarray:
    """Of the model that ignores X. With offsets they are only near the best."""
    if not fit_intercept:
        return np.zeros(response.n_outputs)
    intercepts = response.best_intercepts()
    if (offsets := response.offsets(task.mean_offsets)) is not None:
        intercepts = intercepts - offsets[0]
        if response.n_outputs > 1:  # Softmax ignores what the classes share.
            intercepts -= intercepts.mean()
    return intercepts


def constant_solution(response: Response, settings: Any) -> Solution | None:
    """Return a label's solution if all rows agree on it, so that the intercept says all."""
    if not (response.is_constant and settings.fit_intercept):
        return None
    point, no_columns = response.best_intercepts()[np.newaxis], np.empty(0, np.int64)
    return Solution(point, 0.0, Gap(settings.tol), 0, stopped=False, columns=no_columns)


@contextmanager
def open_task(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, reset: bool
) -> Iterator[Task]:
    """With `reset` the estimator learns X's columns."""
    options = estimator._input_options() | {"reset": reset, "offset": offset}
    with open_shards(estimator, X, y, sample_weight, **options) as shards:
        rows, targets, totals = estimator._read_targets(shards)
        task = Task(shards, rows, targets, totals, estimator._penalty_terms())
        check_offsets(shards.offset_width, task.targets.width, is_softmax(task.responses[0]))
        task.rows = _without_zeros(task.rows, task.responses[0].n_outputs)
        yield task


def is_softmax(response: Response) -> bool:
    return isinstance(response, Classes) and response.n_outputs > 1


def check_offsets(n_given: int, n_outputs: int, softmax: bool) -> None:
    """`n_given` is how many columns the offsets have, or 0 if there are none."""
    if softmax and n_given == 1:
        raise ValueError(
            f"With {n_outputs} classes, offset needs a column for each. One that they all share "
            "would change no probability."
        )
    if n_given not in (0, 1, n_outputs):
        raise ValueError(f"offset has {n_given} columns, but the model has {n_outputs} outputs.")


def _without_zeros(rows: Sharded[LabelledShard], n_outputs: int) -> Sharded[LabelledShard]:
    """In one process, give a dense X its compressed copy, if that pays."""
    if not isinstance(rows, Local) or not isinstance(rows.value.X, np.ndarray):
        return rows
    shard = rows.value
    most = route.most_nonzeros_to_compress(shard.X, n_outputs)
    return Local(replace(shard, compressed=compressed(shard.X, most, shard.n_jobs)))


# The rest runs on each worker.


def build_objective(
    shard: Shard, response: Response, weights: np.ndarray | None = None
) -> LinearObjective:
    weights = response.row_weights(shard) if weights is None else weights
    targets, offsets = response.targets(shard.y), response.offsets(shard.offsets)
    return LinearObjective(shard.operands, response.loss(), targets, weights, shard.n_jobs, offsets)


def _offset_sums(shard: Shard) -> tuple[float, Any]:
    """A shard with no rows has no offsets."""
    return shard.weights.sum(), 0.0 if shard.offsets is None else shard.weights @ shard.offsets
