"""How much a fit may spend on the Hessian.

A block that costs fifty iterations is wasted on a problem that needs ten, and nothing tells in
advance how many a problem needs. So a fit spends on it at most what its iterations have cost so
far, and what those that seem to be left will cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...commdir.solver import Iterate
from ..gap import Gap

# Even the easiest problem takes about this many iterations.
CERTAIN_ITERATIONS = 4
# The cheap way has failed if the iterations stall, which counts as this many of them.
STALL = 1000
# From a larger gap than this, Newton's tangent leaves the loss's range and proves nothing.
FARTHEST_PROOF = 1e-4


@dataclass
class Budget:
    """All amounts are in iterations."""

    gap: Gap
    ridge: float  # the penalty's usual l2
    spent: int = 0
    stalls: int = 0
    settles: bool = False  # whether the fit is to go on until its coefficients have settled
    # Each step's reduction, in the units of `tol`.
    reductions: list[float] = field(default_factory=list)
    # The gap that each gradient's norm proves, over what `tol` allows.
    norms: list[float] = field(default_factory=list)

    def record(self, iterate: Iterate) -> None:
        self.stalls += iterate.stalled
        if iterate.stepped:
            self.spent += 1
            allowed = np.float64(self.gap.allowed(iterate.value))
            self.reductions.append(np.float64(self.gap.scaled(iterate.reduction, iterate.value)))
            self.norms.append(iterate.gradient_norm**2 / (2 * self.ridge * allowed))

    @property
    def arriving(self) -> bool:
        """Whether the next step's reduction should be small enough for a proof."""
        return self.expected <= self.provable

    @property
    def provable(self) -> float:
        return min(self.gap.tol, FARTHEST_PROOF)

    @property
    def expected(self) -> float:
        """The next step's reduction."""
        if len(self.reductions) < 2:
            return self.reductions[0] if self.reductions else np.inf
        before, last = self.reductions[-2:]
        return last * min(1, last / before)

    def left(self) -> float:
        """Return how many iterations the fit would still take at its present rate."""
        if self.settles:  # A step of `tol` reduces the objective by about tol^2.
            series, goal = self.reductions, min(self.gap.tol**2, self.provable)
        elif self.arriving:
            series, goal = self.norms, 1
        else:
            series, goal = self.reductions, self.provable
        return iterations_left(series, goal, 1 + len(series) // 4)

    @property
    def slow(self) -> bool:
        """Whether the fit has shown that most of its iterations are still to come."""
        return self.spent > CERTAIN_ITERATIONS and self.left() > 3 * self.spent

    def available(self) -> float:
        if self.stalls:
            return self.spent + STALL
        return min(self.spent, self.left()) + CERTAIN_ITERATIONS


def iterations_left(series: Sequence[float], goal: float, window: int) -> float:
    """Until a series is down to `goal`, at the geometric rate of its last `window` iterations."""
    if len(series) <= window:
        return np.inf
    before, last = series[-1 - window], series[-1]
    if not (goal > 0 and last < before < np.inf):
        return np.inf
    if last <= goal:
        return 0
    return window * math.log(last / goal) / math.log1p((before - last) / last)
