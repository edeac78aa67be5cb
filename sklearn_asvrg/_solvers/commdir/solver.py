"""L-CommDir: a Newton step within a few cached directions.

Lee, Wang, Chen and Lin, "Limited-memory Common-directions Method for Distributed Optimization and
its Application on Empirical Risk Minimization", SDM 2017. With g and H the derivatives of f at w,
and P the directions, an iteration solves (P'HP) t = -P'g and moves to w + theta P t, where theta
is the first of 1, 1/2, 1/4, ... that meets Armijo's rule.

The paper's w is `space.point`, its P is `space.basis`, its t is `step`, and its U = X P stays with
the workers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..._kernels.linalg.cholesky import solve_independent
from ..._objectives.protocols import SubspaceLoss
from .line_search import line_search
from .subspace import Subspace

# Cached margins are updated, not recomputed. They have drifted once a slope is off by this much.
MAX_DRIFT = 0.1


@dataclass(frozen=True)
class Iterate:
    value: float  # f
    loss: float  # f without the penalty
    gradient: np.ndarray  # valid until the next iteration
    gradient_norm: float
    reduction: float  # of f, by the step that led here; infinite at a start
    stalled: bool = False  # rounding allows no step from here

    @property
    def stepped(self) -> bool:
        """Whether the point is a new one."""
        return self.reduction < np.inf and not self.stalled


class Directions(Protocol):
    """Turns each gradient into a new direction."""

    @property
    def extrapolates(self) -> bool:
        """Whether a step may be longer than Newton's."""

    def propose(self, iterate: Iterate, out: np.ndarray) -> None:
        """Write the direction. Its length and sign do not matter."""


def commdir(objective: SubspaceLoss, space: Subspace, directions: Directions) -> Iterator[Iterate]:
    """Yield each iterate from `space.point`, where the workers stand, until no step lowers f."""
    reduction = np.inf
    while True:
        # 1. The objective and its gradient.
        yield (iterate := _evaluate(objective, space, reduction))
        # 2. A new direction replaces the oldest.
        directions.propose(iterate, space.basis[slot := space.claim_slot()])
        objective.add_direction(slot, space.basis[slot])
        # 3. Newton's step within the span.
        step = _newton_step(objective, space, iterate.gradient)
        # 4. Backtracking.
        step, reduction = _line_search(objective, space, step, directions.extrapolates)
        if not reduction:
            return
        # 5. The step is taken, and becomes a direction.
        objective.advance(space.slots, step, space.advance(step))


def restarted(
    objective: SubspaceLoss, space: Subspace, directions: Directions
) -> Iterator[Iterate]:
    """Run `commdir`, and from fresh margins again when it stalls, for as long as that lowers f.

    An iterate from which no step is found comes a second time, as `stalled`.
    """
    objective.reserve_directions(space.n_slots)
    value = np.inf
    while True:
        for iterate in commdir(objective, space, directions):
            yield iterate
        yield replace(iterate, stalled=True)
        before, value = value, fresh_value(objective, space)
        if not value < before:
            return
        space.forget()


def fresh_value(objective: SubspaceLoss, space: Subspace) -> float:
    """Return f at `space.point` from margins that are computed, not updated."""
    return objective.move_to(space.point) + space.penalty.value(space.point)


def require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError("The fit overflows float64: X, C or the weights are too large.")


def _evaluate(objective: SubspaceLoss, space: Subspace, reduction: float) -> Iterate:
    loss, gradient = objective.gradient()
    value = loss + space.penalty.value(space.point)
    gradient_norm = space.penalty.add_gradient(space.point, gradient)
    require_finite(value + gradient_norm)
    return Iterate(value, loss, gradient, gradient_norm, reduction)


def _newton_step(objective: SubspaceLoss, space: Subspace, gradient: np.ndarray) -> np.ndarray:
    """Return t, or 0 if the margins and the gradient disagree on its slope."""
    space.project(gradient)
    hessian, slopes = objective.curvature(space.slots)
    step = solve_independent(hessian + space.penalty_curvature, -space.slopes)
    slope, by_margins = step.dot(space.slopes), step.dot(slopes + space.penalty_slopes)
    return step if abs(by_margins - slope) < MAX_DRIFT * -slope else np.zeros_like(step)


def _line_search(
    objective: SubspaceLoss, space: Subspace, step: np.ndarray, extrapolate: bool
) -> tuple[np.ndarray, float]:
    """Return a multiple of Newton's step and its reduction of f, which is 0 if none will do."""

    def reduction_by(length: float) -> float:
        return -objective.change(space.slots, trial := length * step) - space.penalty_change(trial)

    length, reduction = line_search(reduction_by, -step.dot(space.slopes), extrapolate)
    return length * step, reduction
