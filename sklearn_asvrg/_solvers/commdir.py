"""L-CommDir: a Newton step within a few cached directions.

Lee, Wang, Chen and Lin, "Limited-memory Common-directions Method for Distributed Optimization and
its Application on Empirical Risk Minimization", SDM 2017. The paper's w is `space.point`, its P is
`space.basis`, its t is `step`, and its U = X P stays with the workers.
"""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

import numpy as np

from .._engines.interface import Engine
from .._kernels.cholesky import solve_independent
from .progress import Progress, Stopping
from .subspace import Subspace

SUFFICIENT_DECREASE = 0.01
MAX_HALVINGS = 50
# Cached margins are updated, not recomputed. They are stale once a slope is off by this share,
# or the loss by this share of the gap that `tol` allows.
MAX_DRIFT = 0.1
# A step that gains this share more than Newton's model promised is worth a longer trial.
SURPLUS = 0.06


class Directions(Protocol):
    """Turns each gradient into a new direction."""

    passes: int  # over X, so far
    stretches: bool  # whether a step may be longer than Newton's
    caution: float  # a factor on the gap that the falls of f forecast

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        """Write the direction. Return an estimate of f - f*, or infinity."""

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """Return an estimate of f - f* that no other estimate may undercut."""

    def forget(self) -> None:
        """Drop whatever was computed from the workers' margins."""


def commdir(
    engine: Engine, space: Subspace, directions: Directions, stopping: Stopping
) -> Iterator[Progress]:
    """Minimise from `space.point`, where the workers stand.

    Report after each step. End when the gap is within `stopping.tol`, or rounding allows no more.
    """
    engine.tell("reserve_directions", space.n_slots)
    passes, fresh = 0, True  # `fresh` margins were computed, not updated
    for iteration in count():
        answer = engine.sum("gradient")
        gradient, loss = answer[:-1], float(answer[-1])
        value, gradient_norm = loss + space.penalty, space.penalise(gradient)
        if not np.isfinite(value + gradient_norm):
            raise ValueError("The fit overflows float64: X, C or the weights are too large.")
        target, step, passes = stopping.tol * value, None, passes + 1
        gap = _propose(iteration, gradient, value, space, directions, stopping)
        if gap > target:
            engine.tell("add_direction", space.gradients[0], space.basis[space.gradients[0]])
            space.survey(gradient)
            (step, fall), passes = _search(engine, space, directions.stretches), passes + 1
            if step is None and (fresh or fall <= target):  # Rounding allows no more.
                gap = min(gap, max(fall, directions.doubt(iteration, gradient)))

        done = step is None and fresh
        if step is None and not fresh:  # Neither an arrival nor a failure counts on stale margins.
            drift, passes = engine.sum("move_to", space.point) - loss, passes + 1
            done = gap <= target and abs(drift) <= MAX_DRIFT * target
        if iteration or done:
            total, relative = passes + directions.passes, gap / value if value else 0.0
            yield Progress("commdir", value, gradient_norm, relative, total, lambda: space.point)
        if done:
            return

        if fresh := step is None:
            space.forget()
            stopping.falls.clear()
            directions.forget()
        else:
            stopping.falls.append(fall)
            engine.tell("advance", space.slots, step, space.advance(step))


def _propose(
    iteration: int,
    gradient: np.ndarray,
    value: float,
    space: Subspace,
    directions: Directions,
    stopping: Stopping,
) -> float:
    """Return what is known of f - f*. Unless that is within tol, add a direction to the space."""
    target, proven = stopping.tol * value, value - stopping.floor

    def vetted(estimate: float) -> float:
        if estimate <= target < proven:
            estimate = max(estimate, directions.doubt(iteration, gradient))
        return min(estimate, proven)

    if (gap := vetted(directions.caution * stopping.forecast(value))) <= target:
        return gap
    return min(
        gap, vetted(directions.propose(iteration, gradient, space.basis[space.claim_slot()]))
    )


def _search(engine: Engine, space: Subspace, stretch: bool) -> tuple[np.ndarray | None, float]:
    """Return the Newton step, halved until f falls enough, and that fall.

    If no step will do, return None and the fall that Newton's model promised.
    """

    def fall_over(step: np.ndarray) -> float:
        return -engine.sum("change", space.slots, step) - space.penalty_change(step)

    local = engine.sum("curvature", space.slots)
    step = solve_independent(local[:-1] + space.penalty_curvature, -space.slopes)
    slope = space.slopes @ step
    promised = abs(slope) / 2
    if not abs((local[-1] + space.penalty_slopes) @ step - slope) < MAX_DRIFT * -slope:
        return None, promised
    for _ in range(MAX_HALVINGS):
        if (fall := fall_over(step)) > SUFFICIENT_DECREASE * -slope:
            break
        step, slope = step / 2, slope / 2
    else:
        return None, promised
    if stretch and (surplus := fall / promised - 1) > SURPLUS:
        # The curvature fades along the step. Try the minimum of the cubic that explains this.
        longer = step * 2 / (1 + max(1 - 6 * surplus, 0) ** 0.5)
        if (further := fall_over(longer)) > fall:
            return longer, further
    return step, fall
