"""L-CommDir: a Newton step within a few cached directions.

Lee, Wang, Chen and Lin, "Limited-memory Common-directions Method for Distributed Optimization and
its Application on Empirical Risk Minimization", SDM 2017. The paper's w is `space.point`, its P is
`space.basis`, its t is `step`, and its U = X P stays with the workers.
"""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

import numpy as np

from .._engines.local import Engine
from .._kernels.preconditioning import solve_independent
from .progress import Progress, Stopping
from .subspace import Subspace

SUFFICIENT_DECREASE = 0.01
MAX_HALVINGS = 50
# Cached margins are updated, not recomputed. They are stale once a slope is off by this share.
MAX_DRIFT = 0.1


class Directions(Protocol):
    """Turns each gradient into a new direction."""

    passes: int  # over X, so far

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        """Write the direction. Return a bound on f - f*, or infinity."""

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """Return an estimate of f - f* that no forecast may undercut, and remove its cause."""


def commdir(
    engine: Engine, space: Subspace, loss: float, directions: Directions, stopping: Stopping
) -> Iterator[Progress]:
    """Minimise from `space.point`, where the workers stand with the given `loss`.

    Report after each step. End when the gap is within `stopping.tol`, or rounding allows no more.
    """
    engine.tell("reserve_directions", space.n_slots)
    passes, stalled = 0, False
    for iteration in count():
        value = loss + space.penalty
        gradient = engine.sum("gradient")
        gradient_norm = space.penalise(gradient)
        if not np.isfinite(value + gradient_norm):
            raise ValueError("The fit overflows float64: X, C or the weights are too large.")
        gap, passes, step = value - stopping.floor, passes + 1, None
        target, forecast = stopping.tol * value, stopping.forecast()
        if stalled or forecast <= target < gap:
            forecast = max(forecast, directions.doubt(iteration, gradient))
        if (gap := min(gap, forecast)) > target:
            slot = space.claim_slot()
            gap = min(gap, directions.propose(iteration, gradient, space.basis[slot]))
        if gap > target:
            engine.tell("add_direction", slot, space.basis[slot])
            space.survey(gradient)
            (step, fall), passes = _search(engine, space), passes + 1
            if step is None and stalled:  # Even fresh margins allow no step.
                gap = min(gap, max(fall, directions.doubt(iteration, gradient)))
        done = step is None and (gap <= target or stalled)
        if iteration or done:
            total = passes + directions.passes
            yield Progress("commdir", value, gradient_norm, gap / value, total, lambda: space.point)
        if done:
            return

        if stalled := step is None:
            space.forget()
            loss, passes = engine.sum("move_to", space.point), passes + 1
        else:
            stopping.falls.append(fall)
            loss = engine.sum("advance", space.slots, step, space.advance(step))


def _search(engine: Engine, space: Subspace) -> tuple[np.ndarray | None, float]:
    """Return the Newton step, halved until f falls enough, and that fall.

    If no step will do, return None and the fall that Newton's model promised.
    """
    local = engine.sum("curvature", space.slots)
    step = solve_independent(local[:-1] + space.penalty_curvature, -space.slopes)
    slope = space.slopes @ step
    promised = abs(slope) / 2
    if abs((local[-1] + space.penalty_slopes) @ step - slope) < MAX_DRIFT * -slope:
        for _ in range(MAX_HALVINGS):
            change = engine.sum("change", space.slots, step) + space.penalty_change(step)
            if change < SUFFICIENT_DECREASE * slope:
                return step, -change
            step, slope = step / 2, slope / 2
    return None, promised
