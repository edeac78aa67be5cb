"""A linear problem: the rows of a matrix under a loss, and a penalty."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._model.penalty import Penalty
from ..._objectives.protocols import LinearLoss
from ..._runtime.columns import Columns
from ..._runtime.memory import aligned_zeros
from ..._runtime.threads import thread_count
from .curvature.hessian import Hessian


@dataclass
class BlindModel:
    """The model that ignores X. `weight` is that of all the rows."""

    objective: LinearLoss
    intercepts: np.ndarray
    weight: float
    is_rough: bool = False  # whether the intercepts are only near the best, as with offsets

    @cached_property
    def value(self) -> float:
        """Its loss. To ask for it the first time moves the workers."""
        return self.objective.loss_at_intercepts(self.intercepts)


@dataclass
class LinearProblem:
    """To minimise `objective` + `penalty`, with the user's `directions`, `memory` and `n_jobs`.

    Points are flat (n_columns + 1, n_outputs) arrays, over the penalty's `columns`.
    """

    objective: LinearLoss
    penalty: Penalty
    blind: BlindModel
    dtype: np.dtype  # X's
    directions: str
    memory: int | None
    n_jobs: int | None
    is_quadratic: bool = False  # whether the loss is

    @property
    def columns(self) -> Columns:
        return self.penalty.columns

    @property
    def n_outputs(self) -> int:
        return self.penalty.n_outputs

    @property
    def row_weight(self) -> float:
        """The mean of the rows' weights."""
        return self.blind.weight / self.columns.counts[-1]

    def hessian(self) -> Hessian:
        n_weights, n_rows = len(self.columns.counts), self.columns.counts[-1]
        work = self.n_outputs * n_weights * min(n_weights, n_rows)
        return Hessian(
            self.objective, self.penalty, thread_count(self.n_jobs, work), self.is_quadratic
        )

    def value_at(self, point: np.ndarray) -> float:
        """Move the workers to a point, and return f there."""
        return self.objective.move_to(point) + self.penalty.value(point)

    def start(self, given: np.ndarray | None) -> tuple[np.ndarray, bool]:
        """Move the workers to the better of a `given` point and the model that ignores X.

        Return where they stand, and whether any of its weights may be other than 0.
        """
        penalty, shape = self.penalty, (len(self.columns.counts), self.n_outputs)
        if given is not None:
            point = given.reshape(shape).astype(float)
            if not penalty.fit_intercept:
                point[-1] = 0
            penalty.level_classes(point)
            penalty.project(point)
            if self.blind.value > self.value_at(point.ravel()) or not penalty.rests_at_zero:
                return point.ravel(), True
        point = aligned_zeros(shape, thread_count(self.n_jobs, math.prod(shape)))
        point[-1] = self.blind.intercepts
        if not penalty.rests_at_zero:
            point[:-1] = penalty.minimiser(0.0)
            return self.start(point)
        self.objective.move_to_intercepts(self.blind.intercepts)
        return point.ravel(), False
