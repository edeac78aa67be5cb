"""The columns that may be nonzero for a while. If they are few, passes read a copy of them."""

from functools import cached_property

import numpy as np

from ...._runtime.columns import MAX_KEPT, largest_positions
from ..curvature.hessian import Hessian
from .descent import Descent
from .steps import ProximalSteps

# It has up to this many times the nonzero columns, or this many if that is more.
GROWTH, LEAST_SIZE = 4, 512
# A renewal passes over all of X. So the first set may hold this fraction of X's values, as fewer
# would save little of a round.
CHEAP = 0.2
# Weights change sides about this many times as often as one step shows.
CHURN = 4
# A column is wanted once its gradient is within this fraction of the L1 term's.
NEAR = 0.1


class WorkingSet:
    """`whole` is the Hessian of all columns, and `point` has a row for each. It is kept current."""

    steps: ProximalSteps
    hessian: Hessian
    rows: np.ndarray  # of `point`: the set's columns, and the intercept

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
        moving = self._moving()
        wanted = self._wanted(products, moving)
        penalty = self.whole.penalty.restricted(wanted, self.whole.columns)
        pulls = penalty.shrinkage.pulls_from_zero(products[np.append(wanted, -1)])
        pulls[wanted.searchsorted(moving)] = np.inf
        pulled, size = wanted[pulls > 0], self._size(len(moving), wanted, pulls)
        lacks_some = not np.isin(pulled, self.columns).all()
        if lacks_some or not 0 < MAX_KEPT * len(self.columns) <= len(wanted):
            self._open(wanted[largest_positions(pulls, size)])
        else:
            self.objective.restrict(self.columns)
        return len(pulled) > size

    def active(self) -> np.ndarray:
        """Mark the columns that are nonzero, or about to be.

        In a narrow X the others join them where that costs little, as it may save a round.
        """
        is_active = self.steps.penalty.shrinkage.is_pulled(self.steps.products, 1)
        is_active |= self.steps.point[:-1].any(axis=1)
        is_cheap = self.hessian.is_constant or is_active.mean() >= MAX_KEPT
        if is_cheap and len(self.point) - 1 <= LEAST_SIZE:
            is_active[:] = True
        return is_active

    def n_unsettled(self) -> int:
        """Return about how many weights are still to enter or to leave."""
        steps = self.steps
        weights, last = steps.point[:-1], steps.last[:-1]
        enters = steps.penalty.shrinkage.is_pulled(steps.products, 1) & ~weights.any(axis=1)
        n_entering = np.count_nonzero(enters) * weights.shape[1]
        n_swinging = np.count_nonzero(abs(last) > abs(weights) / 2)
        return CHURN * int(n_entering + n_swinging)

    def publish(self) -> None:
        self.point[self.rows] = self.steps.point

    def _moving(self) -> np.ndarray:
        """Return the columns that are nonzero, or that the last step has moved."""
        if not len(self.columns):
            return np.flatnonzero((self.point[:-1] != 0).any(axis=1))
        steps = self.steps
        return self.columns[steps.point[:-1].any(axis=1) | steps.last[:-1].any(axis=1)]

    def _wanted(self, products: np.ndarray, moving: np.ndarray) -> np.ndarray:
        if len(products) - 1 <= LEAST_SIZE:
            return np.arange(len(products) - 1)
        is_wanted = self.whole.penalty.shrinkage.is_pulled(products, 1 - NEAR)
        is_wanted[moving] = True
        is_wanted[0] |= not is_wanted.any()  # A working set is never empty.
        return np.flatnonzero(is_wanted)

    def _size(self, n_moving: int, wanted: np.ndarray, pulls: np.ndarray) -> int:
        """Return how many columns the working set may have."""
        size: float = GROWTH * n_moving
        if not n_moving and len(wanted) > LEAST_SIZE:
            usual_count = self.whole.counts[wanted[largest_positions(pulls, LEAST_SIZE)]].mean()
            size = CHEAP * self.whole.costs.n_stored / usual_count
        # More columns than rows depend on each other, and are slow to sort out.
        size = min(size, n_moving + max(n_moving, self.whole.n_rows) / 4)
        return max(LEAST_SIZE, int(size))

    def _open(self, columns: np.ndarray) -> None:
        if len(self.columns):
            self.earlier_passes = self.passes - self.whole.passes
            self.last[self.rows] = self.steps.last
        self.columns, self.rows = columns, np.append(columns, -1)
        vars(self).pop("descent", None)
        self.objective.restrict(columns)
        self.hessian = self.whole.restricted(columns, self.whole.penalty)
        vectors = self.point[self.rows], self.last[self.rows]
        self.steps = ProximalSteps(self.objective, self.hessian.penalty, *vectors)
