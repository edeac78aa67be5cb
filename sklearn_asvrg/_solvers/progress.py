"""What L-CommDir and its first stage report, and how they tell that they have arrived."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# The forecast's windows are at least this share of the iterations so far.
WINDOW_SHARE = 0.2
# One step that gains nothing may only have had a bad direction.
STALLED_STEPS = 4


@dataclass
class Progress:
    """The state after one iteration. NaN stands for what the solver had no need to compute."""

    stage: str
    objective: float
    gradient_norm: float
    gap: float  # a bound on (f - f*) / f, or an estimate of it
    passes: int
    point: Callable[[], np.ndarray]  # valid until the next iteration


@dataclass
class Stopping:
    """Estimates f - f* from the values of f alone."""

    tol: float
    floor: float = 0.0  # a proven lower bound on f*
    shortest_window: int = 5
    falls: list[float] = field(default_factory=list)

    def forecast(self, value: float) -> float:
        """Extrapolate the fall of f over the last two windows of iterations, with a margin."""
        recent = self.falls[-STALLED_STEPS:]
        if len(recent) == STALLED_STEPS and max(recent) <= np.finfo(float).eps * value:
            return max(recent)  # Such falls are rounding, and show no trend.
        window = max(self.shortest_window, int(WINDOW_SHARE * len(self.falls)))
        if len(self.falls) < 2 * window:
            return np.inf
        before, last = sum(self.falls[-2 * window : -window]), sum(self.falls[-window:])
        # A geometric series has last^2 / (before - last) to go. Convergence is seldom that even.
        return last * max(1, 4 * last / (before - last)) if last < before else np.inf
