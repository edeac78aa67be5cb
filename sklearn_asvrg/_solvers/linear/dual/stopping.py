"""When the dual stage tries to prove its gap, and when it gives up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...._objectives.dual import LEAST_DIVISOR
from ..certificate import certify, rounding_in_products
from ..curvature.hessian import Hessian
from ..gap import Gap
from .solver import Catalyst

# L-CommDir takes over once the gap has not halved in this many epochs.
PATIENCE = 50
# A proof's gap is usually this many times the estimate.
USUAL_CORRECTION = 1.5
# Once the gap is this many times the first epoch's, it is quicker to begin again.
DIVERGENCE = 1000


class End(Enum):
    PROVEN = auto()
    STALLED = auto()
    DIVERGED = auto()


class Reached(NamedTuple):
    value: float  # f, or NaN if there was no need of it
    gap: float  # in the units of `tol`
    end: End | None  # of the stage


@dataclass
class DualStopping:
    """An epoch's estimates are from its middle. A proof costs passes, and so is tried when it
    should succeed.

    `prove` takes the f - f* that is allowed, and returns f and the gap that it has proven.
    """

    gap: Gap
    prove: Callable[[float], tuple[float, float]]
    estimates: list[float] = field(default_factory=list)
    correction: float = USUAL_CORRECTION  # the last proof's gap over its estimate

    def after(self, estimate: float, objective: float) -> Reached:
        """Take an epoch's estimates of f - f* and of f."""
        # The first epoch's estimate is a guess, as the rows had no margins of their own.
        rate = min(estimate / self.estimates[-1], 1) if len(self.estimates) > 1 else 1
        self.estimates.append(estimate)
        expected = self.gap.scaled(rate * estimate, objective)  # at the epoch's end
        if not (self.correction * expected <= self.gap.tol and objective < np.inf):
            return Reached(np.nan, self.correction * expected, self._failure())
        value, proven = self.prove(self.gap.allowed(objective))
        self.correction = proven / max(expected, LEAST_DIVISOR)
        return Reached(value, proven, End.PROVEN if proven <= self.gap.tol else self._failure())

    def _failure(self) -> End | None:
        if not self.estimates[-1] < DIVERGENCE * self.estimates[0]:  # NaN included
            return End.DIVERGED
        recent, earlier = self.estimates[-PATIENCE:], self.estimates[:-PATIENCE]
        return None if min(recent) < min(earlier, default=np.inf) / 2 else End.STALLED


def prove_one(stage: Catalyst, hessian: Hessian, gap: Gap, allowed: float) -> tuple[float, float]:
    """Certify from the rows' own margins, with a step on the raw columns."""
    point, solved = stage.point.ravel(), np.append(stage.caps.raw[:-1], True)
    columns, slopes = stage.caps.rows[solved][:-1], hessian.penalty.l2 * stage.slopes[solved]
    loss = stage.dual.move_objective()
    slopes[-1] = stage.dual.balance() + hessian.penalty.intercept_curvature * stage.point[-1]
    moments = hessian.moments() if len(columns) else None
    noise = rounding_in_products(moments, loss) if moments else None
    block = hessian.newton(columns, moments)
    gap.raise_to(certify(hessian, point, loss, block, slopes, noise, allowed).bound)
    hessian.passes += 1
    value = hessian.objective.move_to(point) + hessian.penalty.value(point)
    return value, gap.at(value)
