"""Proximal Newton steps, with the momentum that L-CommDir's subspace gives.

With g the gradient of the smooth part at w, and M a `Metric`, the proximal direction d minimises
g'd + d'Md / 2 + l1 |w + d| (Lee, Sun and Saunders, 2014). A step within the span of d and the last
step s would make no zeros. So Newton's step a d + b s in that span only sets the lengths for

    w <- argmin_x  g'x + (x - w - b s)'M (x - w - b s) / (2 a) + l1 |x|,

which is that very step once the signs have settled. If a part of d does better, that is taken.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ...._kernels.linalg.cholesky import solve_independent
from ...._model.penalty import Penalty
from ...._objectives.protocols import SubspaceLoss
from ...commdir.line_search import SUFFICIENT_DECREASE, line_search
from ...commdir.solver import require_finite
from ..certificate import ROUNDING
from .metric import Metric

# The slots of d, of s, and of the step that is made from them.
DIRECTION, LAST, COMBINED = SLOTS = range(3)
# A step that has to be cut below this length has met a wall.
WALL = 0.01
# Where the curvature vanishes, no step is longer than this.
MAX_LENGTH = 100
# A step that lowers f by less than this fraction is rounding.
LEAST_REDUCTION = ROUNDING**2


def differences(direction: np.ndarray) -> np.ndarray:
    """What the classes share moves no probability, and would cost the margins their digits."""
    if direction.shape[1] == 1:
        return direction
    return direction - direction.mean(axis=1, keepdims=True)


class Trial(NamedTuple):
    reduction: float
    slot: int
    length: float
    direction: np.ndarray


class ProximalSteps:
    """Improves `point` in place. The workers stand there, and hold `last` in its slot."""

    def __init__(
        self, objective: SubspaceLoss, penalty: Penalty, point: np.ndarray, last: np.ndarray
    ) -> None:
        self.objective, self.penalty, self.point, self.last = objective, penalty, point, last
        self.passes, self.blocked = 0, False  # whether the last step met a wall
        self.evaluate()

    def evaluate(self) -> None:
        self.loss, products = self.objective.gradient()
        self.products = products.reshape(self.point.shape).copy()  # the loss's gradient
        self.value = self.loss + self.penalty.value(self.point)
        self.gradient = self.products + self.penalty.gradient(self.point)
        self.passes += 1
        require_finite(self.value + np.vdot(self.gradient, self.gradient))

    def advance(self, metric: Metric, newton: bool) -> float:
        """Take a step, and return the reduction of f. With `newton`, M is the Hessian here."""
        direction = metric.step(self.gradient, self.point)
        if not (slope := self._aim(direction)):
            return 0.0
        length, momentum = self._lengths(direction, slope, not newton and bool(self.last.any()))
        best = self._search(direction, slope, 1 if length > 1 / 2 else length)
        if not newton or best.length < 1:
            combined = self._combine(metric, direction, length, momentum * self.last)
            best = max(best, self._try(COMBINED, combined, 1), key=lambda trial: trial.reduction)
        return self._take(best)

    def follow(self, direction: np.ndarray) -> float:
        """Search along a direction that the true Hessian gave, and return the reduction of f."""
        slope = self._aim(direction)
        return self._take(self._search(direction, slope, 1)) if slope else 0.0

    def _aim(self, direction: np.ndarray) -> float:
        """Give the workers d. Return f's slope along it, or 0 if it does not descend."""
        slope = np.vdot(self.gradient, direction) + self.penalty.l1_change(self.point, direction)
        if not -slope > LEAST_REDUCTION * self.value:
            return 0.0
        self._add(DIRECTION, direction)
        self.blocked = False
        return slope

    def _take(self, best: Trial) -> float:
        if not best.reduction > 0:
            return 0.0
        self.objective.advance(np.array([best.slot]), np.array([best.length], float), LAST)
        self.last = best.length * best.direction
        self.point += self.last
        self.penalty.project(self.point)
        self.penalty.level_classes(self.point)
        self.evaluate()
        return best.reduction

    def _lengths(self, direction: np.ndarray, slope: float, with_last: bool) -> tuple[float, float]:
        """Return a and b. Along s the L1 term has its subgradient at w + d."""
        basis = [direction, self.last] if with_last else [direction]
        hessian = self.objective.curvature(np.array(SLOTS[: len(basis)])).hessian
        hessian += self.penalty.curvatures(basis)
        if with_last:
            slopes = self.gradient + self.penalty.subgradient(self.point + direction, self.gradient)
            lengths = solve_independent(hessian, -np.array([slope, np.vdot(slopes, self.last)]))
            if (lengths > 0).all():
                return lengths[0], lengths[1]
        return -slope / max(hessian[0, 0], -slope / MAX_LENGTH), 0.0

    def _search(self, direction: np.ndarray, slope: float, first: float) -> Trial:
        def reduction_by(length: float) -> float:
            return self._try(DIRECTION, direction, length).reduction

        # Along a saturated column d can be 1e100 times too long. But f cannot fall below 0.
        longest = self.value / (SUFFICIENT_DECREASE * -slope)
        length, reduction = line_search(reduction_by, -slope, True, min(first, longest))
        if not reduction or length >= min(first, WALL):
            return Trial(reduction, DIRECTION, length, direction)
        self.blocked = True
        # A saturated outlier is a wall that M does not see. At the very minimum it has curvature.
        options = {"xatol": 0, "maxiter": 60}
        found = minimize_scalar(lambda t: -reduction_by(t * length), bounds=(0, 2), options=options)
        return self._try(DIRECTION, direction, found.x * length)

    def _combine(
        self, metric: Metric, direction: np.ndarray, length: float, shift: np.ndarray
    ) -> np.ndarray:
        start = self.point + shift
        step = metric.step(self.gradient, start, length, direction - shift)
        combined = shift + step
        np.negative(self.point[:-1], out=combined[:-1], where=(start + step)[:-1] == 0)
        self._add(COMBINED, combined)
        return combined

    def _add(self, slot: int, direction: np.ndarray) -> None:
        self.objective.add_direction(slot, differences(direction).ravel())
        self.passes += 1

    def _try(self, slot: int, direction: np.ndarray, length: float) -> Trial:
        change = self.objective.change(np.array([slot]), np.array([length], float))
        change += self.penalty.change(self.point, length * direction)
        return Trial(-change, slot, length, direction)
