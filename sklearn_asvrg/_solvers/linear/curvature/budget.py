"""How much a fit may spend on the Hessian.

A block that costs fifty iterations is wasted on a problem that needs ten, and nothing tells in
advance how many a problem needs. So a fit spends on it at most what its iterations have cost so
far, and what those that seem to be left will cost.
"""

from dataclasses import dataclass, field

import numpy as np

from ...commdir.solver import Iterate
from ..gap import Gap

# Even the easiest problem takes about this many iterations.
CERTAIN_ITERATIONS = 4
# The cheap way has failed if the iterations stall, which counts as this many of them.
STALL = 1000


@dataclass
class Budget:
    """All amounts are in iterations."""

    gap: Gap
    ridge: float  # the penalty's usual l2
    spent: int = 0
    stalls: int = 0
    settles: bool = False  # whether the fit is to go on until its coefficients have settled
    # Over what `tol` allows: each step's reduction, and the gap that each gradient's norm proves.
    reductions: list[float] = field(default_factory=list)
    norms: list[float] = field(default_factory=list)

    def record(self, iterate: Iterate) -> None:
        self.stalls += iterate.stalled
        if iterate.stepped:
            self.spent += 1
            allowed = np.float64(self.gap.allowed(iterate.value))
            self.reductions.append(iterate.reduction / allowed)
            self.norms.append(iterate.gradient_norm**2 / (2 * self.ridge * allowed))

    @property
    def arriving(self) -> bool:
        """Whether the next step's reduction should be within `tol`."""
        return self.expected <= 1

    @property
    def expected(self) -> float:
        """The next step's reduction, over what `tol` allows."""
        if len(self.reductions) < 2:
            return self.reductions[0] if self.reductions else np.inf
        before, last = self.reductions[-2:]
        return last * min(1, last / before)

    def left(self) -> float:
        """Return how many iterations the fit would still take at its present rate."""
        if self.settles:  # A step of `tol` reduces the objective by about tol^2.
            series = [reduction / self.gap.tol for reduction in self.reductions]
        else:
            series = self.norms if self.arriving else self.reductions
        return iterations_left(series, 1 + len(series) // 4)

    @property
    def slow(self) -> bool:
        """Whether the fit has shown that most of its iterations are still to come."""
        return self.spent > CERTAIN_ITERATIONS and self.left() > 3 * self.spent

    def available(self) -> float:
        if self.stalls:
            return self.spent + STALL
        return min(self.spent, self.left()) + CERTAIN_ITERATIONS


def iterations_left(series: list[float], window: int) -> float:
    """Until a series is down to 1, at the geometric rate of its last `window` iterations."""
    if len(series) <= window or not series[-1] < series[-1 - window] < np.inf:
        return np.inf
    return window * np.log(max(series[-1], 1)) / np.log(series[-1 - window] / series[-1])
