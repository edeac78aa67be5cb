"""The columns that may be nonzero for a while. If they are few, passes read a copy of them."""

from functools import cached_property

import numpy as np

from ...._runtime.columns import MAX_KEPT, top
from ..curvature.hessian import Hessian
from .descent import Descent
from .steps import ProximalSteps

# It has up to this many times the nonzero columns, or this many if that is more.
GROWTH, LEAST_SIZE = 2.5, 512
# A column is wanted once its gradient is within this fraction of the L1 term's.
NEAR = 0.1


class WorkingSet:
    """`whole` is the Hessian of all columns, and `point` has a row for each. It is kept current."""

    steps: ProximalSteps
    hessian: Hessian

    def __init__(self, whole: Hessian, point: np.ndarray) -> None:
        self.whole, self.objective = whole, whole.objective
        self.point = point
        self.columns: np.ndarray = np.empty(0, np.int64)
        self.last, self.earlier_passes = np.zeros_like(point), 1

    @property
    def has_all(self) -> bool:
        return len(self.columns) == len(self.point) - 1

    @property
    def passes(self) -> int:
        return self.earlier_passes + self.steps.passes + self.hessian.passes + self.whole.passes

    @cached_property
    def descent(self) -> Descent:
        return Descent(self.steps)

    def renew(self, products: np.ndarray) -> bool:
        """Choose by all columns' gradient. Return whether some that should enter have to wait."""
        if len(self.columns):
            self.last[self.rows] = self.steps.last
        moving = self.point[:-1].any(axis=1) | self.last[:-1].any(axis=1)
        pulls = np.where(moving, np.inf, self.whole.penalty.pulls_from_zero(products))
        if len(pulls) <= LEAST_SIZE:
            wanted = np.arange(len(pulls))
        else:
            slack = NEAR * np.ravel(self.whole.penalty.l1)
            wanted = np.flatnonzero(pulls >= min(0, pulls.max()) - slack)
        # More columns than rows depend on each other, and are slow to sort out.
        n_moving = int(np.count_nonzero(moving))
        most = min(GROWTH * n_moving, n_moving + max(n_moving, self.whole.n_rows) / 4)
        size, is_pulled = max(LEAST_SIZE, int(most)), pulls > 0
        n_pulled = int(np.count_nonzero(is_pulled))
        lacks_some = n_pulled > np.count_nonzero(is_pulled[self.columns])
        if lacks_some or not 0 < MAX_KEPT * len(self.columns) <= len(wanted):
            self._open(np.sort(wanted[top(pulls[wanted], size)]))
        else:
            self.objective.restrict(self.columns)
        return n_pulled > size

    def active(self) -> np.ndarray:
        """Mark the columns that are nonzero, or about to be. In a narrow X, that is all."""
        if len(self.point) - 1 <= LEAST_SIZE:
            return np.ones(len(self.columns), bool)
        is_pulled = self.steps.penalty.pulls_from_zero(self.steps.products) > 0
        return is_pulled | self.steps.point[:-1].any(axis=1)

    def publish(self) -> None:
        self.point[self.rows] = self.steps.point

    def _open(self, columns: np.ndarray) -> None:
        if len(self.columns):
            self.earlier_passes = self.passes - self.whole.passes
        self.columns, self.rows = columns, np.append(columns, -1)
        vars(self).pop("descent", None)
        self.objective.restrict(columns)
        self.hessian = self.whole.restricted(columns, self.whole.penalty)
        vectors = self.point[self.rows], self.last[self.rows]
        self.steps = ProximalSteps(self.objective, self.hessian.penalty, *vectors)
