"""From a fit's arguments to the rows behind an engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.compression import compressed
from .._data.labels import numbers_among
from .._engines.columns import same_columns
from .._engines.interface import Sharded
from .._engines.local import Local
from .._estimator.labels import Labelled, agree_on_classes
from .._estimator.shards import Shard, Shards, open_shards
from .._kernels.loss.logistic import LogLoss
from .._kernels.loss.row_losses import Loss
from .._kernels.loss.softmax import Softmax
from .._model.penalty import Penalty
from .._objectives.linear import LinearObjective
from .._objectives.protocols import LinearLoss
from .._runtime.columns import Columns
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .._solvers.linear import route
from .._solvers.linear.problem import BlindModel, LinearProblem

# It gives the loss for so many outputs. It must pickle, as each worker calls it.
LossOf = Callable[[int], Loss]


def logistic_loss(n_outputs: int) -> Loss:
    return LogLoss() if n_outputs == 1 else Softmax(n_outputs)


@dataclass
class Problem:
    """A class with no weight has no finite optimum, so the objective leaves it out."""

    objective: LinearLoss
    columns: Columns
    loss_of: LossOf
    shards: Shards
    classes: np.ndarray
    totals: np.ndarray  # each class's weight

    @property
    def dtype(self) -> np.dtype:
        return self.shards.dtype

    @property
    def present(self) -> np.ndarray:
        return self.totals > 0

    @property
    def n_outputs(self) -> int:
        return count_outputs(self.present)

    def under(self, C: float, l1_ratio: float, settings: Any) -> LinearProblem:
        """Add the penalty. The solvers' objective is the user's over C.

        `settings` has the estimator's parameters.
        """
        n_jobs, n_outputs = self.shards.n_jobs, self.n_outputs
        penalty = Penalty(
            self.columns,
            n_outputs,
            thread_count(n_jobs, DENSE_VALUE * len(self.columns.counts) * n_outputs),
            l1=l1_ratio / C,
            l2=(1 - l1_ratio) / C,
            intercept_l2=0.0 if settings.fit_intercept else np.inf,
        )
        totals = self.totals[self.present]
        loss = self.loss_of(n_outputs)
        blind = BlindModel(loss, np.arange(len(totals)), totals, settings.fit_intercept)
        options = getattr(settings, "directions", "auto"), getattr(settings, "memory", None)
        return LinearProblem(self.objective, penalty, blind, self.dtype, *options, n_jobs)


def count_outputs(present: np.ndarray) -> int:
    return 1 if len(present) == 2 else int(present.sum())


@contextmanager
def pose_problem(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[Problem]:
    with open_shards(estimator, X, y, sample_weight, reset=not estimator._continues()) as shards:
        labelled = without_zeros(agree_on_classes(shards.rows, estimator.class_weight))
        yield whole_problem(shards, labelled, estimator._loss_of, bool(estimator.l1_ratio))


def without_zeros(labelled: Labelled) -> Labelled:
    """In one process, give a dense X its compressed copy, if that pays."""
    if not isinstance(labelled.rows, Local) or not isinstance(labelled.rows.value.X, np.ndarray):
        return labelled
    shard = labelled.rows.value
    most = route.most_nonzeros_to_compress(shard.X, count_outputs(labelled.totals > 0))
    copy = compressed(shard.X, most, shard.n_jobs)
    return labelled._replace(rows=Local(replace(shard, compressed=copy)))


def whole_problem(shards: Shards, labelled: Labelled, loss_of: LossOf, l1: bool) -> Problem:
    objectives = labelled.rows.map(build_objective, loss_of, labelled.totals > 0)
    return problem_of(objectives, loss_of, shards, labelled.classes, labelled.totals, l1)


def problem_of(
    objectives: Sharded[LinearObjective],
    loss_of: LossOf,
    shards: Shards,
    classes: np.ndarray,
    totals: np.ndarray,
    l1: bool,
) -> Problem:
    n_outputs = count_outputs(totals > 0)
    if route.shards_by_column(
        shards.n_features * n_outputs, shards.sparse, shards.n_shards, not l1
    ):
        objective, columns = objectives.by_column(LinearLoss)
    else:
        objective, columns = same_columns(objectives, LinearLoss)
    return Problem(objective, columns, loss_of, shards, classes, totals)


def build_objective(
    shard: Shard, loss_of: LossOf, present: np.ndarray, weights: np.ndarray | None = None
) -> LinearObjective:
    labels, weights = shard.y, shard.weights if weights is None else weights
    if not present.all():
        labels = numbers_among(present)[labels]
    loss = loss_of(count_outputs(present))
    return LinearObjective(shard.operands, loss, labels, weights, shard.n_jobs)
