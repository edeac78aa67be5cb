"""From a fit's arguments to the rows behind an engine."""

from collections.abc import Iterator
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
from .._objectives.linear import LogisticObjective
from .._objectives.protocols import LinearLoss
from .._runtime.columns import Columns
from .._solvers.logistic import LogisticSolver

# With fewer weights, the further exchanges of a model that is sharded by column cost what it saves.
MIN_SHARDED_WEIGHTS = 2**15


@dataclass
class Problem:
    """A class with no weight has no finite optimum, so the objective leaves it out."""

    objective: LinearLoss
    columns: Columns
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

    def solver(
        self, fit_intercept: bool, directions: str = "auto", memory: int | None = None
    ) -> LogisticSolver:
        shape = self.columns, self.totals[self.present], self.n_outputs, fit_intercept
        options = directions, memory, self.shards.n_jobs, self.dtype
        return LogisticSolver(self.objective, *shape, *options)


def count_outputs(present: np.ndarray) -> int:
    return 1 if len(present) == 2 else int(present.sum())


@contextmanager
def pose_problem(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[Problem]:
    with open_shards(estimator, X, y, sample_weight, reset=not estimator._continues()) as shards:
        labelled = without_zeros(agree_on_classes(shards.rows, estimator.class_weight))
        yield whole_problem(shards, labelled, bool(estimator.l1_ratio))


def without_zeros(labelled: Labelled) -> Labelled:
    """In one process, give a dense X its compressed copy, if that pays."""
    if not isinstance(labelled.rows, Local) or not isinstance(labelled.rows.value.X, np.ndarray):
        return labelled
    shard = labelled.rows.value
    copy = compressed(shard.X, count_outputs(labelled.totals > 0), shard.n_jobs)
    return labelled._replace(rows=Local(replace(shard, compressed=copy)))


def whole_problem(shards: Shards, labelled: Labelled, l1: bool = False) -> Problem:
    present = labelled.totals > 0
    objectives = labelled.rows.map(build_objective, present)
    return problem_of(objectives, shards, labelled.classes, labelled.totals, l1)


def by_column(shards: Shards, present: np.ndarray, l1: bool) -> bool:
    """Whether each worker is to exchange only the columns that it holds.

    With an `l1` term the working set keeps the messages short instead.
    """
    wide = shards.n_features * count_outputs(present) >= MIN_SHARDED_WEIGHTS
    return wide and shards.sparse and shards.n_shards > 1 and not l1


def problem_of(
    objectives: Sharded[LogisticObjective],
    shards: Shards,
    classes: np.ndarray,
    totals: np.ndarray,
    l1: bool,
) -> Problem:
    if by_column(shards, totals > 0, l1):
        return Problem(*objectives.by_column(LinearLoss), shards, classes, totals)
    return Problem(*same_columns(objectives, LinearLoss), shards, classes, totals)


def build_objective(
    shard: Shard, present: np.ndarray, weights: np.ndarray | None = None
) -> LogisticObjective:
    labels, weights = shard.y, shard.weights if weights is None else weights
    if not present.all():
        labels = numbers_among(present)[labels]
    return LogisticObjective(shard.operands, labels, weights, count_outputs(present), shard.n_jobs)
